"""Nodes for tests: in the test's own event loop, or spoken by hand over plain NATS."""

import asyncio
import json
from contextlib import AsyncExitStack

from reknit import Node, Orders
from reknit.model.nodes import NODES
from reknit.util import tasks
from support.waiting import eventually


class Mesh(AsyncExitStack):
    def __init__(self, fleet):
        super().__init__()
        self.fleet = fleet
        self.orders = Orders()
        self.push_async_callback(self.orders.close)
        self._tasks = []
        self.push_async_callback(tasks.cancel, self._tasks)

    async def node(self, name, handler, roles="coding", **offer):
        node = Node(handler, roles=roles, node=name, **offer)
        self._tasks.append(asyncio.create_task(node.serve()))
        await asyncio.wait_for(node.ready.wait(), 30)
        return node

    async def plain_node(self, name, roles=("coding",), reply=True, **offer):
        """Register a node that uses nothing of ours, and return the queue of orders that it is sent."""
        bus, received = await self.fleet.bus(), asyncio.Queue()

        async def receive(message):
            received.put_nowait(json.loads(message.data))
            if reply:
                await message.respond(b"")

        await self.enter_async_context(bus.subscription(f"reknit.order.{name}", receive))
        await bus.publish(f"reknit.heartbeat.{name}", json.dumps({"roles": roles, **offer}).encode())
        await eventually(lambda: self.fleet.record(NODES, name))
        return received

    async def run(self, task="task", role="coding", **terms):
        return await asyncio.wait_for(self.orders.run(task, role=role, **terms), 60)

    async def wait(self, order_id):
        return await asyncio.wait_for(self.orders.wait(order_id), 60)


def path(order):
    """Each attempt as (node, level, outcome)."""
    return [(attempt.nodeId, attempt.level, attempt.outcome) for attempt in order.attempts]
