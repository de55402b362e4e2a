"""The reliability report and argument correlations, which the analyst serves."""

from reknit.model.health import Summary
from reknit.model.ledger import Selection, WhichSkill
from reknit.model.places import Endpoint, Readable
from reknit.util.text import markdown, plural


class VelocityAlert(Readable):
    skill_name: str
    recent: int
    previous: int
    summary: str


class Offender(Readable):
    skill_name: str
    failure_rate: float
    total_failures: int
    deterministic_errors: int


class ReliabilityReport(Readable, kw_only=True):
    generated_at: str
    total_skills: int
    healthy: int
    degraded: int
    quarantined: int
    pending_tickets: int
    velocity_alerts: list[VelocityAlert]
    top_offenders: list[Offender]
    skills: dict[str, Summary]

    def to_summary(self) -> str:
        """Return the report as Markdown."""
        lines = [
            f"# Skill Reliability Report, {self.generated_at}",
            "",
            f"**Skills Monitored:** {self.total_skills}",
            f"**Healthy:** {self.healthy} | **Degraded:** {self.degraded} | "
            f"**Quarantined:** {self.quarantined}",
            f"**Pending Repair Tickets:** {self.pending_tickets}",
        ]
        if self.velocity_alerts:
            lines += [
                "",
                "## Velocity Alerts",
                *(f"- {markdown(a.summary, 400)}" for a in self.velocity_alerts),
            ]
        if self.top_offenders:
            lines += ["", "## Top Offenders"]
            lines += [
                f"- **{markdown(each.skill_name)}**: {each.failure_rate:.1%} of calls fail "
                f"({plural(each.deterministic_errors, 'deterministic error')})"
                for each in self.top_offenders
            ]
        return "\n".join(lines) + "\n"


class Correlation(Readable):
    """An argument that is far more often like this when the skill fails than when it succeeds."""

    argument: str
    value: str  # JSON, or a shape
    failures: int
    failure_share: float
    success_share: float  # of the sampled successes

    def __str__(self) -> str:
        return (
            f"{self.argument} is {self.value} in {self.failure_share:.0%} of failures "
            f"and {self.success_share:.0%} of successes"
        )


REPORT = Endpoint("skill.report", Selection, ReliabilityReport)
CORRELATE = Endpoint("skill.correlate", WhichSkill, list[Correlation])
