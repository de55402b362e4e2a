"""`reknit mcp`: run the MCP server."""

import os
from importlib.resources import files as resources
from importlib.util import find_spec
from pathlib import Path

from cyclopts import App

from reknit.errors import ReknitError
from reknit.util import files
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS
from reknit_services.tools.target import Target

command = App(
    name="mcp", help="Offer lessons, tickets, orders and evolutions to an agent, over MCP on stdio."
)


@command.default
def serve(*, role: str | None = None, where: Target = DEFAULTS) -> None:
    """Serve MCP on stdin and stdout.

    Args:
        role: The agent's role, where a call names none. By default REKNIT_ROLE, or `role` under [hooks].
    """
    if not find_spec("mcp"):
        raise ReknitError("The MCP server needs the extra: pip install '.[mcp]' in reknit's folder")
    from reknit_services.tools.mcp import server

    server.build(where, role or os.environ.get("REKNIT_ROLE")).run()


@command.command
def skill(folder: Path = Path(".claude/skills"), /, *, where: Target = DEFAULTS) -> None:
    """Write the Agent Skill that teaches an agent to use the tools into a folder of skills."""
    path = where.folder / folder / "reknit/SKILL.md"
    shipped = (resources("reknit_services.tools.mcp") / "reknit/SKILL.md").read_bytes()
    if path.exists() and path.read_bytes() != shipped:
        raise ReknitError(f"{path} exists and differs; remove it to get this release's")
    files.write_atomically(path, shipped)
    say(f"Wrote {path}")
