"""The nodes in memory, indexed by role, with the best free one always at hand."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

from reknit.model.nodes import Hold, NodeState
from reknit.model.orders import Attempt
from reknit_services.dispatcher.rules.node_health import NodeHealth, ejected_at

Rank = tuple[bool, bool, float, float, str]

_NOT_THE_NODES_FAULT = ("node_lost", "refusal", "rejection")


@dataclass
class Member:
    """A node, with what it holds and how it has been doing."""

    node: NodeState
    health: NodeHealth
    holding: dict[str, Hold] = field(default_factory=dict)
    rank: Rank | None = None  # lower goes first; None if it has no room


class NodePool:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.online: dict[str, set[str]] = defaultdict(set)  # by role, as are the next four
        self._free: dict[str, list[Rank]] = defaultdict(list)  # heaps, whose outdated ranks are skipped
        self._failing: dict[str, set[str]] = defaultdict(set)
        self._placed: Counter[str] = Counter()
        self._succeeded_at: dict[str, float] = {}

    def update(self, name: str, node: NodeState | None, now: float) -> Member | None:
        """Take in a node's stored record. A new process starts with a clean history."""
        if before := self.members.pop(name, None):
            for role in before.node.roles:
                self.online[role].discard(name)
                self._failing[role].discard(name)
        if node is None:
            return None
        member = self.members[name] = Member(node, NodeHealth(), before.holding if before else {})
        if before and node.online and before.node.instance == node.instance:
            member.health = before.health
        elif node.ejected:
            member.health = ejected_at(now)
        for role in node.roles if node.online else ():
            self.online[role].add(name)
            if member.health.failures:
                self._failing[role].add(name)
        self._rank(member)
        return member

    def hold(self, member: Member, order: str, role: str, hold: Hold) -> None:
        member.holding[order], member.health.last_order_at = hold, hold.since
        self._placed[role] += 1
        self._rank(member)

    def release(self, member: Member, order: str) -> None:
        member.holding.pop(order, None)
        self._rank(member)

    def record(self, member: Member, order: str, role: str, attempt: Attempt, now: float) -> None:
        """Count an attempt that has ended towards its node's health."""
        name, health = member.node.nodeId, member.health
        if attempt.outcome == "completed":
            health.succeed((attempt.ended or now) - attempt.started)
            self._succeeded_at[role] = now
            for own in member.node.roles:
                self._failing[own].discard(name)
        elif attempt.outcome == "failed" and attempt.detection not in _NOT_THE_NODES_FAULT:
            health.fail(order, self._placed[role], now)
            if role in member.node.roles:
                self._failing[role].add(name)
        self._rank(member)
        for failing in map(self.members.__getitem__, self._failing[role]):
            if failing.health.eject_if_alone(self._succeeded_at.get(role, 0)):
                self._rank(failing)

    def ejected(self) -> list[Member]:
        failing = map(self.members.__getitem__, set[str]().union(*self._failing.values()))
        return [it for it in failing if it.health.is_ejected]

    def due_a_probe(self, role: str, accepts: Callable[[NodeState], bool], now: float) -> Member | None:
        """Return an idle, failing node whose rest is over."""
        for member in map(self.members.__getitem__, self._failing[role]):
            is_idle = member.rank is not None and not member.holding
            if is_idle and member.health.is_due_a_probe(self._placed[role], now) and accepts(member.node):
                return member
        return None

    def best(self, role: str, accepts: Callable[[NodeState], bool], now: float) -> Member | None:
        """Return the first node in line for a role, of those that have room and that `accepts`."""
        heap, passed, found = self._free[role], set[Rank](), None
        while heap and found is None:
            member = self.members.get(heap[0][-1])
            if member is None or member.rank != heap[0] or role not in member.node.roles:
                heappop(heap)
            elif accepts(member.node) and self._may_serve(member, role, accepts, now):
                found = member
            else:
                passed.add(heappop(heap))
        for rank in passed:
            heappush(heap, rank)
        return found

    def _may_serve(self, member: Member, role: str, accepts: Callable[[NodeState], bool], now: float) -> bool:
        if not member.health.is_ejected or member.health.is_a_last_resort(now):
            return True
        peers = map(self.members.__getitem__, self.online[role])
        return all(it.health.is_ejected or not accepts(it.node) for it in peers)

    def _rank(self, member: Member) -> None:
        node, health, held = member.node, member.health, len(member.holding)
        if not node.online or held >= node.capacity:
            member.rank = None
            return
        rank = health.is_ejected, health.failures > 0, held / node.capacity, health.next_turn, node.nodeId
        member.rank = rank
        for role in node.roles:
            heappush(heap := self._free[role], rank)
            if len(heap) > 4 * len(self.online[role]) + 16:
                heap[:] = filter(None, (self.members[name].rank for name in self.online[role]))
                heapify(heap)
