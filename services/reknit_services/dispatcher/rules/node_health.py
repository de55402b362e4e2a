"""How a node's latest attempts went, and what follows for its place in line."""

from dataclasses import dataclass

_WEIGHT = 0.3  # of the latest attempt in each mean
_TURN_FACTOR = 4
_EJECTED_AFTER = 3  # different orders, failed in a row
_REST_SECONDS, _LONGEST_REST_SECONDS = 2, 30
_REST_ORDERS, _LONGEST_REST_ORDERS = 8, 40
_LAST_RESORT_SECONDS = 300


@dataclass
class NodeHealth:
    success_rate: float = 1
    seconds: float = 0  # for a successful attempt
    last_order_at: float = 0
    failures: int = 0  # different orders, in a row
    failing_since: float = 0
    failed_at: float = 0
    failed_order: str = ""
    placed_then: int = 0  # how many orders its role had been given by its latest failure
    is_ejected: bool = False

    @property
    def next_turn(self) -> float:
        """When the node is next in line among equally busy ones: later if it is slow or often fails."""
        return self.last_order_at + _TURN_FACTOR * self.seconds / max(self.success_rate, 0.1)

    def succeed(self, seconds: float) -> None:
        self.success_rate += _WEIGHT * (1 - self.success_rate)
        self.seconds += (_WEIGHT if self.seconds else 1) * (seconds - self.seconds)
        self.failures, self.failed_order, self.is_ejected = 0, "", False

    def fail(self, order: str, placed: int, now: float) -> None:
        self.success_rate -= _WEIGHT * self.success_rate
        self.failing_since = self.failing_since if self.failures else now
        self.failures += order != self.failed_order
        self.failed_order, self.failed_at, self.placed_then = order, now, placed

    def eject_if_alone(self, peer_succeeded_at: float) -> bool:
        """Eject a node that keeps failing while a peer succeeds, and return whether that happened now.

        In an outage that all share, no peer succeeds, so nobody is ejected.
        """
        if self.is_ejected or self.failures < _EJECTED_AFTER or peer_succeeded_at <= self.failing_since:
            return False
        self.is_ejected = True
        return True

    def is_due_a_probe(self, placed: int, now: float) -> bool:
        """Return whether a failing node has sat out enough time and enough orders to be tried again."""
        factor = 2 ** min(self.failures - 1, 10)
        has_rested = now - self.failed_at >= min(_REST_SECONDS * factor, _LONGEST_REST_SECONDS)
        return has_rested and placed - self.placed_then >= min(_REST_ORDERS * factor, _LONGEST_REST_ORDERS)

    def is_a_last_resort(self, now: float) -> bool:
        """Return whether an ejected node has waited long enough to take what no other has room for."""
        return now - max(self.failed_at, self.last_order_at) >= _LAST_RESORT_SECONDS


def ejected_at(now: float) -> NodeHealth:
    """Return the health of a node of which only its ejection is known, as after a restart."""
    return NodeHealth(failures=_EJECTED_AFTER, failing_since=now, failed_at=now, is_ejected=True)
