"""Waiting longer after each failure."""

import time
from random import SystemRandom

_random = SystemRandom()  # an agent may have seeded the shared one, and must get its own numbers


class Backoff:
    """Doubling, jittered delays. They start over once nothing has failed for a while."""

    def __init__(self, first: float = 0.1, longest: float = 10.0) -> None:
        self._first = self._next = first
        self._longest = longest
        self._failed_at = 0.0

    def delay(self) -> float:
        now = time.monotonic()
        if now - self._failed_at > 3 * self._longest:
            self._next = self._first
        delay, self._next, self._failed_at = self._next, min(2 * self._next, self._longest), now
        return delay * _random.uniform(0.75, 1.0)
