"""A server made with the official Python SDK. With `http`, it listens on loopback and prints its port."""

import socket
import sys
from datetime import date
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server import MCPServer
from pydantic import Field

server = MCPServer("shop")


@server.tool()
def stock(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return f"12 in {region}"


@server.tool()
def total(order: str) -> int:
    return {}["total"]


@server.tool()
def book(day: date) -> str:
    """Book a day."""
    return "booked"


@server.tool()
async def wait(folder: str) -> None:
    Path(folder, "began").touch()
    try:
        await anyio.sleep(100)
    finally:
        Path(folder, "cancelled").touch()


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"port {listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
else:
    server.run()
