"""Importing the token usage of model spans."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256

from reknit.bus import Bus
from reknit.model.costs import USAGE, Usage, summed
from reknit.util import codec
from reknit_services.common.otlp.reader import Reading
from reknit_services.tools.importer import history

_AT_ONCE = 500


async def send(bus: Bus, readings: Sequence[Reading]) -> None:
    """Send the usage of the spans that no earlier import has sent."""
    known = await history.marks(bus) if readings else set()
    new = [it for it in readings if it.id.hex() not in known]
    for start in range(0, len(new), _AT_ONCE):
        batch = new[start : start + _AT_ONCE]
        by_agent: dict[str, list[Usage]] = defaultdict(list)
        for reading in batch:
            if isinstance(reading.body, Usage):
                by_agent[reading.name].append(reading.body)
        for agent, usages in by_agent.items():
            id = sha256(agent.encode() + b"".join(it.id for it in batch)).hexdigest()
            await bus.store(USAGE.subject(agent), codec.encode(summed(usages)), headers={"Nats-Msg-Id": id})
        await history.remember(bus, (it.id.hex() for it in batch))
