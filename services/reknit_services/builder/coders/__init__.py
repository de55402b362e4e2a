"""The coders, which write the code. Each run starts afresh, and its own claims count for nothing."""

from reknit.settings import Settings
from reknit_services.builder.coders import builtin, programs
from reknit_services.builder.coders.assignment import Assignment, CoderResult

__all__ = ["Assignment", "CoderResult", "run"]


async def run(settings: Settings, assignment: Assignment) -> CoderResult:
    if settings.coder.use == "model":
        return await builtin.run(settings, assignment)
    return await programs.run(settings.coder, assignment)
