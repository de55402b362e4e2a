"""One node's failure becomes a lesson in another node's next prompt."""

from reknit import Orders
from reknit.client.node import Node
from reknit.client.order_handler import Failed, Order
from reknit.model.orders import OrderView
from reknit.util import tasks
from reknit_services.cli.demo.harness import Demo

TITLE = "One node's mistake reaches another before its next order"

_ROLE = "billing"


async def _fail_with_note(_: Order) -> None:
    raise Failed("KeyError: 'currency'", note="Invoices from before 2020 have no currency; assume EUR")


async def _repeat_the_prompt(order: Order) -> str:
    return order.prompt


async def play(demo: Demo) -> None:
    ada = Node(_fail_with_note, roles=_ROLE, node="ada", url=demo.url)
    bo = Node(_repeat_the_prompt, roles=_ROLE, node="bo", url=demo.url)

    async def run_orders() -> None:
        for node in (ada, bo):
            await demo.until(node.ready.wait, f"{node.id} to register")
        failed = await _run_order(demo, "Convert the old invoices", "ada")
        demo.expect(failed.status != "completed", "ada to fail")
        demo.narrate("ada fails to convert some invoices, and notes why. This is bo's next prompt:")
        prompt = (await _run_order(demo, "Total last year's invoices", "bo")).result
        demo.quote("bo", prompt)
        demo.expect("assume EUR" in prompt, "ada's lesson in bo's prompt")

    await tasks.race(run_orders(), ada.serve(), bo.serve())


async def _run_order(demo: Demo, task: str, node: str) -> OrderView:
    async with Orders(demo.url) as orders:
        return await demo.until(
            lambda: orders.run(task, role=_ROLE, node=node, retry=False), f"{node} to finish"
        )
