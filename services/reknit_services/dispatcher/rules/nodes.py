"""Who is online, and what they offer."""

from msgspec.structs import replace

from reknit.model import nodes
from reknit.model.change import Change
from reknit.model.nodes import DEFAULT_POD, GapFound, Heartbeat, NodeOffline, NodeOnline, NodeState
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


def is_heard(known: NodeState | None, beat: Heartbeat) -> bool:
    """Return whether a heartbeat counts. That of a replaced process does not, while the newer is online."""
    return not (known and known.online and beat.instance in known.replaced)


def apply_heartbeat(
    known: NodeState | None, name: str, beat: Heartbeat, holding: dict[str, int], now: float
) -> Change[NodeState] | None:
    """Register what a heartbeat says. One that says nothing new changes nothing."""
    if beat.leaving:
        is_current = known and known.instance == beat.instance
        return (
            _go_offline(replace(known, has_left=True), "left", holding, now) if known and is_current else None
        )
    agent, pod, roles = beat.agent or name, beat.pod or DEFAULT_POD, list(dict.fromkeys(beat.roles))
    terms = beat.capacity, beat.project or None, beat.env or None
    if (
        known
        and known.online
        and (known.agent, known.pod, known.roles, known.instance) == (agent, pod, roles, beat.instance)
    ):
        if (known.capacity, known.project, known.env) == terms:
            return None
        return Change(replace(known, capacity=terms[0], project=terms[1], env=terms[2], seen=now))
    if not is_heard(known, beat):
        return None
    earlier = [*known.replaced, known.instance] if known else []
    node = NodeState(
        nodeId=name,
        agent=agent,
        pod=pod,
        roles=roles,
        capacity=terms[0],
        project=terms[1],
        env=terms[2],
        instance=beat.instance,
        replaced=[it for it in earlier if it and it != beat.instance][-_REPLACED_KEPT:],
        seen=now,
    )
    summary = f"{name} is online in the pod {pod}, offering {', '.join(roles) or 'no role'}"
    return Change(node, NodeOnline(name=name, summary=summary, agent=agent, pod=pod, roles=roles))


def expire(node: NodeState, heard_at: float, holding: dict[str, int], now: float) -> Change[NodeState] | None:
    """Take a silent node offline."""
    return _go_offline(node, f"has been silent for {now - heard_at:.0f} s", holding, heard_at)


def _go_offline(node: NodeState, how: str, holding: dict[str, int], seen: float) -> Change[NodeState] | None:
    if not node.online:
        return None
    summary = f"{node.nodeId} {how} and is offline"
    return Change(
        replace(node, online=False, ejected=False, seen=seen, holding={}),
        NodeOffline(name=node.nodeId, summary=summary, holding=holding, refs=list(holding)),
    )


def set_ejected(node: NodeState, ejected: bool) -> Change[NodeState] | None:
    if node.ejected == ejected or not node.online:
        return None
    node.ejected = ejected
    if ejected:
        summary = f"{node.nodeId} keeps failing where other nodes succeed, so it gets only probes"
        return Change(node, nodes.NodeEjected(name=node.nodeId, summary=summary))
    return Change(node, nodes.NodeRestored(name=node.nodeId, summary=f"{node.nodeId} is back in service"))


def how_lost(node: NodeState | None, instance: str | None) -> str | None:
    """Say how a node has lost the work that was given to one of its processes, if it has."""
    if node is None or not node.online:
        return nodes.LEFT if node and node.has_left else "the node went offline while it held the order"
    return None if node.instance == instance else "the node restarted while it held the order"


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
