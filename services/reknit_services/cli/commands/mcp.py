"""`reknit mcp`: run reknit's MCP server, or the proxy for another."""

import os
from importlib.resources import files as resources
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from reknit.errors import ReknitError
from reknit.util import files
from reknit_services.cli.display import say
from reknit_services.cli.main import UsageError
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
def proxy(
    *words: Annotated[str, Parameter(name="COMMAND")],
    name: str,
    server: str | None = None,
    header: list[str] | None = None,
    home: Path | None = None,
    where: Target = DEFAULTS,
) -> int:
    """Stand in front of another MCP server, recording its tool calls and refusing quarantined ones.

    Args:
        words: The command that starts a stdio server, after `--`.
        name: The server's name in the client. Its tools are the skills `mcp__NAME__TOOL`.
        server: The URL of a streamable HTTP server, in place of a command. By default REKNIT_MCP_SERVER.
        header: `NAME=VARIABLE`: send an HTTP header, with the value of an environment variable.
        home: In place of REKNIT_HOME, which a client may not pass on.
    """
    from reknit_services.tools.mcp_proxy import session

    url = server or (None if words else os.environ.get(session.URL_VARIABLE))
    if bool(words) == bool(url):
        raise UsageError("give either a command after --, as in `-- npx my-server`, or --server URL")
    if header and not url:
        raise UsageError("--header is for --server; a command gets this process's environment")
    if not session.is_a_server_name(name):
        raise UsageError("--name must be short enough for a skill's name, and not empty")
    return session.run(name, url or words, header or [], where, home)


@command.command
def skill(folder: Path = Path(".claude/skills"), /, *, where: Target = DEFAULTS) -> None:
    """Write the Agent Skill that teaches an agent to use the tools into a folder of skills."""
    path = where.folder / folder / "reknit/SKILL.md"
    shipped = (resources("reknit_services.tools.mcp") / "reknit/SKILL.md").read_bytes()
    if path.exists() and path.read_bytes() != shipped:
        raise ReknitError(f"{path} exists and differs; remove it to get this release's")
    files.write_atomically(path, shipped)
    say(f"Wrote {path}")
