"""`reknit reset`: end a quarantine."""

from reknit.model.circuits import RESET
from reknit.model.ledger import WhichSkill
from reknit_services.cli.display import say
from reknit_services.cli.options import EVERYWHERE, Scoped


async def command(skill: str, /, *, options: Scoped = EVERYWHERE) -> None:
    """End a skill's quarantine on every node, and for every caller."""
    options.show(
        await options.ask(RESET, WhichSkill(**options.which(skill))),
        lambda _: say(f"The circuit of {skill} is closed."),
    )
