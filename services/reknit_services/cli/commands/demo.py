"""`reknit demo`: start a temporary fleet and play the scenes."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from reknit import settings
from reknit.bus import Bus
from reknit.runtime import Context
from reknit.runtime.worker_status import worker_states
from reknit.util import tasks
from reknit_services.cli import run_workers
from reknit_services.cli.demo.harness import Demo, DemoFailed
from reknit_services.cli.display import say
from reknit_services.common.discovery import modules
from reknit_services.console import dismissals
from reknit_services.tools import workers
from reknit_services.tools.nats_server import Server, provide
from reknit_services.tools.target import Target


async def command(*, coder: str | None = None, keep: bool = False) -> None:
    """Watch a small fleet heal itself. It runs in a temporary folder and needs no key or network.

    Args:
        coder: A real coder for the repair: claude, codex, aider, mini, PROVIDER:MODEL, or a command line.
        keep: Leave the fleet and its console running afterwards, until Ctrl-C.
    """
    with TemporaryDirectory(prefix="reknit-demo-") as folder:
        workspace = Path(folder, "workspace")
        workspace.mkdir()
        binary = provide(settings.load(workspace).server.binary)
        _isolate(Path(folder), workspace)
        server = Server(binary, Path(folder, "server"), port=0)
        host = run_workers.prepare(workers.names(), Target(url=server.url, workspace=workspace), http_port=0)
        finished = asyncio.Event()

        async def play() -> None:
            await host.ready.wait()
            async with await Bus.connect(server.url) as bus:
                await _play_scenes(Demo(workspace, server.url, bus, coder=coder))
            await _dismiss_scenes_workers(host.context_of("console"))
            finished.set()
            if keep:
                say("\n".join(["", *host.notices, "It stays up until you press Ctrl-C."]))
                await asyncio.Future()

        try:
            await server.start()
            await tasks.race(host.run(), play())
        finally:
            await server.stop()
    if not finished.is_set():
        raise DemoFailed("the demo was interrupted")
    say("\nTo run your own fleet: reknit up")


async def _dismiss_scenes_workers(ctx: Context) -> None:
    """Keep the workers that scenes started and stopped off the console's first page."""
    for worker in await worker_states(ctx.bus, {}):
        if worker.workspace not in (None, ctx.workspace_id):
            await dismissals.dismiss(ctx, dismissals.id_of(worker))


def _isolate(home: Path, workspace: Path) -> None:
    """Point the environment at the demo's folders, away from the user's own fleet and settings."""
    for name in [name for name in os.environ if name.startswith(("REKNIT_", "NATS_"))]:
        if not name.endswith("_PRICE"):  # a real coder may need its prices
            del os.environ[name]
    os.environ.update(REKNIT_HOME=str(home), REKNIT_WORKSPACE=str(workspace), REKNIT_LOG="warning")
    os.environ["REKNIT_LESSONS__EMBEDDINGS"] = "false"  # the model would be downloaded


async def _play_scenes(demo: Demo) -> None:
    for number, scene in enumerate(modules("reknit_services.cli.demo.scenes"), start=1):
        say(f"\n{number}. {scene.TITLE}", "bold")
        try:
            await scene.play(demo)
        finally:
            await demo.clear()
