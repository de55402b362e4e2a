"""`reknit recovery`: show recovery statistics, and edit error patterns."""

from cyclopts import App

from reknit.model import recovery
from reknit.model.places import Nothing
from reknit.model.recovery import AgentView, PatternEdit, PatternView, RecoveryStats
from reknit.util.text import one_line, plural
from reknit_services.cli.display import say, table
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Options

command = App(name="recovery", help="See what recovery has learned, and correct it.")


@command.command
async def stats(*, options: Options = DEFAULTS) -> None:
    """Show the last 30 days' recoveries, by level and kind of error."""
    options.show(await options.ask(recovery.RECOVERY_STATS, Nothing()), _print_stats)


@command.command
async def agents(*, options: Options = DEFAULTS) -> None:
    """Show each agent's success rate over its recent orders."""
    options.show(await options.ask(recovery.LIST_AGENTS, Nothing()), _print_agents)


@command.command
async def patterns(*, options: Options = DEFAULTS) -> None:
    """List the error patterns, and the level at which each starts."""
    options.show(await options.ask(recovery.LIST_PATTERNS, Nothing()), _print_patterns)


@command.command
async def edit(
    pattern: str,
    /,
    *,
    level: int | None = None,
    action: str | None = None,
    reset: bool = False,
    options: Options = DEFAULTS,
) -> None:
    """Change how a pattern is recovered from.

    Args:
        pattern: Its id, from `reknit recovery patterns`.
        level: The level to start at, from 1 to 4. Learning no longer moves it.
        action: The advice that the next agent is given.
        reset: Drop earlier edits and what was learned.
    """
    if level is None and action is None and not reset:
        raise UsageError("give --level, --action or --reset")
    request = PatternEdit(pattern_id=pattern, level=level, action=action, reset=reset)
    options.show(await options.ask(recovery.EDIT_PATTERN, request), lambda edited: _print_patterns([edited]))


def _print_stats(stats: RecoveryStats) -> None:
    total, levels, seconds = stats.overall, stats.by_level, stats.performance.avg_recovery_time_sec
    say(
        f"{plural(total.total_failures, 'failed order')} in the last 30 days: {total.auto_recovered:,} "
        f"recovered, {total.human_intervention:,} needed a person, {total.in_progress:,} in progress.\n"
    )
    if not total.total_failures:
        return
    rows: list[tuple[object, ...]] = [
        (level, it.attempts, it.successes, _percent(it.success_rate), seconds[f"level_{level}"])
        for level, it in enumerate((levels.level_1, levels.level_2, levels.level_3), start=1)
    ]
    rows.append((4, levels.level_4.attempts, None, None, seconds["level_4"]))
    table(("Level", "Reached", "Recovered", "Rate", "Mean seconds"), rows)
    say()
    table(
        ("Kind", "Failures", "Recovered", "Rate"),
        (
            (kind, it.attempts, it.successes, _percent(it.success_rate))
            for kind, it in stats.by_error_type.items()
        ),
    )
    for recommendation in stats.recommendations:
        say(f"\n{recommendation}")


def _print_agents(agents: list[AgentView]) -> None:
    table(
        ("Agent", "Orders", "Completed", "Rate", "Mean seconds"),
        ((it.agent, it.orders, it.successes, _percent(it.success_rate), it.avg_seconds) for it in agents),
        empty="No agent has taken an order.",
    )


def _print_patterns(patterns: list[PatternView]) -> None:
    table(
        ("Pattern", "Source", "Seen", "Level", "Rate", "Error", "Action"),
        (
            (
                it.pattern_id,
                it.source,
                it.frequency,
                it.recovery_strategy.level,
                _percent(it.recovery_strategy.success_rate),
                one_line(it.error_type, 60),
                it.recovery_strategy.action,
            )
            for it in patterns
        ),
    )


def _percent(rate: float | None) -> str:
    return "" if rate is None else f"{rate:.0%}"
