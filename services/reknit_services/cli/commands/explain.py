"""`reknit explain`: show how an error was diagnosed."""

import sys

from reknit import settings
from reknit.diagnosis import Explanation, Redactor, advise, explain, parse_error
from reknit.model.health import EXPLAIN
from reknit.model.ledger import OfError
from reknit.util import files
from reknit.util.text import one_line
from reknit_services.cli.display import say
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Options

_MASKED_SHOWN = 12


async def command(
    fingerprint: str = "-", /, *, skill: str = "", exit_code: int | None = None, options: Options = DEFAULTS
) -> None:
    """Show why an error has its class, its fault and its fingerprint.

    Args:
        fingerprint: An error on record, or its ticket. Without one, an error is read from stdin and no bus is
            needed.
        skill: The skill that the error on stdin came from, which is part of its fingerprint.
        exit_code: The exit code that came with the error on stdin.
    """
    if fingerprint != "-":
        explained = await options.ask(EXPLAIN, OfError(fingerprint))
        options.show(explained, render)
        if explained.flaky and not options.json:
            say("\nIt is flaky: an input on which it failed has since succeeded on the same version.")
        if explained.merged and not options.json:
            say(f"\nMerged into it: {', '.join(explained.merged)}")
        return
    text = "" if sys.stdin.isatty() else files.decode_text(sys.stdin.buffer.read(), "stdin")
    if not text.strip():
        raise UsageError("give a fingerprint, or an error on stdin")
    local = settings.load(options.folder)
    error = parse_error(Redactor(local.redaction.patterns).text(text))
    options.show(explain(skill, *error, exit_code, rules=local.diagnosis.rules), render)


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
