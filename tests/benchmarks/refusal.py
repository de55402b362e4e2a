"""From a skill's fifth failure in one process until another process would be refused, under `reknit up`.

The peer, in the same run, is one KV write reaching a watcher: the least that it could cost. It is then
timed again during a storm of 3,000 distinct errors of one skill, and during a flood of 2,000 reports.
"""

import asyncio
import json
import os
import random
import string
import subprocess
import sys
import time
from contextlib import suppress
from statistics import median, quantiles

import nats
from harness import fleet, running, show

from reknit import SkillMonitor, SkillQuarantined
from reknit.bus import Bus
from reknit.model.streams import STREAMS
from reknit.runtime import checkpoints
from reknit_services.tools import workers

TRIALS = int(os.environ.get("TRIALS", 200))


def bystander():
    """Its attempts are interrupted, which counts as nothing, so that they do not narrow the quarantine."""

    def interrupted():
        raise KeyboardInterrupt

    monitor = SkillMonitor(node="bystander")
    print("ready", flush=True)
    for line in sys.stdin:
        with suppress(SkillQuarantined):
            while True:
                with suppress(KeyboardInterrupt):
                    monitor.execute(line.strip(), interrupted)
                time.sleep(0.0005)
        print(time.time(), flush=True)


def trial(monitor, other, skill, before_the_fifth=lambda: None):
    for number in range(5):
        if number == 4:
            before_the_fifth()
            print(skill, file=other.stdin, flush=True)
        time.sleep(0.03)
        began = time.time()
        with suppress(KeyError):
            monitor.execute(skill, lambda reply: reply["data"], ({"id": number},))
    return (float(other.stdout.readline()) - began) * 1000


async def bare_watch(url):
    client = await nats.connect(url)
    bucket = await client.jetstream().create_key_value(bucket="peer")
    watcher, times = await bucket.watchall(), []
    await watcher.updates()
    for _ in range(TRIALS):
        await asyncio.sleep(0.005)
        began = time.perf_counter()
        await bucket.put("key", b"open")
        await watcher.updates()
        times.append((time.perf_counter() - began) * 1000)
    await client.close()
    return median(times)


def words():
    return " ".join("".join(random.choices(string.ascii_lowercase, k=7)) for _ in range(4))


def storm():
    for _ in range(3000):
        yield "reknit.call.noisy", {"ok": False, "error_type": "RuntimeError", "error_message": words()}


def flood():
    for number in range(2000):
        report = {
            "orderId": words(),
            "status": "failed",
            "payload": words(),
            "error": f"RuntimeError: {words()}",
        }
        yield f"reknit.report.node-{number % 20}", report


async def send(url, messages):
    client = await nats.connect(url)
    for subject, body in messages:
        await client.publish(subject, json.dumps(body).encode())
    await client.drain()


async def drained():
    async with await Bus.connect() as bus:
        for stream in STREAMS * 2:
            await checkpoints.caught_up(bus, stream, workers.names(), every=0.2)


def disturbed(up, monitor, other, noise):
    """Time a quarantine whose fifth failure comes just after the last message of the noise."""
    taken = trial(monitor, other, words(), lambda: asyncio.run(send(up.url, noise())))
    asyncio.run(drained())
    return taken


def main():
    with fleet() as up, running(sys.executable, __file__, "-", ready="ready", stdin=subprocess.PIPE) as other:
        monitor = SkillMonitor(node="failing")
        times = [trial(monitor, other, f"skill-{number}") for number in range(TRIALS)]
        peer = asyncio.run(bare_watch(up.url))
        noisy = {it: median(disturbed(up, monitor, other, it) for _ in range(3)) for it in (storm, flood)}
    show(
        "Fifth failure to refusal, median",
        f"{median(times):.1f} ms, {median(times) / peer:.0f}x a KV write",
        "25 ms",
    )
    show("  99th percentile", f"{quantiles(times, n=100)[98]:.1f} ms", "100 ms")
    for noise, taken in noisy.items():
        show(f"  during the {noise.__name__}, median of 3", f"{taken:.0f} ms, {taken / median(times):.1f}x")


if __name__ == "__main__":
    bystander() if len(sys.argv) > 1 else main()
