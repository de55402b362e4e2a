"""`reknit merge`: merge two errors."""

from reknit.model.ledger import MERGE, Merge
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options


async def command(fingerprint: str, into: str, /, *, options: Options = DEFAULTS) -> None:
    """Count one error as another from now on, because they are the same bug. The second keeps its ticket."""
    merge = Merge(fingerprint, into)
    await options.ask(MERGE, merge)
    options.show(merge, lambda _: say(f"{fingerprint} now counts as {into}."))
