"""`reknit dead`: list and retry dead letters."""

from cyclopts import App

from reknit.errors import NotFound
from reknit.util.text import plural
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common import dead_letters

command = App(name="dead", help="List the messages that workers gave up on, or retry them.")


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
    if all == bool(ids):
        raise UsageError("give the ids of dead letters, or --all")
    async with await options.connect() as bus:
        letters = await dead_letters.read_all(bus)
        if missing := set(ids) - {letter.id for letter in letters.values()}:
            raise NotFound(f"there is no dead letter {', '.join(sorted(missing))}")
        chosen = {
            at: it for at, it in letters.items() if it.id in ids or (all and dead_letters.can_retry(it))
        }
        for seq, letter in chosen.items():
            await dead_letters.retry(bus, seq, letter)
    retried = [letter.id for letter in chosen.values()]
    options.show(retried, lambda _: say(f"Retried {plural(len(retried), 'dead letter')}."))
