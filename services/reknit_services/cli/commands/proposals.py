"""`reknit proposals`: approve or reject proposed lessons."""

from typing import Annotated

from cyclopts import App, Parameter

from reknit.model import reflection as api
from reknit.model.reflection import Approval, ById, Proposal, ProposalQuery
from reknit.util.text import one_line
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common.lessons import target_files

command = App(name="proposals", help="Decide on the lessons that wait for a person.")


@command.default
@command.command(name="list")
async def list_(
    *,
    everything: Annotated[bool, Parameter(name="--all", help="Also those that are decided.")] = False,
    options: Options = DEFAULTS,
) -> None:
    """List proposals, oldest first."""
    found = await options.ask(api.LIST_PROPOSALS, ProposalQuery(all=everything))
    rows = ((p.id, p.kind, p.status, p.lesson.role, ago(p.ts), p.lesson.summary) for p in found)
    headings = ("Id", "Kind", "Status", "Role", "Opened", "Lesson")
    options.show(found, lambda _: table(headings, rows, empty="Nothing waits for approval."))


@command.command
async def show(id: str, *, options: Options = DEFAULTS) -> None:
    """Show why a proposal waits, and what it would change."""
    options.show(await options.ask(api.SHOW_PROPOSAL, ById(id)), _describe)


@command.command
async def approve(id: str, *, keep_both: bool = False, options: Options = DEFAULTS) -> None:
    """Give the lesson to its whole role.

    Args:
        keep_both: In a conflict, leave the older instruction in force too.
    """
    approved = await options.ask(api.APPROVE_PROPOSAL, Approval(id, keep_both))
    options.show(approved, lambda _: say(f"Approved. It is lesson {approved.lesson.id}."))


@command.command
async def reject(id: str, *, options: Options = DEFAULTS) -> None:
    """Reject a proposal. What already applies stays; `reknit lessons revoke` removes that."""
    options.show(await options.ask(api.REJECT_PROPOSAL, ById(id)), lambda _: say("Rejected."))


def _describe(proposal: Proposal) -> None:
    lesson = proposal.lesson
    say(lesson.summary, "bold")
    say(f"{proposal.status.capitalize()} {proposal.kind}. {proposal.reason}")
    targets = [f"constraints.{one_line(lesson.role)}"] if lesson.standing else []
    say(f"Lesson {lesson.id} would go to {', '.join([*targets, *target_files.targets(lesson)])}:\n")
    for line in proposal.diff.splitlines():
        say(line, "red" if line.startswith("-") else "green")
