"""`reknit dead`: list, retry and dismiss dead letters."""

from cyclopts import App

from reknit.bus import Bus, streams
from reknit.errors import NotFound
from reknit.model.dead_letters import DeadLetter
from reknit.model.streams import DEAD
from reknit.util.text import plural
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common import dead_letters

command = App(name="dead", help="List the messages that workers gave up on, retry them or dismiss them.")


@command.command(name="list")
@command.default
async def list_(*, options: Options = DEFAULTS) -> None:
    """List dead letters, oldest first. --json includes their redacted bodies."""
    async with await options.connect() as bus:
        letters = await dead_letters.read_all(bus)
    options.show(
        list(letters.values()),
        lambda found: table(
            ("Id", "When", "Worker", "Subject", "Reason"),
            ((it.id, ago(it.ts), it.worker, it.subject, it.reason) for it in found),
            empty="No dead letters.",
        ),
    )


@command.command
async def retry(*ids: str, all: bool = False, options: Options = DEFAULTS) -> None:
    """Hand dead letters back to their workers. One that fails again becomes a new dead letter.

    Args:
        all: Every letter that was kept whole.
    """
    _check(ids, all)
    async with await options.connect() as bus:
        chosen = {at: it for at, it in (await _chosen(bus, ids)).items() if ids or dead_letters.can_retry(it)}
        for seq, letter in chosen.items():
            await dead_letters.retry(bus, seq, letter)
    retried = [letter.id for letter in chosen.values()]
    options.show(retried, lambda _: say(f"Retried {plural(len(retried), 'dead letter')}."))


@command.command
async def dismiss(*ids: str, all: bool = False, options: Options = DEFAULTS) -> None:
    """Delete dead letters, for good.

    Args:
        all: Every letter.
    """
    _check(ids, all)
    async with await options.connect() as bus:
        chosen = await _chosen(bus, ids)
        for seq in chosen:
            await streams.delete(bus, DEAD.name, seq)
    dismissed = [letter.id for letter in chosen.values()]
    options.show(dismissed, lambda _: say(f"Dismissed {plural(len(dismissed), 'dead letter')}."))


def _check(ids: tuple[str, ...], all: bool) -> None:
    if all == bool(ids):
        raise UsageError("give the ids of dead letters, or --all")


async def _chosen(bus: Bus, ids: tuple[str, ...]) -> dict[int, DeadLetter]:
    """Return the letters with these ids, or all if there are none."""
    letters = await dead_letters.read_all(bus)
    if missing := set(ids) - {letter.id for letter in letters.values()}:
        raise NotFound(f"there is no dead letter {', '.join(sorted(missing))}")
    return {seq: it for seq, it in letters.items() if not ids or it.id in ids}
