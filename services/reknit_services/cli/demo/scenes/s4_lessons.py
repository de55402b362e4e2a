"""One node's failure becomes a lesson in another node's next prompt."""

from reknit import Orders
from reknit.client.node import Node
from reknit.client.order_handler import Failed, Order
from reknit.model.orders import OrderView
from reknit.util import tasks
from reknit_services.cli.demo.stage import Demo

TITLE = "One node's mistake reaches another before its next order"

_ROLE = "billing"


async def _stumble(_: Order) -> None:
    raise Failed("KeyError: 'currency'", note="Invoices from before 2020 have no currency; assume EUR")


async def _repeat_the_prompt(order: Order) -> str:
    return order.prompt


async def play(stage: Demo) -> None:
    ada = Node(_stumble, roles=_ROLE, node="ada", url=stage.url)
    bo = Node(_repeat_the_prompt, roles=_ROLE, node="bo", url=stage.url)

    async def story() -> None:
        for node in (ada, bo):
            await stage.until(node.ready.wait, f"{node.id} to register")
        failed = await _carry_out(stage, "Convert the old invoices", "ada")
        stage.expect(failed.status != "completed", "ada to fail")
        stage.narrate("ada fails to convert some invoices, and notes why. This is bo's next prompt:")
        prompt = (await _carry_out(stage, "Total last year's invoices", "bo")).result
        stage.quote("bo", prompt)
        stage.expect("assume EUR" in prompt, "ada's lesson in bo's prompt")

    await tasks.race(story(), ada.serve(), bo.serve())


async def _carry_out(stage: Demo, task: str, node: str) -> OrderView:
    async with Orders(stage.url) as orders:
        return await stage.until(
            lambda: orders.run(task, role=_ROLE, node=node, retry=False), f"{node} to finish"
        )
