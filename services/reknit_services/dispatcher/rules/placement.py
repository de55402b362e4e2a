"""Which waiting order goes to which node. It is all in memory, and rebuilt from the stored records.

Orders that the same nodes could take share a queue. A queue is looked at only after something has changed
in its favour, so orders that cannot run cost nothing and hold up no others.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from reknit.model.nodes import Hold, NodeState
from reknit.model.orders import OrderState
from reknit_services.dispatcher.rules.node_pool import Member, NodePool

CanUse = Callable[[NodeState, tuple[str, ...]], bool]
"""Whether a node may call all of some skills."""


class Queue(NamedTuple):
    """What decides who may take an order: a role, or else one named node."""

    role: str = ""
    node: str = ""
    skills: tuple[str, ...] = ()
    avoid: frozenset[str] = frozenset()


class Waiting(NamedTuple):
    since: float
    orderId: str
    number: int  # of its latest attempt
    role: str
    nodes: tuple[str, ...]  # in order of preference
    may_probe: bool  # it is cheap to lose, so it may go to a node that has been failing
    may_race: bool


class Reservation(NamedTuple):
    order: Waiting
    node: NodeState
    rival: NodeState | None


class Runner(NamedTuple):
    attempt: int
    instance: str | None


class Placement:
    def __init__(self, can_use: CanUse) -> None:
        self.pool = NodePool()
        self.runners: dict[str, dict[str, Runner]] = {}  # by order and node, until the attempt has an outcome
        self._can_use = can_use
        self._waiting: dict[str, Waiting] = {}
        self._queues: dict[Queue, list[Waiting]] = {}  # heaps, whose outdated entries are skipped
        self._queues_of: dict[tuple[str, str], set[Queue]] = defaultdict(set)  # by role and node
        self._to_look_at: set[Queue] = set()

    def see_node(self, name: str, node: NodeState | None, now: float) -> None:
        if before := self.pool.members.get(name):  # orders may have been waiting for it in particular
            for role in before.node.roles:
                self._to_look_at.update(self._queues_of.get((role, ""), ()))
        if member := self.pool.update(name, node, now):
            self._offer(member)

    def see_order(self, id: str, order: OrderState | None, now: float) -> None:
        """Take in an order's stored record. One from before a reservation that was made here is ignored."""
        before = self.runners.get(id, {})
        if order and order.phase == "queued" and any(it.attempt > order.number for it in before.values()):
            return
        self._follow_attempts(id, order, before, now)
        if order and order.phase == "queued":
            self._enqueue(order)
        else:
            self._waiting.pop(id, None)

    def look_again(self, *, at_skills: bool = False) -> None:
        """Have queues looked at because time has passed. Those that need skills wait for `at_skills`."""
        self._to_look_at.update(it for it in self._queues if at_skills or not (it.skills or it.node))
        for member in self.pool.ejected():  # it may have become a last resort
            self._offer(member)

    def reservations(self, now: float) -> Iterator[Reservation]:
        """Reserve a node for each order that can have one: those for named nodes first, then the oldest."""
        heads = [head for queue in self._to_look_at if (head := self._head(queue))]
        self._to_look_at = set()
        heapify(heads)
        while heads:
            _, order, _, queue = heappop(heads)
            if self._waiting.get(order.orderId) == order:
                if not (member := self._choose(queue, order, now)):
                    continue
                del self._waiting[order.orderId]
                self._hold(
                    member, order.orderId, order.role, Hold(order.number + 1, now), member.node.instance
                )
                yield Reservation(order, member.node, self._rival(queue, order, member.node, now))
            if head := self._head(queue):
                heappush(heads, head)

    def _follow_attempts(
        self, id: str, order: OrderState | None, before: dict[str, Runner], now: float
    ) -> None:
        running = {it.nodeId: (it, instance) for it, instance in order.runners} if order else {}
        for name, runner in list(before.items()):
            if name in running and running[name][0].attempt == runner.attempt:
                del running[name]
                continue
            attempts = order.attempts if order else []
            own = next((it for it in attempts if (it.nodeId, it.attempt) == (name, runner.attempt)), None)
            if own is None or own.outcome:  # otherwise its result is being judged
                del before[name]
            if member := self.pool.members.get(name):
                self.pool.release(member, id)
                if order and own and own.outcome and not order.terms.trial:
                    self.pool.record(member, id, order.role, own, now)
                self._offer(member)
        if not before:
            self.runners.pop(id, None)
        for name, (attempt, instance) in running.items():
            self.runners.setdefault(id, {})[name] = Runner(attempt.attempt, instance)
            if order and (member := self.pool.members.get(name)):
                self.pool.hold(member, id, order.role, Hold(attempt.attempt, attempt.started))

    def _enqueue(self, order: OrderState) -> None:
        turn, terms, is_first = order.turn, order.terms, not order.attempts
        waiting = Waiting(
            turn.start_at,
            order.orderId,
            order.number,
            order.role,
            tuple(turn.nodes),
            may_probe=is_first and terms.retry and terms.max_attempts != 1,
            may_race=is_first and terms.race and not turn.nodes,
        )
        skills = tuple(sorted(terms.skills))
        queues = [Queue(node=name, skills=skills) for name in turn.nodes]
        for queue in queues or [Queue(order.role, skills=skills, avoid=frozenset(turn.avoid))]:
            if self._waiting.get(order.orderId) != waiting:
                if not self._head(queue):
                    self._to_look_at.add(queue)
                heappush(self._queues.setdefault(queue, []), waiting)
                self._queues_of[queue[:2]].add(queue)
        self._waiting[order.orderId] = waiting

    def _head(self, queue: Queue) -> tuple[bool, Waiting, str, Queue] | None:
        """Return a queue's oldest order, in a form that sorts by urgency. An empty queue is dropped."""
        heap = self._queues.get(queue, [])
        while heap and self._waiting.get(heap[0].orderId) != heap[0]:
            heappop(heap)
        if heap:
            return not queue.node, heap[0], queue.node, queue
        if self._queues.pop(queue, None) is not None:
            self._queues_of[queue[:2]].discard(queue)
        return None

    def _offer(self, member: Member) -> None:
        """Have the queues looked at that a node with room could take from."""
        node = member.node
        for key in [("", node.nodeId), *((role, "") for role in node.roles)] if member.rank else ():
            self._to_look_at.update(it for it in self._queues_of.get(key, ()) if self._accepts(it, node))

    def _accepts(self, queue: Queue, node: NodeState) -> bool:
        """Return whether a node may take from a queue. One to be avoided may, if no other is able to."""
        if not self._is_able(queue, node):
            return False
        others = (self.pool.members[it].node for it in self.pool.online[queue.role] if it not in queue.avoid)
        return node.nodeId not in queue.avoid or not any(self._is_able(queue, it) for it in others)

    def _is_able(self, queue: Queue, node: NodeState) -> bool:
        return node.capacity > 0 and (not queue.skills or self._can_use(node, queue.skills))

    def _choose(self, queue: Queue, order: Waiting, now: float) -> Member | None:
        accepts = partial(self._accepts, queue)
        if order.nodes:
            named = filter(None, map(self.pool.members.get, order.nodes))
            return next((it for it in named if it.rank and accepts(it.node)), None)
        probed = self.pool.due_a_probe(order.role, accepts, now) if order.may_probe else None
        return probed or self.pool.best(order.role, accepts, now)

    def _rival(self, queue: Queue, order: Waiting, first: NodeState, now: float) -> NodeState | None:
        """Reserve a node of another agent for a race, unless other orders are waiting for it."""
        if not order.may_race or self._head(queue):
            return None
        member = self.pool.best(
            order.role, lambda it: it.agent != first.agent and self._accepts(queue, it), now
        )
        if member:
            self._hold(member, order.orderId, order.role, Hold(order.number + 1, now), member.node.instance)
        return member.node if member else None

    def _hold(self, member: Member, id: str, role: str, hold: Hold, instance: str | None) -> None:
        self.runners.setdefault(id, {})[member.node.nodeId] = Runner(hold.attempt, instance)
        self.pool.hold(member, id, role, hold)
