"""What agents spend on models, as their reports and spans give it."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

from reknit.model.places import Endpoint, Topic
from reknit.model.streams import INTERNAL
from reknit.util.times import DAY

KEEP_DAYS = 30

Grouping = Literal["agent", "role", "order", "lessons"]


class Usage(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """Requests that one agent made of models on one day, as spans give them."""

    ts: float
    role: str = ""
    order: str = ""
    requests: int = 1
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0

    @property
    def key(self) -> tuple[int, str, str]:
        return int(self.ts // DAY), self.role, self.order


def summed(usages: Iterable[Usage]) -> list[Usage]:
    """Return one total for each day, role and order."""
    totals: dict[tuple[int, str, str], Usage] = {}
    for each in usages:
        if (total := totals.get(key := each.key)) is None:
            totals[key] = msgspec.structs.replace(each)
            continue
        total.ts = max(total.ts, each.ts)
        total.requests += each.requests
        total.input_tokens += each.input_tokens
        total.output_tokens += each.output_tokens
        total.cost += each.cost
    return list(totals.values())


class CostQuery(msgspec.Struct, kw_only=True):
    by: Grouping = "agent"
    days: Annotated[int, msgspec.Meta(ge=1, le=KEEP_DAYS)] = KEEP_DAYS
    agent: str | None = None
    role: str | None = None
    order: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100


class CostRow(msgspec.Struct, kw_only=True):
    """A total. Reports and spans may tell of the same work, so each has its own."""

    name: str
    source: Literal["reports", "spans"]
    attempts: int = 0
    completed: int = 0
    requests: int = 0  # of models
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    failed_cost: float = 0  # the part of `cost` that went on attempts that did not complete
    lesson_chars: int = 0


USAGE = Topic.of(list[Usage], INTERNAL, "reknit.internal.usage.")  # by agent
LIST_COSTS = Endpoint("cost.list", CostQuery, list[CostRow])
