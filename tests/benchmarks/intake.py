"""How fast a backlog of calls is counted, beside a FastStream handler that does nothing with the same one.

Each run has a new server and a full stream, and is timed from the consumer being ready until it has finished.
"""

import asyncio
import random
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import count
from statistics import median

import psutil
from harness import REKNIT, fleet, running, show

from reknit.bus import Bus, Reader, streams
from reknit.model.calls import decode_calls
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.streams import CALLS
from reknit.runtime import checkpoints
from reknit.store.table import Store
from reknit.util import codec, tasks

ROUNDS = 3
TRACE = (
    'Traceback (most recent call last):\n  File "/app/skill.py", line 7, in run\n    return reply["data"]\n'
)


def call(chance, failures, node, seq):
    """As the client sends it, with the numbers by which the ledger knows a repeat."""
    common = {"node": node, "producer": node, "seq": seq, "version": "0a1628b3721e76b0", "ts": time.time()}
    common["duration_ms"] = round(chance.uniform(1, 900), 3)
    if chance.random() >= failures:
        return {"ok": True, **common}
    error = {"error_type": "KeyError", "error_message": "'data'", "traceback": f"{TRACE}KeyError: 'data'\n"}
    return {"ok": False, **common, **error, "input_args": {"reply": {"id": chance.randrange(10**6)}}}


async def fill(calls, per_message, failures, skills):
    chance, numbers = random.Random(1), defaultdict(count)
    async with await Bus.connect() as bus:
        await streams.ensure(bus, CALLS)
        for number in range(1, calls // per_message + 1):
            node, skill = f"node-{chance.randrange(20)}", f"skill-{number % skills}"
            batch = [call(chance, failures, node, next(numbers[node, skill])) for _ in range(per_message)]
            send = bus.publish if number % 200 and number < calls // per_message else bus.store
            await send(f"reknit.call.{skill}", codec.encode(batch if per_message > 1 else batch[0]))


async def counted(calls):
    async with await Bus.connect() as bus:
        await checkpoints.caught_up(bus, CALLS, ["ledger"], every=0.02)
        finished = time.perf_counter()
        assert sum(account.calls for account in await Store(bus, SKILL_RECORDS).scan()) == calls
        return finished


def ledger(calls, per_message, failures=0.0, skills=200, replicas=1, others=()):
    """Calls a second, and the worker's memory in MB along the way."""
    with fleet(workers=False), ExitStack() as stack:
        asyncio.run(fill(calls, per_message, failures, skills))
        workers = [stack.enter_context(running(*REKNIT, "run", "ledger", *others))]
        began = time.perf_counter()
        workers += [stack.enter_context(running(*REKNIT, "run", "ledger")) for _ in range(replicas - 1)]
        process, memory = psutil.Process(workers[0].pid), []

        async def sample():
            while True:
                memory.append(process.memory_info().rss / 1e6)
                await asyncio.sleep(0.1)

        return calls / (asyncio.run(tasks.race(counted(calls), sample())) - began), memory


def peer(name, calls, per_message, failures=0.0):
    with fleet(workers=False) as server:
        asyncio.run(fill(calls, per_message, failures, 200))
        return calls / float(
            subprocess.check_output([sys.executable, __file__, name, server.url, str(calls)])
        )


async def faststream(url, calls):
    from faststream.nats import JStream, NatsBroker, PullSub

    broker, done, seen = NatsBroker(url, logger=None), asyncio.Event(), 0

    @broker.subscriber(
        "reknit.call.>",
        stream=JStream(CALLS.name, declare=False),
        durable="peer",
        pull_sub=PullSub(500, batch=True),
    )
    async def nothing(batch: list):
        nonlocal seen
        seen += len(batch)
        if seen >= calls:
            done.set()

    await broker.start()
    began = time.perf_counter()
    await done.wait()
    print(time.perf_counter() - began)
    await broker.stop()


async def decoding(url, calls):
    async with await Bus.connect(url) as bus, Reader(bus, CALLS.name, "reknit.call.>") as reader:
        began = time.perf_counter()
        async for batch in reader.backlog():
            calls -= sum(len(decode_calls(entry.data, "", print)) for entry in batch)
        assert calls == 0
        print(time.perf_counter() - began)


def main():
    runs = {
        "faststream": lambda: peer("faststream", 50_000, 1),
        "single": lambda: ledger(200_000, 1)[0],
        "batched": lambda: ledger(1_000_000, 100, 0.01)[0],
        "with others": lambda: ledger(1_000_000, 100, 0.01, others=("breaker", "tickets", "analyst"))[0],
        "two": lambda: ledger(1_000_000, 100, 0.01, replicas=2)[0],
        "decoding": lambda: peer("decoding", 1_000_000, 100, 0.01),
    }
    rounds = [{name: run() for name, run in runs.items()} for _ in range(ROUNDS)]
    rate = {name: median(each[name] for each in rounds) for name in runs}

    def against(name, other, label):
        return f"{rate[name]:,.0f}/s, {rate[name] / rate[other]:.2f}x {label}"

    show("FastStream batch handler, one call a message", f"{rate['faststream']:,.0f}/s")
    show("Ledger, one call a message", against("single", "faststream", "FastStream"), "at least 2x")
    show("Ledger, 100 a message, 1% failures", against("batched", "faststream", "FastStream"), "at least 10x")
    show("  against a loop that only decodes", against("batched", "decoding", "that"))
    show(
        "  with breaker, tickets and analyst in its process",
        against("with others", "faststream", "FastStream"),
    )
    show("  with two replicas", against("two", "batched", "one"))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        asyncio.run(globals()[sys.argv[1]](sys.argv[2], int(sys.argv[3])))
    else:
        main()
