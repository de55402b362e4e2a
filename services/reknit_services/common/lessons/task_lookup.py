"""The role and task behind a report or a remark that does not name them."""

from typing import NamedTuple

from reknit import limits
from reknit.model.lessons import GENERAL
from reknit.model.nodes import NODES
from reknit.model.orders import ORDERS
from reknit.runtime import Context
from reknit.util import names


class TaskInfo(NamedTuple):
    role: str
    task: str = ""
    is_ours: bool = False  # whether the dispatcher issued the order
    is_trial: bool = False


async def look_up(ctx: Context, node: str, role: str | None, order_id: str | None) -> TaskInfo:
    """Return the role and task. The role is the one named, or else the order's, or the node's only one."""
    could_be_ours = order_id and len(order_id.encode()) <= limits.NAME_BYTES
    if order_id and could_be_ours and (order := await ctx.peek(ORDERS, order_id)):
        return TaskInfo(names.check(role or order.role), order.task, is_ours=True, is_trial=order.terms.trial)
    if not role and (known := await ctx.get(NODES, node)) and len(known.roles) == 1:
        role = known.roles[0]
    return TaskInfo(names.check(role or GENERAL))
