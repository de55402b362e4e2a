import sys

from reknit import settings
from reknit.diagnosis import Redactor, explain, parse_error
from reknit.model.health import EXPLAIN
from reknit.model.ledger import OfError
from reknit.util import files
from reknit_services.cli.display import say
from reknit_services.cli.explanation import render
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Options


async def command(
    fingerprint: str = "-", /, *, skill: str = "", exit_code: int | None = None, options: Options = DEFAULTS
) -> None:
    """Show why an error has its class, its fault and its fingerprint.

    Parameters
    ----------
    fingerprint
        An error on record, or its ticket. Without one, an error is read from stdin and no bus is needed.
    skill
        The skill that the error on stdin came from, which is part of its fingerprint.
    exit_code
        The exit code that came with the error on stdin.
    """
    if fingerprint != "-":
        explained = await options.ask(EXPLAIN, OfError(fingerprint))
        options.show(explained, render)
        if explained.flaky and not options.json:
            say("\nIt is flaky: an input on which it failed has since succeeded on the same version.")
        if explained.merged and not options.json:
            say(f"\nMerged into it: {', '.join(explained.merged)}")
        return
    text = "" if sys.stdin.isatty() else files.as_text(sys.stdin.buffer.read())
    if not text.strip():
        raise UsageError("give a fingerprint, or an error on stdin")
    local = settings.load(options.folder)
    error = parse_error(Redactor(local.redaction.patterns).text(text))
    options.show(explain(skill, *error, exit_code, rules=local.diagnosis.rules), render)
