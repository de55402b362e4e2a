"""Running workers in the foreground."""

import asyncio
import ctypes
import gc
import os
import signal
from collections.abc import Iterable
from pathlib import Path

from reknit import settings
from reknit.bus.connection import without_credentials
from reknit.errors import BusUnavailable
from reknit.runtime import Host
from reknit.util import paths, tasks
from reknit_services.cli import logs
from reknit_services.tools import workers
from reknit_services.tools.target import Target

_START_SECONDS = 60
_M_ARENA_MAX = -8


def prepare(names: Iterable[str], where: Target, *, http_port: int | None = None) -> Host:
    """Return a host for these workers, which Ctrl-C and SIGTERM stop."""
    logs.configure()
    if http_port is not None:
        os.environ["REKNIT_CONSOLE__PORT"] = str(http_port)
    host = Host(workers.load(names), where.folder, settings.load(where.folder), where.url)
    gc.freeze()  # what is loaded stays, and a batch's many short-lived objects need not be traced often
    gc.set_threshold(20_000)
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)  # or glibc keeps a pool of freed memory for each thread
    for stopper in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if stopper != signal.SIGHUP or signal.getsignal(stopper) != signal.SIG_IGN:  # respect nohup
            asyncio.get_running_loop().add_signal_handler(stopper, host.stop.set)
    return host


async def run(host: Host, ready_file: Path | None = None) -> None:
    await tasks.race(host.run(), _announce(host, ready_file))


async def _announce(host: Host, ready_file: Path | None) -> None:
    try:
        async with asyncio.timeout(_START_SECONDS):
            await host.ready.wait()
    except TimeoutError:
        raise BusUnavailable(f"not ready after {_START_SECONDS} s; the log above says why") from None
    address = without_credentials(paths.bus_url(host.url) or "")
    for notice in host.notices:
        print(notice)
    print(f"reknit ready on {address}: {', '.join(worker.name for worker in host.workers)}", flush=True)
    while ready_file:
        await host.ready.wait()
        ready_file.touch()
        await asyncio.sleep(5)
    await asyncio.Future()
