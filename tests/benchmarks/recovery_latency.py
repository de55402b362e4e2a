"""How long from a failure report to the next attempt reaching a node, with the delay set to zero.

`reknit up` runs every worker, and the node speaks plain NATS. The peer, in the same run, is one
acknowledged JetStream publish: the least that any durable step can cost.

    python tests/benchmarks/recovery_latency.py [ORDERS]
"""

import asyncio
import json
import sys
from statistics import median, quantiles
from time import perf_counter

import nats
from harness import fleet

SETTINGS = (
    "[recovery]\nretry_delay_seconds = 0\nretries_per_minute = 100000\n[orders]\noffline_seconds = 600\n"
)
IDLE_NODES = 20


async def measure(url, orders):
    client = await nats.connect(url)
    jetstream = client.jetstream()
    await jetstream.add_stream(name="PEER", subjects=["peer"])
    deliveries = await client.subscribe("reknit.order.bench")
    await client.publish("reknit.heartbeat.bench", b'{"roles": ["bench"]}')
    for number in range(IDLE_NODES):
        await client.publish(f"reknit.heartbeat.idle{number}", b'{"roles": ["other"]}')

    async def next_attempt(order, attempt):
        while True:
            message = await deliveries.next_msg(30)
            await message.respond(b"")
            if (body := json.loads(message.data))["orderId"] == order and body["attempt"] == attempt:
                return

    async def report(**body):
        await jetstream.publish("reknit.report.bench", json.dumps(body).encode())

    ours, peer = [], []
    for order in map(str, range(orders)):
        submission = {"orderId": order, "role": "bench", "payload": "task"}
        await client.request("reknit.api.order.submit", json.dumps(submission).encode(), 30)
        await next_attempt(order, 1)
        await asyncio.sleep(0.05)  # the agent at work
        began = perf_counter()
        await report(orderId=order, attempt=1, status="failed", error="ValueError: flaky")
        await next_attempt(order, 2)
        ours.append(perf_counter() - began)
        await report(orderId=order, attempt=2, status="completed")
        await asyncio.sleep(0.05)
        began = perf_counter()
        await jetstream.publish("peer", b"x" * 300)
        peer.append(perf_counter() - began)
    await client.close()
    return ours, peer


def main(orders=200):
    with fleet(SETTINGS) as up:
        ours, peer = asyncio.run(measure(up.url, orders))
    middle, high = median(ours) * 1000, quantiles(ours, n=20)[-1] * 1000
    print(f"report to next dispatch, {orders} orders: median {middle:.1f} ms, 95th percentile {high:.1f} ms")
    print(
        f"one durable publish: median {median(peer) * 1000:.2f} ms; ratio {median(ours) / median(peer):.0f}"
    )
    return middle < 50


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "the target was missed")
