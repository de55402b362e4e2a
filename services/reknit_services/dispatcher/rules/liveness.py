"""Which nodes have fallen silent, by a clock that runs only while heartbeats can be heard."""

from collections.abc import Iterable


class Liveness:
    """When each node was last heard. A pause or a backlog of our own does not count as a node's silence."""

    def __init__(self) -> None:
        self.heard_at: dict[str, float] = {}  # by the wall clock
        self._listened = 0.0
        self._heard: dict[str, float] = {}  # by `_listened`

    def hear(self, node: str, now: float) -> None:
        self._heard[node], self.heard_at[node] = self._listened, now

    def forget(self, node: str) -> None:
        self._heard.pop(node, None)
        self.heard_at.pop(node, None)

    def tick(self, elapsed: float, period: float) -> None:
        """Count the time since the last tick, but no more than a tick takes when nothing holds it up."""
        self._listened += min(elapsed, 1.5 * period)

    def silent(self, nodes: Iterable[str], seconds: float) -> list[str]:
        """Return those that have not been heard for that long. One that was never heard starts from now."""
        return [it for it in nodes if self._listened - self._heard.setdefault(it, self._listened) > seconds]
