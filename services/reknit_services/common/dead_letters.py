"""Reading and retrying dead letters."""

from contextlib import suppress

from reknit.bus import Bus, Reader, streams
from reknit.errors import Rejected
from reknit.model.dead_letters import RETRY_HEADER, DeadLetter
from reknit.model.streams import DEAD, STREAMS
from reknit.util import codec

_STORED = tuple(subject.removesuffix(">") for stream in STREAMS for subject in stream.subjects)


async def read_all(bus: Bus, latest: int | None = None) -> dict[int, DeadLetter]:
    """Return the dead letters by stream sequence, oldest first: all of them, or the `latest` few."""
    found = {}
    start = max((await streams.extent(bus, DEAD.name)).last - latest, 0) if latest else 0
    async with Reader(bus, DEAD.name, "reknit.dead.>", after=start) as reader:
        for entry in await reader.stored():
            with suppress(Rejected):
                found[entry.seq] = codec.decode(entry.data, DeadLetter)
    return found


def can_retry(letter: DeadLetter) -> bool:
    return letter.whole and letter.subject.startswith(_STORED)


async def retry(bus: Bus, seq: int, letter: DeadLetter) -> None:
    """Hand the message to the one subscription that gave up on it. Failing again makes a new letter."""
    if not can_retry(letter):
        why = "no stream holds its subject" if letter.whole else "it was too large to keep whole"
        raise Rejected(f"dead letter {letter.id} cannot be retried: {why}")
    headers = {RETRY_HEADER: letter.subscription, "Nats-Msg-Id": f"retry-{letter.id}"}
    await bus.store(letter.subject, letter.body.encode(), headers=headers)
    await streams.delete(bus, DEAD.name, seq)
