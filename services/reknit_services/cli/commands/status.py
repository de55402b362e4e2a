"""`reknit status`: show the reliability report."""

from reknit.model.circuits import Observed
from reknit.model.health import Summary
from reknit.model.ledger import Selection
from reknit.model.reliability import REPORT, ReliabilityReport
from reknit.util.text import plural
from reknit_services.cli.display import coloured, labels_to_show, say, table
from reknit_services.cli.options import EVERYWHERE, Scoped

_SHOWN = 40


async def command(*, all: bool = False, options: Scoped = EVERYWHERE) -> None:
    """Show how every skill is doing, the worst first.

    Args:
        all: List every skill, however many.
    """
    report = await options.ask(REPORT, Selection(project=options.project, env=options.env))
    options.show(report, lambda _: _show(report, None if all else _SHOWN))


def _show(report: ReliabilityReport, limit: int | None) -> None:
    say(
        f"{plural(report.total_skills, 'skill')}: {report.healthy:,} healthy, {report.degraded:,} degraded, "
        f"{report.quarantined:,} quarantined. {plural(report.pending_tickets, 'repair ticket')} pending.\n"
    )
    skills = sorted(report.skills.items(), key=lambda it: it[1].urgency)
    labels = labels_to_show(report.skills.values())
    table(
        ("Skill", *map(str.title, labels), "Status", "Calls", "Failures", "Rate", "Tickets"),
        (
            (
                name,
                *(it[label] or "" for label in labels),
                coloured(it.status),
                it.total_calls,
                it.total_failures,
                f"{it.failure_rate:.1%}",
                it.open_tickets,
            )
            for name, it in skills[:limit]
        ),
        empty="No calls yet. Wrap a function in @monitor_skill, or try `reknit exec hello -- echo hello`.",
    )
    if limit and len(skills) > limit:
        say(f"and {len(skills) - limit:,} more; --all lists them")
    if observed := [(name, it) for name, it in skills if _is_observed(it)]:
        say("\nIn observe mode, so nothing was refused", "bold")
    for name, it in observed[:limit]:
        refused = it.would_refuse or Observed()
        circuits = [it.circuit, *it.circuit.nodes.values(), *it.circuit.callers.values()]
        reason = next(
            (f" It would be quarantined now: {each.reason}" for each in circuits if each.reason), ""
        )
        say(
            f"  {name}: {plural(refused.calls, 'call')} would have been refused, "
            f"of which {refused.successes:,} succeeded.{reason}"
        )
    if report.velocity_alerts:
        say("\nVelocity alerts", "bold")
    for alert in report.velocity_alerts[:limit]:
        say(f"  {alert.summary}")


def _is_observed(skill: Summary) -> bool:
    return bool(
        skill.would_refuse or (skill.observing and (skill.circuit.quarantined or skill.circuit.callers))
    )
