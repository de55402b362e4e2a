"""`reknit incidents`: list incidents."""

from reknit.model.incidents import LIST_INCIDENTS, Incident, IncidentQuery, IncidentStatus
from reknit.util.text import one_line
from reknit.util.times import ago
from reknit_services.cli.display import styled, table
from reknit_services.cli.options import DEFAULTS, Options


async def command(
    *, status: IncidentStatus | None = None, limit: int = 100, options: Options = DEFAULTS
) -> None:
    """List the orders that have failed: first those that need a person, then the newest."""
    options.show(await options.ask(LIST_INCIDENTS, IncidentQuery(status=status, limit=limit)), _print)


def _print(incidents: list[Incident]) -> None:
    table(
        ("Incident", "Status", "Severity", "Level", "Role", "Opened", "Cause"),
        (
            (
                it.incident_id,
                styled(it.status, "red" if it.status == "needs_human" else ""),
                it.severity,
                it.level,
                it.role,
                ago(it.opened),
                one_line(it.root_cause.primary, 80),
            )
            for it in incidents
        ),
        empty="No incidents.",
    )
