"""The fleet's allowance of retries: a minute's worth at once, and then at a steady rate."""

from reknit.model.change import Change
from reknit.model.places import Record, Table

KEY = "fleet"

_MINUTE = 60


class Budget(Record):
    full_at: float = 0  # when all that was spent will have been earned back


BUDGET = Table("retry-budget", Budget)


def next_retry_at(budget: Budget | None, per_minute: int) -> float:
    return budget.full_at - _MINUTE + _MINUTE / per_minute if budget else 0


def spend(budget: Budget | None, per_minute: int, now: float) -> Change[Budget]:
    return Change(Budget(max(budget.full_at if budget else 0, now) + _MINUTE / per_minute))
