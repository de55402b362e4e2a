"""`reknit tickets`: list, show and close repair tickets."""

from cyclopts import App

from reknit.model import tickets as api
from reknit.model.ticket_markdown import describe
from reknit.model.tickets import ExpectResult, OfTicket, SetStatus, Status, TicketQuery
from reknit_services.cli.display import coloured, labels_to_show, say, table
from reknit_services.cli.options import DEFAULTS, EVERYWHERE, Options, Scoped

command = App(name="tickets", help="List repair tickets, read one, or change its status.")


@command.command(name="list")
@command.default
async def list_(*, skill: str | None = None, all: bool = False, options: Scoped = EVERYWHERE) -> None:
    """List the pending tickets, the most urgent first.

    Args:
        all: Resolved and ignored ones too.
    """
    found = await options.ask(
        api.LIST_TICKETS, TicketQuery(skill, all, project=options.project, env=options.env)
    )
    labels = labels_to_show(found)
    options.show(
        found,
        lambda tickets: table(
            ("Ticket", "Priority", "Status", "Skill", *map(str.title, labels), "Count", "Error"),
            (
                (
                    *(it.ticket_id, coloured(it.priority), f"{it.status}, flaky" if it.flaky else it.status),
                    *(it.skill_name, *(it[label] or "" for label in labels)),
                    *(it.occurrence_count, f"{it.error_type}: {it.error_message}"),
                )
                for it in tickets
            ),
            empty="No repair tickets pending.",
        ),
    )


@command.command
async def show(ticket: str, /, *, options: Options = DEFAULTS) -> None:
    """Print a ticket with its inputs, traceback and source."""
    options.show(await options.ask(api.SHOW_TICKET, OfTicket(ticket)), lambda found: say(describe(found)))


@command.command
async def expect(
    ticket: str,
    input: int,
    result: str | None = None,
    /,
    *,
    options: Options = DEFAULTS,
) -> None:
    """Give the right result for a failing input, which a fix must then return.

    Args:
        input: Its number in `reknit tickets show`.
        result: JSON, or plain text. Leave it out to take a result back.
    """
    changed = await options.ask(api.EXPECT_RESULT, ExpectResult(ticket, input, result))
    told = "has no expected result" if result is None else "must give that result in the next repair"
    options.show(changed, lambda _: say(f"Input {input} of {changed.ticket_id} {told}."))


@command.command
async def resolve(ticket: str, /, *, note: str | None = None, options: Options = DEFAULTS) -> None:
    """Mark a bug as fixed. Its ticket comes back if the error does."""
    await _set(ticket, "resolved", note, options)


@command.command
async def ignore(ticket: str, /, *, note: str | None = None, options: Options = DEFAULTS) -> None:
    """Close a ticket for good, however often its error returns."""
    await _set(ticket, "ignored", note, options)


@command.command
async def reopen(ticket: str, /, *, note: str | None = None, options: Options = DEFAULTS) -> None:
    """Make a resolved or ignored ticket pending again."""
    await _set(ticket, "open", note, options)


async def _set(ticket: str, status: Status, note: str | None, options: Options) -> None:
    changed = await options.ask(api.SET_TICKET, SetStatus(ticket, status, note))
    options.show(changed, lambda _: say(f"{changed.ticket_id} is {changed.status}."))
