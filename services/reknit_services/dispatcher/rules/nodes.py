"""Who is online, what they offer, and how much of their capacity is taken."""

from collections.abc import Iterable

from reknit.model.change import Change
from reknit.model.nodes import DEFAULT_POD, GapFound, Heartbeat, Hold, NodeOffline, NodeOnline, NodeState
from reknit.model.orders import OrderSubmitted
from reknit.model.places import Record, Table
from reknit.util.times import DAY

_REPLACED_KEPT = 16


class Role(Record):
    """A role that some node has offered, or else one whose absence was announced."""

    name: str
    announced: float | None = None

    def due(self) -> float | None:
        return None if self.announced is None else self.announced + DAY


ROLES = Table("roles", Role, limit=100_000)


def apply_heartbeat(
    known: NodeState | None, name: str, beat: Heartbeat, now: float, timeout: float
) -> Change[NodeState] | None:
    if beat.leaving:
        return leave(known, "left") if known and known.instance == beat.instance else None
    if known and known.online and beat.instance in known.replaced:
        return None
    earlier = [*known.replaced, known.instance] if known else []
    node = NodeState(
        nodeId=name,
        agent=beat.agent or name,
        pod=beat.pod or DEFAULT_POD,
        roles=list(dict.fromkeys(beat.roles)),
        capacity=beat.capacity,
        project=beat.project or None,
        env=beat.env or None,
        instance=beat.instance,
        replaced=[it for it in earlier if it and it != beat.instance][-_REPLACED_KEPT:],
        seen=now,
        offline_at=now + timeout,
        last_order_at=known.last_order_at if known else 0,
        holding=known.holding if known else {},
    )
    if known and known.online and _identity(known) == _identity(node):
        return Change(node)
    summary = f"{name} is online in the pod {node.pod}, offering {', '.join(node.roles) or 'no role'}"
    return Change(
        node, NodeOnline(name=name, summary=summary, agent=node.agent, pod=node.pod, roles=node.roles)
    )


def _identity(node: NodeState) -> tuple[object, ...]:
    return node.agent, node.pod, node.roles, node.instance


def expire(node: NodeState | None, now: float) -> Change[NodeState] | None:
    """Take a silent node offline, and much later forget it."""
    if node is None or node.due() > now:
        return None
    return leave(node, f"has been silent for {now - node.seen:.0f} s") if node.online else Change(None)


def leave(node: NodeState, how: str) -> Change[NodeState] | None:
    if not node.online:
        return None
    holding = {order: hold.attempt for order, hold in node.holding.items()}
    node.online, node.holding = False, {}
    summary = f"{node.nodeId} {how} and is offline"
    return Change(node, NodeOffline(name=node.nodeId, summary=summary, holding=holding, refs=list(holding)))


def hold(node: NodeState | None, order: str, attempt: int, now: float) -> Change[NodeState] | None:
    if node is None or not node.has_room or holds(node, order, attempt):
        return None
    node.holding[order] = Hold(attempt, now)
    node.last_order_at = now
    return Change(node)


def holds(node: NodeState, order: str, attempt: int) -> bool:
    return order in node.holding and node.holding[order].attempt >= attempt


def release(node: NodeState | None, order: str, attempt: int) -> Change[NodeState] | None:
    if node is None or order not in node.holding or node.holding[order].attempt > attempt:
        return None
    del node.holding[order]
    return Change(node)


def idlest_first(nodes: Iterable[NodeState]) -> list[NodeState]:
    return sorted(nodes, key=lambda node: (len(node.holding) / (node.capacity or 1), node.last_order_at))


def mark_offered(role: Role | None, name: str) -> Change[Role] | None:
    return None if role and role.announced is None else Change(Role(name))


def announce_if_missing(role: Role | None, order: OrderSubmitted, now: float) -> Change[Role] | None:
    """Announce a role that was never offered, at most once a day."""
    if role:
        return None
    gap = GapFound(
        name=order.role,
        summary=f"No node has ever offered the role {order.role}, which order {order.orderId} needs",
        cause=order.id,
        refs=[order.orderId],
        role=order.role,
        orderId=order.orderId,
        task=order.task,
    )
    return Change(Role(order.role, now), gap)
