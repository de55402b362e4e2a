"""Setting up one run of the proxy."""

import os
from collections.abc import Sequence
from pathlib import Path

from reknit.client.monitor import SkillMonitor
from reknit.diagnosis import secrets_in
from reknit_services.hooks import skill_calls
from reknit_services.tools.mcp_proxy import http_headers
from reknit_services.tools.mcp_proxy.relay import McpServer, Relay
from reknit_services.tools.mcp_proxy.stdio_server import StdioServer
from reknit_services.tools.mcp_proxy.tool_calls import ToolCalls
from reknit_services.tools.target import Target

URL_VARIABLE = "REKNIT_MCP_SERVER"


def is_a_server_name(name: str) -> bool:
    return bool(name) and skill_calls.is_a_name(f"mcp__{name}__tool")


def run(
    name: str, address: str | Sequence[str], header_options: Sequence[str], where: Target, home: Path | None
) -> int:
    """Serve the client on stdin and stdout, and return the exit status. `address` is a URL or a command."""
    headers = http_headers.from_environment(header_options)
    server: McpServer
    if isinstance(address, str):
        from reknit_services.tools.mcp_proxy.http_server import HttpServer  # slow to import

        server = HttpServer(address, headers)
    else:
        server = StdioServer(address)
    if home:  # only now, so that the server's environment is the client's
        os.environ["REKNIT_HOME"] = str(home)
    secrets = secrets_in({"secret": [it for value in headers.values() for it in (value, *value.split()[1:])]})
    return Relay(
        server, lambda: ToolCalls(name, SkillMonitor(workspace=where.folder, url=where.url), secrets)
    ).run()
