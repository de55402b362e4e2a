"""One agent fails an order, and recovery hands it to another in the same pod."""

import asyncio

from reknit import Node, Order, Orders
from reknit.bus import api
from reknit.model.incidents import SHOW_INCIDENT, IncidentRef
from reknit.util import tasks
from reknit_services.cli.demo.stage import Demo

TITLE = "An order is rescued by another agent"


def _sum_plain_numbers(order: Order) -> float:
    return sum(float(amount) for amount in order.payload["amounts"])


def _sum_any_amounts(order: Order) -> float:
    return sum(float(amount.replace(",", "")) for amount in order.payload["amounts"])


async def play(stage: Demo) -> None:
    nodes = [
        Node(handler, node=name, roles="accounts", pod="finance", url=stage.url)
        for name, handler in (("junior", _sum_plain_numbers), ("senior", _sum_any_amounts))
    ]
    await tasks.race(_follow_an_order(stage, nodes), *(node.serve() for node in nodes))


async def _follow_an_order(stage: Demo, nodes: list[Node]) -> None:
    await stage.until(lambda: asyncio.gather(*(node.ready.wait() for node in nodes)), "two nodes")
    stage.narrate("Two scripted agents add up invoices. The order goes to one that cannot read 1,200.50.")
    async with Orders(stage.url) as orders:
        invoice = {"amounts": ["99.50", "1,200.50"]}
        order = await stage.until(lambda: orders.run(invoice, role="accounts", node="junior"), "the order")
    incident = await api.call(stage.bus, SHOW_INCIDENT, IncidentRef(order.orderId))
    for moment in incident.timeline[2:]:
        stage.quote("recovery", moment.text)
    stage.expect(order.result == 1300 and order.attempts[-1].nodeId == "senior", "the other agent's result")
    stage.narrate(f"The caller got {order.result:,.2f}, and nobody was interrupted.")
