"""Ten times the work, against the time that it takes."""

import asyncio
import time
from statistics import median

from harness import fleet, show
from intake import ledger

from reknit import Node, Orders
from reknit.bus import Bus, api
from reknit.model.lessons import LIST_LESSONS, LessonQuery
from reknit.model.streams import EVENTS, INTERNAL, REPORTS
from reknit.runtime import checkpoints
from reknit.util import codec, tasks

ROUNDS = 3


def spelled(number):
    return "".join("abcdefghij"[int(digit)] for digit in str(number))


async def learn(count):
    async with await Bus.connect() as bus:
        for number in range(count):
            report = {"orderId": str(number), "role": f"role-{number % 10}", "status": "failed"}
            report["error"] = f"ModuleNotFoundError: No module named 'lib_{spelled(number)}'"
            await bus.store(f"reknit.report.node-{number % 20}", codec.encode(report))
        for stream in (REPORTS, INTERNAL, EVENTS):
            await checkpoints.caught_up(bus, stream, ["lessons"], every=0.02)
        assert len(await api.call(bus, LIST_LESSONS, LessonQuery(limit=10**6))) == count


async def work(count):
    async def echo(order):
        return order.payload

    async def run(orders, number):
        assert (await orders.run(str(number), role="echo")).result == str(number)

    nodes = [Node(echo, roles="echo", node=f"node-{number}", capacity=4) for number in range(4)]
    serving = [asyncio.create_task(node.serve()) for node in nodes]
    async with Orders() as orders:
        await tasks.each((run(orders, number) for number in range(count)), at_once=32)
    await tasks.cancel(serving)


def under_up(load):
    def seconds(count):
        with fleet():
            began = time.perf_counter()
            asyncio.run(load(count))
            return time.perf_counter() - began

    return seconds


def main():
    loads = {
        "calls": (100_000, lambda count: count / ledger(count, 100, 0.01)[0]),
        "skills": (1000, lambda count: 20 * count / ledger(20 * count, 20, 0.01, skills=count)[0]),
        "lessons": (300, under_up(learn)),
        "orders": (100, under_up(work)),
    }
    for name, (count, seconds) in loads.items():
        small, large = (median(seconds(size) for _ in range(ROUNDS)) for size in (count, 10 * count))
        show(
            f"{10 * count:,} {name} against {count:,}", f"{large:.1f} s, {large / small:.1f}x", "at most 12x"
        )
    memory = ledger(5_000_000, 100, 0.01)[1]
    fifths = [median(memory[len(memory) * n // 5 : len(memory) * (n + 1) // 5]) for n in range(5)]
    show(
        "The ledger's memory in each fifth of 5,000,000 calls",
        f"{', '.join(f'{it:.0f}' for it in fifths)} MB; {max(memory):.0f} at most",
        "no growth",
    )


if __name__ == "__main__":
    main()
