"""What benchmarks share: a fleet in a temporary folder, and a way to print a result."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import psutil

from reknit import settings
from reknit.util import paths
from reknit_services.tools.nats_server import embedded

REKNIT = (sys.executable, "-m", "reknit_services.cli")


@contextmanager
def running(*command, ready="reknit ready", **options):
    """A process that has printed its `ready` line."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            if not any(line.startswith(ready) for line in process.stdout):
                raise SystemExit(f"{command} ended before it was ready")
            process.ready_after = time.perf_counter() - began
            yield process
        finally:
            process.terminate()


@contextmanager
def fleet(toml="", *, workers=True):
    """`reknit up`, or only its server. This process and its children find it through the environment."""
    command = (*REKNIT, "up", "--port", "0", "--http-port", "0") if workers else (sys.executable, __file__)
    with TemporaryDirectory() as folder:
        for name in ("REKNIT_URL", "NATS_URL"):
            os.environ.pop(name, None)
        os.environ.update(REKNIT_HOME=folder, REKNIT_WORKSPACE=folder, REKNIT_LOG="error")
        Path(folder, "reknit.toml").write_text(toml)
        with running(*command) as process:
            yield SimpleNamespace(
                url=Path(folder, "operator.url").read_text(), process=process, folder=Path(folder)
            )


def until_idle(process, seconds=1):
    """Returns once the process has used a tenth of a core at most, for that long."""
    while psutil.Process(process.pid).cpu_percent(seconds) > 10:
        pass


def show(what, figure, target=""):
    print(f"{what:<66}{figure}{f'   (target: {target})' if target else ''}", flush=True)


async def serve():
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with embedded(settings.load(paths.workspace()).server, port=0):
        print("reknit ready", flush=True)
        await stop.wait()


if __name__ == "__main__":
    asyncio.run(serve())
