"""The fleet's allowance of retries: a minute's worth at once, and then at a steady rate."""

from reknit.model.change import Change
from reknit.model.places import Record, Table

KEY = "fleet"

_MINUTE = 60


class RetryBudget(Record):
    full_at: float = 0  # when all that was spent will have been earned back


BUDGET = Table("retry-budget", RetryBudget)


def next_retry_at(budget: RetryBudget | None, per_minute: int) -> float:
    return budget.full_at - _MINUTE + _MINUTE / per_minute if budget else 0


def spend(budget: RetryBudget | None, per_minute: int, now: float) -> Change[RetryBudget]:
    return Change(RetryBudget(max(budget.full_at if budget else 0, now) + _MINUTE / per_minute))
