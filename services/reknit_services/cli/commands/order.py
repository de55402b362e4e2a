"""`reknit order`: submit, show, cancel and reject orders."""

import sys
from typing import Annotated

from cyclopts import App, Parameter

from reknit.client.orders import Orders
from reknit.errors import ReknitError
from reknit.model.orders import LIST_ORDERS, OrderQuery, OrderView, Status, as_text
from reknit.util import files
from reknit.util.text import one_line
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.options import DEFAULTS, Options

command = App(name="order", help="Give the fleet work, and follow it.")


@command.command
async def submit(
    task: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    role: str,
    node: str | None = None,
    order_id: Annotated[str | None, Parameter(name=("--id", "--order-id"))] = None,
    skill: list[str] | None = None,
    deadline: float | None = None,
    no_retry: bool = False,
    race: bool = False,
    max_attempts: int | None = None,
    max_seconds: float | None = None,
    max_cost: float | None = None,
    wait: bool = False,
    options: Options = DEFAULTS,
) -> None:
    """Submit an order.

    Args:
        task: What to do, or - to read it from stdin.
        role: The role that a node must offer.
        node: The node that gets the first try.
        order_id: Your own id for it. An id that is submitted twice runs once.
        skill: A skill that it needs; nodes on which that is quarantined are passed over. Repeat for more.
        deadline: Seconds for the first try.
        no_retry: It must not run twice: any failure goes straight to a person.
        race: It is safe to run twice at once: two agents may take it, and the first good result wins.
        max_attempts: Call a person after this many attempts.
        max_seconds: Call a person after recovering for this long.
        max_cost: Call a person once its attempts have cost this much.
        wait: Wait for the end, and exit 1 unless it is completed.
    """
    async with Orders(options.url) as orders:
        order = await orders.submit(
            files.decode_text(sys.stdin.buffer.read(), "stdin") if task == "-" else task,
            role=role,
            order_id=order_id,
            node=node,
            skills=skill or (),
            deadline_seconds=deadline,
            retry=not no_retry,
            race=race,
            max_attempts=max_attempts,
            max_seconds=max_seconds,
            max_cost=max_cost,
        )
        await _finish(orders, order, wait, options)


@command.command
async def show(order_id: str, /, *, wait: bool = False, options: Options = DEFAULTS) -> None:
    """Show an order, its attempts and its result. With --wait, once it has ended."""
    async with Orders(options.url) as orders:
        await _finish(orders, await orders.get(order_id), wait, options)


@command.command(name="list")
async def list_(
    *, status: Status | None = None, role: str | None = None, limit: int = 100, options: Options = DEFAULTS
) -> None:
    """List orders, newest first."""
    options.show(
        await options.ask(LIST_ORDERS, OrderQuery(status=status, role=role, limit=limit)),
        lambda orders: table(
            ("Order", "Status", "Role", "Attempts", "Submitted", "Task"),
            (
                (it.orderId, it.status, it.role, len(it.attempts), ago(it.submitted), one_line(it.task, 60))
                for it in orders
            ),
            empty="No orders.",
        ),
    )


@command.command
async def cancel(order_id: str, /, *, options: Options = DEFAULTS) -> None:
    """Cancel an order, and stop the node that is working on it."""
    async with Orders(options.url) as orders:
        options.show(await orders.cancel(order_id), _print)


@command.command
async def reject(order_id: str, reason: str, /, *, wait: bool = False, options: Options = DEFAULTS) -> None:
    """Send a completed order back, saying what is wrong with its result."""
    async with Orders(options.url) as orders:
        await _finish(orders, await orders.reject(order_id, reason), wait, options)


async def _finish(orders: Orders, order: OrderView, wait: bool, options: Options) -> None:
    order = await orders.wait(order.orderId) if wait else order
    options.show(order, _print)
    if wait and order.status != "completed":
        raise ReknitError(f"order {order.orderId} was not completed: {order.status}")


def _print(order: OrderView) -> None:
    say(f"Order {order.orderId} for {order.role}: {order.status}", "bold")
    table(
        ("Attempt", "Level", "Node", "Outcome", "Error"),
        ((it.attempt, it.level, it.nodeId, it.outcome or "running", it.error) for it in order.attempts),
    )
    if order.incident:
        say(f"Its report: reknit incident show {order.incident}")
    if order.status == "completed" and order.result is not None:
        say(f"\n{as_text(order.result)}")
