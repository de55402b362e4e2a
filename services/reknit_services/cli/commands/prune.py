"""`reknit prune`: remove old errors."""

from reknit.model.ledger import PRUNE
from reknit.model.places import Nothing
from reknit.util.text import plural
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options


async def command(*, options: Options = DEFAULTS) -> None:
    """Remove errors that are past retention_days now. It also happens by itself."""
    done = await options.ask(PRUNE, Nothing(), timeout=300)
    options.show(done, lambda _: say(f"Pruned {plural(done.pruned, 'error')}."))
