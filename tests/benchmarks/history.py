"""What listing, `why` and placement cost as finished orders and their events pile up tenfold."""

import asyncio
import time
from statistics import median

import psutil
from harness import fleet, show, until_idle
from orders import nodes

from reknit import Orders
from reknit.bus import Bus, api
from reknit.model.orders import LIST_ORDERS, OrderQuery
from reknit.util import tasks
from reknit_services.common.event_log import causal_chain

SIZES = 1500, 15_000


async def fill(start, end):
    async with Orders() as orders:
        await tasks.each((orders.run("Add up", role="work", order_id=f"o{n}") for n in range(start, end)), 32)


async def timed(work):
    async def once(number):
        began = time.perf_counter()
        await work(number)
        return time.perf_counter() - began

    return median([await once(number) for number in range(21)])


async def measure():
    async with await Bus.connect() as bus, Orders() as orders:
        return {
            "Listing the newest order": await timed(
                lambda _: api.call(bus, LIST_ORDERS, OrderQuery(limit=1))
            ),
            "`why` of an early order": await timed(lambda number: causal_chain(bus, f"o{50 * number}")),
            "One order, from submission to result": await timed(lambda _: orders.run("Add up", role="work")),
        }


def main():
    found = []
    with fleet() as up, nodes(20):
        for start, end in zip((0, *SIZES), SIZES, strict=False):
            asyncio.run(fill(start, end))
            until_idle(up.process, 2)
            found.append((asyncio.run(measure()), psutil.Process(up.process.pid).memory_info().rss))
    (few, less), (many, memory) = found
    for what, seconds in many.items():
        show(
            f"{what}, among {SIZES[1]:,}",
            f"{1000 * seconds:.1f} ms, {seconds / few[what]:.1f}x among a tenth",
        )
    show("Memory of `reknit up` afterwards", f"{memory / 1e6:.0f} MB, {memory / less:.1f}x")


if __name__ == "__main__":
    main()
