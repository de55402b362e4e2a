"""`reknit incident`: show, retry or resolve one incident."""

from cyclopts import App

from reknit.model import incidents
from reknit.model.incidents import Incident, IncidentRef, Resolution, Retry
from reknit.util.text import one_line
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common.markdown import incident_report

command = App(name="incident", help="Read an incident's report, and decide what becomes of its order.")


@command.command
async def show(incident: str, /, *, options: Options = DEFAULTS) -> None:
    """Show the Recovery Report. Give the incident's id, or its order's."""
    found = await options.ask(incidents.SHOW_INCIDENT, IncidentRef(incident))
    options.show(found, lambda it: say(incident_report.render(it, one_line).rstrip()))


@command.command
async def retry(
    incident: str, /, *, node: str | None = None, note: str = "", options: Options = DEFAULTS
) -> None:
    """Run the order again, with the levels and caps started afresh.

    Args:
        incident: The incident's id, or its order's.
        node: The node that tries first. By default, any that has the role.
        note: Advice or a clarification, for the agent's prompt.
    """
    options.show(await options.ask(incidents.RETRY_INCIDENT, Retry(incident, node or None, note)), _print)


@command.command
async def resolve(
    incident: str, /, *, result: str | None = None, note: str = "", options: Options = DEFAULTS
) -> None:
    """Close an incident that needs a person.

    Args:
        incident: The incident's id, or its order's.
        result: Completes the order with this result. Without it, the order has failed.
        note: What you did, for the timeline.
    """
    options.show(await options.ask(incidents.RESOLVE_INCIDENT, Resolution(incident, result, note)), _print)


def _print(incident: Incident) -> None:
    say(f"Incident {incident.incident_id} is {incident.status}.")
    say(f"Its order: reknit order show {incident.orderId}")
