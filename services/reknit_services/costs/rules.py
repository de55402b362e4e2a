"""Recording what attempts and model requests cost, and adding that up."""

from collections.abc import Iterable, Sequence

import msgspec

from reknit.model.change import Change, Message
from reknit.model.costs import KEEP_DAYS, CostQuery, CostRow, Usage, summed
from reknit.model.orders import Attempt
from reknit.model.outcomes import AttemptEnded, Outcome, Report
from reknit.model.places import Record, Table
from reknit.util.times import DAY


class AttemptCost(Record, kw_only=True):
    order: str
    agent: str
    role: str
    ts: float
    outcome: Outcome | None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    lesson_chars: int = 0
    withheld: bool = False  # a lesson that applied was left out, to see whether it helps


class ModelUsage(Record):
    agent: str
    usage: Usage

    def due(self) -> float:
        return self.usage.ts + KEEP_DAYS * DAY


ATTEMPT_COSTS = Table("attempt-costs", AttemptCost)  # by order, node and attempt
MODEL_USAGE = Table("model-usage", ModelUsage)  # by agent, day, role and order


def attempt_reported(message: Message[Report], attempts: Sequence[Attempt]) -> Attempt | None:
    """Return the attempt that a report is about. One that names none is about its node's latest."""
    own = [it for it in attempts if it.nodeId == message.name]
    if message.body.attempt:
        return next((it for it in own if it.attempt == message.body.attempt), None)
    return next((it for it in reversed(own) if it.started <= message.arrived), None)


def has_figures(report: Report) -> bool:
    return bool(report.input_tokens or report.output_tokens or report.cost or report.lesson_chars)


def take_report(
    known: AttemptCost | None, message: Message[Report], agent: str, role: str
) -> Change[AttemptCost]:
    """Record a report's figures. A late one counts too, since the work was paid for."""
    report = message.body
    cost = known or AttemptCost(
        order=report.orderId, agent=agent, role=role, ts=message.arrived, outcome=report.status
    )
    cost.input_tokens = cost.input_tokens or report.input_tokens or 0
    cost.output_tokens = cost.output_tokens or report.output_tokens or 0
    cost.cost = cost.cost or report.cost or 0
    cost.lesson_chars = cost.lesson_chars or report.lesson_chars or 0
    return Change(cost)


def take_verdict(known: AttemptCost | None, ended: AttemptEnded) -> Change[AttemptCost]:
    """Record how the dispatcher says that an attempt ended, which outranks what its node said."""
    cost = known or AttemptCost(order=ended.orderId, agent="", role="", ts=ended.ts, outcome=None)
    cost.agent, cost.role, cost.outcome = ended.agent or ended.nodeId, ended.role, ended.outcome
    cost.cost, cost.lesson_chars = cost.cost or ended.cost, ended.lesson_chars or cost.lesson_chars
    cost.withheld = bool(ended.withheld)
    return Change(cost)


def add_usage(known: ModelUsage | None, unread: Sequence[Message[Usage]]) -> Change[ModelUsage]:
    (total,) = summed([*([known.usage] if known else []), *(it.body for it in unread)])
    return Change(ModelUsage(unread[0].name, total))


def totals(
    attempts: Iterable[AttemptCost], usages: Iterable[ModelUsage], query: CostQuery, now: float
) -> list[CostRow]:
    """Return the totals that a query asks for, the dearest first."""
    since, rows = (now // DAY - query.days + 1) * DAY, dict[tuple[str, str], CostRow]()

    def add(part: CostRow, ts: float, **names: str) -> None:
        is_chosen = all(getattr(query, it) in (None, names[it]) for it in ("agent", "role", "order"))
        if ts >= since and is_chosen and query.by in names:
            part.name = names[query.by]
            if (row := rows.setdefault((part.name, part.source), part)) is not part:
                for field in CostRow.__struct_fields__[2:]:
                    setattr(row, field, getattr(row, field) + getattr(part, field))

    for each in attempts:
        lessons = "withheld" if each.withheld else "given" if each.lesson_chars else "none"
        add(_of_attempt(each), each.ts, agent=each.agent, role=each.role, order=each.order, lessons=lessons)
    for record in usages:
        usage = record.usage
        add(_of_usage(usage), usage.ts, agent=record.agent, role=usage.role, order=usage.order)
    ranked = sorted(rows.values(), key=lambda it: (-it.cost, -it.input_tokens - it.output_tokens, it.name))
    return [
        msgspec.structs.replace(it, cost=round(it.cost, 9), failed_cost=round(it.failed_cost, 9))
        for it in ranked[: query.limit]
    ]


def _of_attempt(attempt: AttemptCost) -> CostRow:
    is_completed = attempt.outcome == "completed"
    return CostRow(
        name="",
        source="reports",
        attempts=1,
        completed=int(is_completed),
        input_tokens=attempt.input_tokens,
        output_tokens=attempt.output_tokens,
        cost=attempt.cost,
        failed_cost=0 if is_completed else attempt.cost,
        lesson_chars=attempt.lesson_chars,
    )


def _of_usage(usage: Usage) -> CostRow:
    return CostRow(
        name="",
        source="spans",
        requests=usage.requests,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost=usage.cost,
    )
