"""From a report to its lesson in KV, seen by a plain NATS client, beside a bare KV put and watch.

`reknit up` runs every worker.
"""

import asyncio
import json
import time
from statistics import median, quantiles

import nats
from harness import fleet

ROUNDS = 200


async def seconds_until_seen(watcher, send, marker):
    began = time.perf_counter()
    await send
    while True:
        entry = await watcher.updates(timeout=30)
        if entry and marker.encode() in entry.value:
            return time.perf_counter() - began


async def measure(url):
    client = await nats.connect(url)
    memory = await client.jetstream().key_value("reknit-memory")
    lessons, bare = await memory.watch("lessons_by_role.coding"), await memory.watch("bare")
    ours, peer = [], []
    for i in range(ROUNDS):
        order, key = f"order-{i:04}", "".join(chr(97 + int(digit)) for digit in f"{i:04}")
        body = json.dumps(
            {"orderId": order, "status": "failed", "role": "coding", "error": f"KeyError: '{key}'"}
        )
        ours.append(
            await seconds_until_seen(lessons, client.publish("reknit.report.a", body.encode()), order)
        )
        peer.append(await seconds_until_seen(bare, memory.put("bare", body.encode()), order))
        await asyncio.sleep(0.05)
    await client.close()
    for name, times in (("report to lesson", ours), ("bare put to watch", peer)):
        middle, high = 1000 * median(times), 1000 * quantiles(times, n=20)[-1]
        print(f"{name:18} median {middle:5.1f} ms, p95 {high:5.1f} ms")
    print(f"ratio of medians   {median(ours) / median(peer):.0f}")


if __name__ == "__main__":
    with fleet() as up:
        asyncio.run(measure(up.url))
