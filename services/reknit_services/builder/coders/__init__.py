"""Whatever writes the code. Each run starts afresh, and its word counts for nothing."""

from reknit.settings import Settings
from reknit_services.builder.coders import builtin, programs
from reknit_services.builder.coders.assignment import Assignment, Report

__all__ = ["Assignment", "Report", "run"]


async def run(settings: Settings, assignment: Assignment) -> Report:
    if settings.coder.use == "model":
        return await builtin.run(settings, assignment)
    return await programs.run(settings.coder, assignment)
