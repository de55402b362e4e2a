"""An incident as people read it: the Recovery Report, in Markdown."""

from collections.abc import Callable, Iterator

from reknit.model.incidents import Incident, IncidentStatus, Step
from reknit.util import times
from reknit.util.text import fenced, markdown, plural

_STATUS: dict[IncidentStatus, str] = {
    "recovering": "Recovering",
    "recovered": "Auto-Recovered",
    "needs_human": "Manual Intervention Required",
    "resolved": "Resolved by a person",
    "cancelled": "Cancelled",
}
_LEVELS = {1: "Retry", 2: "Alternative", 3: "Escalation"}
_LINE_BYTES = 1000

Quote = Callable[[str, int], str]


def render(incident: Incident, quote: Quote = markdown) -> str:
    """Render the report. `quote` makes one line of agents' text safe for wherever the report is going."""

    def item(label: str, value: object) -> str:
        return f"- **{label}**: {quote(str(value), _LINE_BYTES)}"

    def items(lines: Iterator[str]) -> list[str]:
        return [f"- {quote(line, _LINE_BYTES)}" for line in lines]

    first, cause = incident.steps[0], incident.root_cause
    impact, advice = incident.impact, incident.recommendations
    causes = {"Primary": cause.primary, "Secondary": cause.secondary, "Tertiary": cause.tertiary}
    terms = {"Immediate": advice.immediate, "Short term": advice.short_term, "Long term": advice.long_term}
    sections = {
        "Summary": [
            item("Original Task", incident.task),
            item("Failed Agent", first.agent or first.nodeId),
            item("Failure Point", incident.failure_point),
            item("Failure Reason", f"{incident.troubles[0].description} ({first.detection})"),
            f"\n{fenced(first.error or '')}",
        ],
        "Recovery Actions": items(map(_action, incident.steps[1:])),
        "Timeline": items(f"{times.iso(moment.ts)} {moment.text}" for moment in incident.timeline),
        "Root Cause": [item(rank, text) for rank, text in causes.items() if text],
        "Final Outcome": [
            item("Status", _status(incident)),
            item("Total Time", f"{impact.seconds_lost:,.1f} s"),
            item(
                "Tried", f"{plural(impact.attempts, 'attempt')}, {plural(impact.agents_attempted, 'agent')}"
            ),
            item("Cost", f"{impact.cost:g}"),
        ],
        "Deliverables": [fenced(incident.result)] if incident.result else [],
        "Learning": items(_learning(incident)),
        "Recommendations": [item(term, line) for term, lines in terms.items() for line in lines],
    }
    header = [
        item("Incident ID", incident.incident_id),
        item("Order", incident.orderId),
        item("Status", _status(incident)),
        item("Severity", incident.severity),
    ]
    parts = [("## Recovery Report", header), *((f"### {name}", lines) for name, lines in sections.items())]
    return "\n".join(f"{title}\n\n" + "\n".join(lines) + "\n" for title, lines in parts if lines)


def _status(incident: Incident) -> str:
    was_aided = incident.status == "recovered" and incident.escalated
    return "Recovered with a person's help" if was_aided else _STATUS[incident.status]


def _action(step: Step) -> str:
    return f"Level {step.level} {_LEVELS[step.level]}: {step.nodeId} ({step.why}). Result: {step.outcome}"


def _learning(incident: Incident) -> Iterator[str]:
    for failure in {it.pattern: it for it in reversed(incident.troubles)}.values():
        yield f"Pattern {'added' if failure.is_new else 'seen'}: {failure.pattern} ({failure.description})"
    for agent in dict.fromkeys(step.agent for step in incident.steps if step.agent):
        own = [step for step in incident.steps if step.agent == agent]
        yield f"Success rate of {agent}: from {_rate(own[0].rate_before)} to {_rate(own[-1].rate_after)}"


def _rate(rate: float | None) -> str:
    return "unknown" if rate is None else f"{rate:.2f}"
