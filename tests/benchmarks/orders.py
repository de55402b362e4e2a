"""Orders and nodes at the size of a large fleet, under `reknit up` with every worker.

    python orders.py [throughput | pause | idle | sick]...

The peer for throughput is a bare JetStream work queue on the same server, which stores each result in KV.
Temporal's development server is a second peer, if it is installed.
"""

import asyncio
import json
import shutil
import signal
import sys
import time
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path

import psutil
from harness import fleet, running, show, until_idle

from reknit import Orders
from reknit.bus import Bus, api, streams
from reknit.errors import Stalled
from reknit.model.nodes import LIST_NODES, NodeQuery
from reknit.model.streams import EVENTS
from reknit.util import names, tasks

AT_ONCE = 32
BARE_WORKER = """
import asyncio
from reknit.bus import Bus

async def main():
    bus = await Bus.connect()
    js = bus.client.jetstream()
    await js.add_stream(name="JOBS", subjects=["jobs"], retention="workqueue")
    results, jobs = await js.create_key_value(bucket="results"), await js.pull_subscribe("jobs", "worker")

    async def do(job):
        await results.put(job.data.decode(), b"1")
        await job.ack()

    print("reknit ready", flush=True)
    while True:
        await asyncio.gather(*map(do, await jobs.fetch(32, timeout=600)))

asyncio.run(main())
"""


@contextmanager
def nodes(number, *more):
    with running(
        sys.executable, Path(__file__).with_name("simulated_nodes.py"), str(number), *more
    ) as process:
        asyncio.run(registered(number))
        yield process
        process.kill()


async def registered(number):
    async with await Bus.connect() as bus:
        while len(await api.call(bus, LIST_NODES, NodeQuery())) < number:
            await asyncio.sleep(0.5)


async def rate(one, seconds):
    """Keep 32 jobs going for that long, and return how many finished in a second."""
    began, numbers = time.perf_counter(), count()
    await tasks.each(
        (one() for _ in takewhile(lambda _: time.perf_counter() < began + seconds, numbers)), AT_ONCE
    )
    return (next(numbers) - 1) / (time.perf_counter() - began)


async def bare_rate(seconds):
    waiting = {}

    async def hear(message):
        waiting.pop(message.subject.rpartition(".")[2]).set()

    async def one():
        done = waiting[id := names.new_id()] = asyncio.Event()
        await bus.store("jobs", id.encode())
        await done.wait()

    async with await Bus.connect() as bus, bus.subscription("$KV.results.*", hear):
        return await rate(one, seconds)


async def order_rate(seconds):
    async def one():
        id = names.new_id()
        while True:  # a paused fleet answers no request
            try:
                order = await orders.run("Add up the invoices", role="work", order_id=id)
                break
            except Stalled:
                continue
        assert order.status == "completed", order

    async with Orders() as orders:
        return await rate(one, seconds)


async def temporal_rate(seconds):
    import temporal_peer

    async with temporal_peer.serving() as one:
        return await rate(one, seconds)


async def announced(kind):
    async with await Bus.connect() as bus:
        return len(await streams.subjects(bus, EVENTS.name, f"reknit.event.{kind}.>"))


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def throughput(seconds=20):
    with fleet() as up:
        with running(sys.executable, "-c", BARE_WORKER):
            bare = asyncio.run(bare_rate(seconds / 4))
        with nodes(1000):
            before, ours = cpu_seconds(up.process), asyncio.run(order_rate(seconds))
            spent, ended = cpu_seconds(up.process) - before, time.perf_counter()
            until_idle(up.process, 0.5)
            idle_after = time.perf_counter() - ended
    show("Orders a second, with 1,000 nodes", f"{ours:,.0f}, {ours / bare:.1%} of a bare queue's {bare:,.0f}")
    show("  the workers' CPU time for each", f"{1000 * spent / ours / seconds:.1f} ms")
    show("  until the workers were idle again", f"{idle_after:.1f} s")
    if shutil.which("temporal"):
        theirs = asyncio.run(temporal_rate(seconds))
        show("  against Temporal's development server", f"{ours / theirs:.1f}x its {theirs:,.0f}")


def pause(seconds=120):
    async def interrupted():
        load = asyncio.create_task(order_rate(seconds))
        await asyncio.sleep(seconds / 3)
        up.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(20)
        up.process.send_signal(signal.SIGCONT)
        return await load

    with fleet() as up, nodes(5000) as simulated:
        ours, offline = asyncio.run(interrupted()), asyncio.run(announced("node.offline"))
        simulated.terminate()
        given = json.loads(simulated.stdout.read())
    show("5,000 nodes, with the workers paused for 20 s", f"{given['orders']:,} orders, {ours:.0f} a second")
    show("  nodes declared offline; orders run twice", f"{offline}; {given['run twice']}")


def idle():
    def share(seconds=10):
        until_idle(up.process)
        return psutil.Process(up.process.pid).cpu_percent(seconds)

    with fleet() as up:
        empty = share()
        with nodes(1000):
            show("CPU with 1,000 idle nodes", f"{share():.1f}% of a core, and {empty:.1f}% with none")


def sick():
    async def first_choices(number):
        async def one():
            done.append(await orders.run("Add up the invoices", role="work"))

        done = []
        await tasks.each((one() for _ in range(number)), 4)
        return done

    async def watch():
        flag.touch()
        done = await first_choices(200)
        chosen = sum(order.attempts[0].nodeId == "node-0" for order in done)
        show("A sick node among five, first choice for", f"{chosen} of 200 orders")
        show("  orders that went to a person", sum(order.status != "completed" for order in done))
        flag.unlink()
        cured = time.perf_counter()
        while sum(order.attempts[0].nodeId == "node-0" for order in await first_choices(20)) < 2:
            await asyncio.sleep(0.5)
        show("  back in service after", f"{time.perf_counter() - cured:.0f} s")
        await orders.close()

    with fleet() as up, nodes(5, flag := up.folder / "sick"):
        orders = Orders()
        asyncio.run(watch())


if __name__ == "__main__":
    for name in sys.argv[1:] or ("throughput", "pause", "idle", "sick"):
        {it.__name__: it for it in (throughput, pause, idle, sick)}[name]()
