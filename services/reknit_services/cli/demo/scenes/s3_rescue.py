"""One agent fails an order, and recovery hands it to another in the same pod."""

import asyncio

from reknit import Node, Order, Orders
from reknit.bus import api
from reknit.model.incidents import SHOW_INCIDENT, IncidentRef
from reknit.util import tasks
from reknit_services.cli.demo.harness import Demo

TITLE = "An order is rescued by another agent"


def _sum_plain_numbers(order: Order) -> float:
    return sum(float(amount) for amount in order.payload["amounts"])


def _sum_any_amounts(order: Order) -> float:
    return sum(float(amount.replace(",", "")) for amount in order.payload["amounts"])


async def play(demo: Demo) -> None:
    nodes = [
        Node(handler, node=name, roles="accounts", pod="finance", url=demo.url)
        for name, handler in (("junior", _sum_plain_numbers), ("senior", _sum_any_amounts))
    ]
    await tasks.race(_follow_an_order(demo, nodes), *(node.serve() for node in nodes))


async def _follow_an_order(demo: Demo, nodes: list[Node]) -> None:
    await demo.until(lambda: asyncio.gather(*(node.ready.wait() for node in nodes)), "two nodes")
    demo.narrate("Two scripted agents add up invoices. The order goes to one that cannot read 1,200.50.")
    async with Orders(demo.url) as orders:
        invoice = {"amounts": ["99.50", "1,200.50"]}
        order = await demo.until(lambda: orders.run(invoice, role="accounts", node="junior"), "the order")
    incident = await api.call(demo.bus, SHOW_INCIDENT, IncidentRef(order.orderId))
    for moment in incident.timeline[2:]:
        demo.quote("recovery", moment.text)
    demo.expect(order.result == 1300 and order.attempts[-1].nodeId == "senior", "the other agent's result")
    demo.narrate(f"The caller got {order.result:,.2f}, and nobody was interrupted.")
