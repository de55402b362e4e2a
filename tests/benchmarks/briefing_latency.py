"""What the embedding model adds to an order, with 500 lessons, against ranking by words alone.

`reknit up` runs every worker, and a node answers each order with the lessons that it came with.
"""

import asyncio
import time
from statistics import median, quantiles

from harness import fleet, show, until_idle
from retrieval import cases

from reknit import Node, Orders
from reknit.bus import Bus
from reknit.embedding import model_files, onnx_model
from reknit.util import codec, tasks

CASES = cases("training-same-job-1", "training-same-job-2", "training-other-job-1")[:500]
TASKS = [later for *_, later in CASES]
BURST = 200


async def teach(process):
    async with await Bus.connect() as bus:
        for number, (task, error, _) in enumerate(CASES):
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
    return times, sum(told > 0 for _, told in burst)


def main():
    model_files.fetch(onnx_model.DEFAULT_MODEL)
    results = []
    for setting in ("true", "false"):
        with fleet(f"[lessons]\nembeddings = {setting}\n") as up:
            results.append(asyncio.run(measure(up.process)))
    (ours, briefed), (by_words, _) = results
    for what, seconds in ours.items():
        show(what, f"{1000 * seconds:.0f} ms, {seconds / by_words[what]:.1f}x by words alone")
    show("Orders of the burst that came with lessons", f"{briefed} of {BURST}")


if __name__ == "__main__":
    main()
