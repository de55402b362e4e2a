"""`reknit costs`: show what agents spend on models."""

from functools import partial

from reknit.model.costs import KEEP_DAYS, LIST_COSTS, CostQuery, CostRow, Grouping
from reknit_services.cli.display import table
from reknit_services.cli.options import DEFAULTS, Options

_HEADINGS = (
    "From",
    "Completed",
    "Tokens in",
    "Tokens out",
    "Cost",
    "On failures",
    "Per completed",
    "Lesson chars",
)


async def command(
    *,
    by: Grouping = "agent",
    days: int = KEEP_DAYS,
    agent: str | None = None,
    role: str | None = None,
    order: str | None = None,
    limit: int = 100,
    options: Options = DEFAULTS,
) -> None:
    """Show tokens and cost, with the characters that lessons added, the dearest first.

    Args:
        by: What to total by. `lessons` compares the attempts that were given lessons with the others.
        days: How many days to cover, in UTC, with today as the first.
        agent: Only this agent.
        role: Only this role.
        order: Only this order.
        limit: The most rows to show.
    """
    query = CostQuery(by=by, days=days, agent=agent, role=role, order=order, limit=limit)
    options.show(await options.ask(LIST_COSTS, query), partial(_print, by=by))


def _print(rows: list[CostRow], by: str) -> None:
    table((by.title(), *_HEADINGS), map(_cells, rows), empty="No report or model span has come in that time.")


def _cells(row: CostRow) -> tuple[object, ...]:
    spent = row.input_tokens, row.output_tokens, _money(row.cost)
    if row.source == "spans":
        return row.name or "(none)", row.source, None, *spent
    tokens, done = row.input_tokens + row.output_tokens, row.completed
    each = [_money(row.cost / done), f"{tokens // done:,} tokens" * bool(tokens)] if done else []
    return (
        *(row.name or "(none)", row.source, f"{done:,} of {row.attempts:,}", *spent),
        *(_money(row.failed_cost), ", ".join(filter(None, each)), row.lesson_chars),
    )


def _money(amount: float) -> str:
    return f"{amount:,.4f}" if amount else ""
