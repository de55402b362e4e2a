"""The MCP servers in tests/mcp_servers, and clients that reach them through the proxy."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from filelock import FileLock
from mcp import Client, StdioServerParameters

FOLDER = Path(__file__).parents[1] / "mcp_servers"
SCRIPTED = (sys.executable, FOLDER / "scripted_server.py")
SDK = (sys.executable, FOLDER / "sdk_server.py")


def official(name):
    """The program of an official server, which is installed from npm on first use."""
    modules, pins = FOLDER / "node_modules", (FOLDER / "package.json").read_text()
    modules.mkdir(exist_ok=True)
    with FileLock(modules / ".lock"):
        if not (stamp := modules / ".stamp").exists() or stamp.read_text() != pins:
            quietly = ("--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--silent")
            subprocess.run(["npm", "install", *quietly], cwd=FOLDER, check=True)
            stamp.write_text(pins)
    return modules / f"@modelcontextprotocol/server-{name}/dist/index.js"


def everything_over_http():
    return ("node", "--require", FOLDER / "loopback.cjs", official("everything"), "streamableHttp")


def proxy(name, *words):
    return (sys.executable, "-m", "reknit_services.cli", "mcp", "proxy", "--name", name, *words)


def client(command, cwd, env=(), **options):
    """The official client, on stdio."""
    program, *arguments = map(str, command)
    started = StdioServerParameters(command=program, args=arguments, env=os.environ | dict(env), cwd=cwd)
    return Client(started, **options)


async def listening(processes, command):
    """Start an HTTP server, and return its URL."""
    child = await processes.spawn(*command).says("port ")
    return f"http://127.0.0.1:{child.out.split('port ')[1].split()[0]}/mcp"


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(id, tool, **arguments):
    return request(id, "tools/call", name=tool, arguments=arguments)


def tool_error(text):
    return {"result": {"content": [{"type": "text", "text": text}], "isError": True}}


class RawClient:
    def __init__(self, process):
        self.process = process

    def send(self, *messages):
        for it in messages:
            self.process.stdin.write(it if isinstance(it, bytes) else json.dumps(it).encode() + b"\n")

    async def receive(self):
        return json.loads(await self.process.stdout.readline())

    async def ask(self, message):
        self.send(message)
        return await self.receive()

    async def leave(self):
        """Close the proxy's input, and return the rest of its output and its stderr."""
        return await self.process.communicate(b"")


@asynccontextmanager
async def raw_client(command, cwd, **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(
        *command, cwd=cwd, env=os.environ | env, limit=2**28, **pipes
    )
    try:
        yield RawClient(process)
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.communicate()
