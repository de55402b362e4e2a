"""What `reknit mcp proxy` adds to a call by the official client, taking turns with a direct one."""

import asyncio
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import fleet, show, until_idle
from mcp import Client

from reknit import SkillMonitor

sys.path.append(str(Path(__file__).parents[1]))
from support.mcp_servers import client, everything_over_http, official, proxy

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 2000
WARM_UP = 50


async def compare(what, direct, proxied, tool, arguments, rounds=ROUNDS):
    times = [], []
    async with direct as first, proxied as second:
        for session in (first, second):
            await session.list_tools()
        for _ in range(WARM_UP + rounds):
            for session, taken in zip((first, second), times, strict=True):
                began = time.perf_counter()
                result = await session.call_tool(tool, arguments)
                taken.append(time.perf_counter() - began)
                assert not result.is_error, result.content
    alone, behind = (statistics.median(taken[WARM_UP:]) * 1000 for taken in times)
    figure = (
        f"direct {alone:.2f} ms, proxied {behind:.2f} ms: {behind - alone:+.2f} ms, {behind / alone:.2f}x"
    )
    show(what, figure, f"at most {max(alone + 1, 1.5 * alone):.2f} ms")


async def measure(folder):
    def pair(name, *server):
        return client(server, folder), client(proxy(name, "--", *server), folder)

    echo = "echo", {"message": "Hello"}
    await compare("everything, stdio: echo", *pair("all", "node", official("everything"), "stdio"), *echo)
    for kib, rounds in ((4, ROUNDS), (1024, ROUNDS // 10)):
        (file := folder / f"{kib}.txt").write_text(("x" * 63 + "\n") * 16 * kib)
        clients = pair("files", "node", official("filesystem"), folder)
        await compare(
            f"filesystem, stdio: read {kib} KiB", *clients, "read_text_file", {"path": str(file)}, rounds
        )
    with subprocess.Popen(everything_over_http(), stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"http://127.0.0.1:{server.stdout.readline().split()[1]}/mcp"
            proxied = client(proxy("web", "--server", url), folder)
            await compare("everything, HTTP: echo", Client(url), proxied, *echo)
        finally:
            server.terminate()


if __name__ == "__main__":
    with fleet("[lessons]\nembeddings = false\n") as up:
        until_idle(up.process)
        asyncio.run(measure(up.folder))
        recorded = SkillMonitor().get_skill_health("mcp__all__echo").total_calls
        show("calls of echo that the ledger counted", recorded, WARM_UP + ROUNDS)
