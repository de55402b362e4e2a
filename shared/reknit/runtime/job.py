"""A worker is a set of jobs, each of which runs for as long as the connection lasts."""

from collections.abc import Callable
from typing import Protocol

from reknit.runtime.context import Context

Started = Callable[[], None]


class Job(Protocol):
    @property
    def name(self) -> str: ...

    async def run(self, ctx: Context, started: Started) -> None:
        """Call `started` once nothing can be missed. If this raises, the host runs it again."""
