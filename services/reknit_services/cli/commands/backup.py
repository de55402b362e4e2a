"""`reknit backup`: save all state to a file."""

from pathlib import Path

from reknit.runtime.pause import while_paused
from reknit.util.text import plural
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools import backup
from reknit_services.workspace.privacy import keep_out_of_git


async def command(file: Path, /, *, live: bool = False, options: Options = DEFAULTS) -> None:
    """Save all state to a file that only you can read. Workers pause meanwhile; agents carry on.

    Args:
        live: Leave the workers running. Nothing is lost, but after a restore what was in flight may happen
            twice.
    """
    backup.check_destination(file)
    async with backup.connect(options) as bus:
        writing = backup.write(bus, file)
        summary = (await (writing if live else while_paused(bus, writing))).summary
    keep_out_of_git(file)
    options.show(summary, lambda _: say(f"Saved {plural(summary['messages'], 'record')} to {file}."))
