"""What the embedding model adds to an order, against ranking by words alone.

`reknit up` runs every worker, and a node answers each order with the lessons that it came with.
It takes the same file of real sets as `retrieval.py`.
"""

import asyncio
import json
import random
import sys
import time
from pathlib import Path
from statistics import median, quantiles

import psutil
from harness import fleet, show, until_idle

from reknit import Node, Orders
from reknit.bus import Bus
from reknit.embedding import model_files, onnx_model
from reknit.util import codec, tasks

SETS = json.loads(Path(sys.argv[1]).read_bytes()).values()
CASES = [(it["task"], it["error"]) for each in SETS for it in each["lessons"].values()]
TASKS = [query["task"] for each in SETS for query in each["queries"]]
random.Random(0).shuffle(TASKS)
BURST = 200


async def teach(process):
    async with await Bus.connect() as bus:
        for number, (task, error) in enumerate(CASES):
            report = {
                "orderId": str(number),
                "role": "r",
                "status": "failed",
                "payload": task,
                "error": error,
            }
            await bus.store("reknit.report.teacher", codec.encode(report))
    began = time.perf_counter()
    until_idle(process, 2)
    return time.perf_counter() - began - 2


async def measure(process):
    studying = await teach(process)
    arrived = {}

    async def note(order):
        arrived[order.payload] = time.perf_counter()
        return len(order.lessons)

    async def timed(task):
        began = time.perf_counter()
        told = (await orders.run(task, role="r")).result
        return arrived[task] - began, told

    serving = asyncio.create_task(Node(note, roles="r", node="node", capacity=BURST).serve())
    async with Orders() as orders:
        await timed("Warm up")
        short = [(await timed(task))[0] for task in TASKS[:100]]
        long = [(await timed(" ".join(TASKS[n : n + 10])))[0] for n in range(20)]
        burst = await asyncio.gather(*map(timed, TASKS[-BURST:]))
        memory = psutil.Process(process.pid).memory_info().rss
        await asyncio.sleep(65)
        rested, _ = await timed(TASKS[100])
    await tasks.cancel([serving])
    times = {
        "From an order to its node, median": median(short),
        "  95th percentile": quantiles(short, n=20)[-1],
        "  a task of ten sentences": median(long),
        "  after a minute's rest": rested,
        f"  the last of {BURST} sent at once": max(seconds for seconds, _ in burst),
        "Taking in the lessons": studying,
    }
    return times, sum(told > 0 for _, told in burst), memory


def main():
    model_files.fetch(onnx_model.DEFAULT_MODEL)
    results = []
    for setting in ("true", "false"):
        with fleet(f"[lessons]\nembeddings = {setting}\n") as up:
            results.append(asyncio.run(measure(up.process)))
    (ours, briefed, memory), (by_words, _, less) = results
    for what, seconds in ours.items():
        show(what, f"{1000 * seconds:.0f} ms, {seconds / by_words[what]:.1f}x by words alone")
    show(
        "Memory of `reknit up` while it ranks",
        f"{memory / 1e6:.0f} MB, and {less / 1e6:.0f} MB by words alone",
    )
    show("Orders of the burst that came with lessons", f"{briefed} of {BURST}")


if __name__ == "__main__":
    main()
