"""`reknit up` at rest, and how long it takes to show 5,000 skills."""

import asyncio
import subprocess
import sys
import time
import urllib.request
from statistics import median

import psutil
from harness import REKNIT, fleet, show, until_idle
from intake import counted, fill
from scaling import learn

from reknit.embedding import model_files, onnx_model


def seconds(action, rounds=5):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return median(once() for _ in range(rounds))


def run(*command):
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def main():
    starts = []
    for _ in range(5):
        with fleet() as up:
            starts.append(up.process.ready_after)
    python = seconds(run(sys.executable, "-c", "import nats"))
    show(
        "reknit up is ready after",
        f"{median(starts):.2f} s, {median(starts) / python:.0f}x importing nats",
        "3 s",
    )

    with fleet() as up:
        process = psutil.Process(up.process.pid)
        time.sleep(3)
        show("  CPU at rest, over a minute", f"{process.cpu_percent(60):.1f}% of a core", "2%")
        show("  memory at rest", f"{process.memory_info().rss / 1e6:.0f} MB", "150 MB")

        asyncio.run(fill(50_000, 10, 0.01, skills=5000))
        asyncio.run(counted(50_000))
        until_idle(process)
        for flags in ((), ("--json",)):
            took = seconds(run(*REKNIT, "status", *flags))
            show(
                " ".join(["reknit status", *flags, "with 5,000 skills"]),
                f"{took:.2f} s, {took / python:.1f}x importing nats",
                "1 s",
            )
        address, token = (up.folder / "console.url").read_text().split("/?token=")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for path in ("/", "/skills", "/metrics"):
            request = urllib.request.Request(address + path, headers={"Authorization": f"Bearer {token}"})
            show(f"  the console's {path}", f"{seconds(lambda it=request: direct.open(it).read()):.2f} s")

    model_files.fetch(onnx_model.DEFAULT_MODEL)
    with fleet() as up:
        process = psutil.Process(up.process.pid)
        asyncio.run(learn(100))
        run(*REKNIT, "lessons", "search", "a missing library")()
        until_idle(process)
        memory = process.memory_info()
        show(
            "With 100 lessons and the embedding model in use, memory",
            f"{memory.rss / 1e6:.0f} MB, of which {memory.shared / 1e6:.0f} MB is mapped files",
        )
        show("  CPU at rest, over a minute", f"{process.cpu_percent(65):.1f}% of a core", "2%")
        show("  memory at rest, after that minute", f"{process.memory_info().rss / 1e6:.0f} MB", "150 MB")


if __name__ == "__main__":
    main()
