"""`reknit init`: set up a workspace."""

from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.workspace.scaffold import initialise


def command(*, options: Options = DEFAULTS) -> None:
    """Write a commented reknit.toml, and tell agents in SOUL.md how to learn. Your own text is kept."""
    options.show({"written": initialise(options.folder)}, lambda done: _report(done["written"]))


def _report(written: list[str]) -> None:
    say(f"Wrote {', '.join(written)}." if written else "This workspace was already initialised.")
    say("Next: reknit up")
