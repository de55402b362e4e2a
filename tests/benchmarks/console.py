"""How long the console's pages take as skills and orders grow tenfold: `console.py [SKILLS ORDERS]`.

Real workers make one record of each kind, and the rest are copies. Every skill has two weeks of history,
and one in five has two errors and a ticket. One order in fifty has an incident. Events are not copied.
"""

import asyncio
import random
import sys
import time
from itertools import pairwise
from statistics import median

import httpx2 as httpx
import psutil
from harness import fleet, show, until_idle

from reknit import Node, Orders
from reknit.bus import Bus, api, streams
from reknit.model.circuits import BREAKERS
from reknit.model.costs import LIST_COSTS, CostQuery
from reknit.model.health import HEALTH
from reknit.model.incidents import INCIDENTS
from reknit.model.ledger import EVIDENCE, SKILL_RECORDS, WhichSkill
from reknit.model.orders import ORDERS
from reknit.model.tickets import TICKETS
from reknit.store.table import TAGS_HEADER
from reknit.util import codec, paths, tasks
from reknit.util.times import HOUR
from reknit_services.costs.rules import ATTEMPT_COSTS

SKILLS, ORDER_COUNT = map(int, sys.argv[1:3] or (5000, 100_000))
TABLES = SKILL_RECORDS, EVIDENCE, TICKETS, BREAKERS, ORDERS, INCIDENTS, ATTEMPT_COSTS
PAGES = (
    *("/", "/skills", "/skills?range=week&sort=-p95", "/skills/failing-skill", "/errors", "/errors/{error}"),
    *("/tickets", "/orders", "/orders?status=needs_human", "/orders?status=cancelled", "/orders/done-order"),
    *("/incidents", "/impact", "/metrics"),
)


def history(now, failing):
    draw = random.Random(1)
    for age in [*range(14 * 24 * HOUR, 2 * HOUR, -HOUR), *range(2 * HOUR, 0, -300)]:
        durations = [draw.lognormvariate(4, 0.6) for _ in range(50)]
        call = {"ts": now - age, "node": f"node-{draw.randrange(8)}", "version": "1.4"}
        yield {
            **call,
            "ok": True,
            "count": 500,
            "duration_ms": sum(durations) / 50,
            "durations_ms": durations,
        }
        for kind in ("KeyError", "ConnectionResetError") if failing and draw.random() < 0.3 else ():
            yield {**call, "ok": False, "error_type": kind, "error_message": "'data'", "imported": True}


def work(order):
    if "old" in order.task:
        raise ValueError("the requirement is unclear")
    return "42"


async def originals():
    """Return what real workers store for each kind of skill and order, with the ids to change in a copy."""
    node = Node(work, roles="work", node="worker")
    async with await Bus.connect() as bus, Orders() as orders:
        for skill in ("steady-skill", "failing-skill"):
            await bus.store(f"reknit.call.{skill}", codec.encode([*history(time.time(), "fail" in skill)]))
        errors = [it.fingerprint for it in (await api.call(bus, HEALTH, WhichSkill("failing-skill"))).errors]
        serving = asyncio.create_task(node.serve())
        await node.ready.wait()
        await orders.run("Add up the invoices", role="work", order_id="done-order")
        stuck = await orders.run("Add up the old invoices", role="work", order_id="stuck-order")
        await api.call(bus, LIST_COSTS, CostQuery())
        await tasks.cancel([serving])
        await asyncio.sleep(1)  # for the last outboxes to empty
        stored = [
            it for table in TABLES for it in await streams.since(bus, table.stream, 0, f"{table.prefix}>")
        ]
    kinds = {"steady-skill": [], "failing-skill": errors, "done-order": [], "stuck-order": [stuck.incident]}
    return errors[0], {
        name: ([name, *ids], [it for it in stored if name in it.subject or f'"{name}"'.encode() in it.data])
        for name, ids in kinds.items()
    }


async def copy(found, skills, orders):
    async def store(kind, number):
        ids, entries = found[kind]
        for entry in entries:
            subject, data = entry.subject, entry.data
            for id in ids:
                subject, data = (
                    subject.replace(id, f"{id}-{number}"),
                    data.replace(id.encode(), f"{id}-{number}".encode()),
                )
            await bus.store(
                subject, data, headers={it: entry.headers[it] for it in {TAGS_HEADER} & entry.headers.keys()}
            )

    async with await Bus.connect() as bus:
        await tasks.each((store("steady-skill" if n % 5 else "failing-skill", n) for n in skills), 32)
        await tasks.each((store("done-order" if n % 50 else "stuck-order", n) for n in orders), 64)


def measure(up, error):
    """Return each page's first time, and then its median, with a call arriving before each load."""
    link = paths.console_file().read_text()
    address, intake = link.partition("/?")[0], (up.folder / "intake.token").read_text().strip()
    with httpx.Client(base_url=address, trust_env=False, timeout=120, follow_redirects=True) as web:
        web.get(link)

        def load(path):
            call = {"skill": "steady-skill", "ok": True}
            web.post("/v1/calls", json=call, headers={"Authorization": f"Bearer {intake}"}).raise_for_status()
            began = time.perf_counter()
            web.get(path.format(error=error)).raise_for_status()
            return time.perf_counter() - began

        times = {}
        for path in PAGES:
            first = load(path)
            if path in ("/impact", "/metrics"):  # what they add up in the background
                until_idle(up.process)
            times[path] = first, median(load(path) for _ in range(3))
        return times


def main():
    found = []
    with fleet() as up:
        error, kinds = asyncio.run(originals())
        for done, share in pairwise((0, 1, 10)):
            asyncio.run(
                copy(kinds, *(range(it * done // 10, it * share // 10) for it in (SKILLS, ORDER_COUNT)))
            )
            until_idle(up.process)
            found.append(measure(up, error))
        memory = psutil.Process(up.process.pid).memory_info().rss
    few, many = found
    print(f"With {SKILLS:,} skills and {ORDER_COUNT:,} orders")
    for path, (first, usual) in many.items():
        show(
            path,
            f"{1000 * usual:.0f} ms, {usual / few[path][1]:.1f}x with a tenth; first {1000 * first:.0f} ms",
        )
    show("Memory of `reknit up` afterwards", f"{memory / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
