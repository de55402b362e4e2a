from reknit.diagnosis import ErrorClass
from reknit.model.ledger import RECLASSIFY, Reclassify
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options


async def command(fingerprint: str, error_class: ErrorClass, /, *, options: Options = DEFAULTS) -> None:
    """Rule that an error is transient or deterministic, now and whenever it returns."""
    ruling = Reclassify(fingerprint, error_class)
    await options.ask(RECLASSIFY, ruling)
    options.show(ruling, lambda _: say(f"{fingerprint} is {error_class}."))
