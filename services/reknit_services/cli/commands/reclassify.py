"""`reknit reclassify`: override an error's class or fault."""

from typing import Literal

from reknit.model.ledger import RECLASSIFY, Reclassify
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options

Ruling = Literal["transient", "deterministic", "caller", "skill", "dependency"]


async def command(fingerprint: str, ruling: Ruling, /, *, options: Options = DEFAULTS) -> None:
    """Rule on an error's class, or on whose fault it is, now and whenever it returns."""
    if ruling == "transient" or ruling == "deterministic":
        request, said = Reclassify(fingerprint, error_class=ruling), str(ruling)
    else:
        request, said = Reclassify(fingerprint, fault=ruling), f"the {ruling}'s fault"
    await options.ask(RECLASSIFY, request)
    options.show(request, lambda _: say(f"{fingerprint} is {said}."))
