"""From a skill's fifth failure in one process until another process would be refused, under `reknit up`.

The peer, in the same run, is one KV write reaching a watcher: the least that it could cost.
"""

import asyncio
import subprocess
import sys
import time
from contextlib import suppress
from statistics import median, quantiles

import nats
from harness import fleet, running, show

from reknit import SkillMonitor, SkillQuarantined

TRIALS = 200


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


def trial(monitor, other, skill):
    for number in range(5):
        if number == 4:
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


def main():
    with fleet() as up, running(sys.executable, __file__, "-", ready="ready", stdin=subprocess.PIPE) as other:
        monitor = SkillMonitor(node="failing")
        times = [trial(monitor, other, f"skill-{number}") for number in range(TRIALS)]
        peer = asyncio.run(bare_watch(up.url))
    show(
        "Fifth failure to refusal, median",
        f"{median(times):.1f} ms, {median(times) / peer:.0f}x a KV write",
        "25 ms",
    )
    show("  99th percentile", f"{quantiles(times, n=100)[98]:.1f} ms", "100 ms")


if __name__ == "__main__":
    bystander() if len(sys.argv) > 1 else main()
