"""A reflection as a report for people."""

from reknit.model.reflection import Action, Finding, Reflection
from reknit.util import times
from reknit.util.text import fenced, markdown

_CHECKS = {
    "reusable": "Reusable",
    "non_trivial": "Non-trivial",
    "specific": "Specific",
    "verified": "Verified",
    "no_conflict": "No conflict",
}
_ACTIONS: dict[Action, str] = {
    "applied": "applied to the role",
    "applied_to_node": "applied to its own node",
    "recorded": "recorded in memory/lessons.md",
    "proposed": "not applied",
    "suggested": "suggested as a new skill",
    "logged": "logged only",
    "ignored": "ignored, because this lesson was revoked or found harmful",
}


def render(reflection: Reflection) -> str:
    lines = [
        f"# Reflection Report: {times.date(reflection.ts)}",
        "",
        "## Session Summary",
        "",
        f"- **Trigger:** {reflection.trigger}",
        f"- **Task:** {markdown(reflection.task, 500) or 'not given'}",
        f"- **Outcome:** {reflection.outcome or 'not given'}",
        f"- **Iterations:** {reflection.iterations}",
        f"- **User Corrections:** {reflection.corrections}",
        "",
        "## Lessons Detected",
    ]
    for number, finding in enumerate(reflection.findings, start=1):
        lines += ["", f"### Lesson {number}: {markdown(finding.summary, 120)}", "", *_details(finding)]
    return "\n".join(lines if reflection.findings else [*lines, "", "None."])


def _details(finding: Finding) -> list[str]:
    asked = f"; see `reknit proposals show {finding.proposal}`" if finding.proposal else ""
    return [
        f"- **Confidence:** {finding.confidence}",
        f"- **Source:** {markdown(finding.evidence, 400)}",
        f"- **Category:** {finding.category}",
        f"- **Target:** {', '.join(finding.targets)}",
        f"- **Action:** {_ACTIONS[finding.action]}{asked}",
        "",
        fenced(finding.diff, "diff"),
        "",
        *(f"- [{'x' if getattr(finding.checks, name) else ' '}] {label}" for name, label in _CHECKS.items()),
    ]
