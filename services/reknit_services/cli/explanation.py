"""An explanation of an error, for people."""

from reknit.diagnosis import Explanation, advise
from reknit.util.text import one_line
from reknit_services.cli.display import say

_MASKED_SHOWN = 12


def render(explanation: Explanation) -> None:
    diagnosis = explanation.diagnosis
    hashed = dict(explanation.hashed)
    say(f"{explanation.fingerprint} (algorithm {explanation.algorithm})", "bold")

    say("\nClass", "bold")
    _field(diagnosis.error_class, diagnosis.kind.replace("_", " "))
    _field("because of", diagnosis.evidence)
    if diagnosis.retry_after is not None:
        _field("retry after", f"{diagnosis.retry_after:g} s")
    if explanation.fault != "caller":  # the advice is for whoever mends the skill
        _field("advice", advise(diagnosis.kind, hashed.get("cause") or hashed.get("type", "")))

    say("\nFault", "bold")
    _field(explanation.fault, explanation.fault_reason)

    say("\nHashed", "bold")
    for label, text in explanation.hashed:
        _field(label, text)

    say("\nMasked", "bold")
    for piece in explanation.masked[:_MASKED_SHOWN] or ["nothing"]:
        say(f"  {one_line(piece)}")
    if (more := len(explanation.masked) - _MASKED_SHOWN) > 0:
        say(f"  and {more} more")


def _field(label: str, text: str) -> None:
    say(f"  {label:<17}{one_line(text, 400)}")
