from reknit.model.circuits import RESET
from reknit.model.ledger import OfSkill
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options


async def command(skill: str, /, *, options: Options = DEFAULTS) -> None:
    """End a skill's quarantine on every node, and for every caller."""
    options.show(
        await options.ask(RESET, OfSkill(skill)), lambda _: say(f"The circuit of {skill} is closed.")
    )
