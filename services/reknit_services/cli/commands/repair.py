import msgspec
from cyclopts import App

from reknit.errors import ReknitError
from reknit.model import repairs as api
from reknit.model.jobs import Limits
from reknit.model.places import Nothing
from reknit.model.repairs import REPAIRS, OfRepair, Repair, StartRepair, Status
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.options import DEFAULTS, LimitOptions, Options
from reknit_services.tools.follow import follow

command = App(name="repair", help="Have a ticket fixed, read the evidence, and apply or undo the fix.")

_NO_BUDGET = LimitOptions()
_WAITING = ("proposed", "needs_review")
_NEXT = {
    "working": "To follow it: reknit repair show {} --wait",
    "proposed": "To read the evidence: reknit repair show {0}\nTo apply it: reknit repair apply {0}",
    "needs_review": "To read the change: reknit repair show {0}\nTo apply it: reknit repair apply {0}",
    "blocked": "To read why: reknit repair show {}",
    "applied": "To take it out again: reknit repair undo {}",
}


@command.default
async def start(
    ticket: str,
    /,
    *,
    wait: bool = False,
    replace: bool = False,
    budget: LimitOptions = _NO_BUDGET,
    options: Options = DEFAULTS,
) -> None:
    """Have the coder fix a ticket, and check the fix.

    Args:
        wait: Follow it to its end, and exit 1 unless there is a fix.
        replace: Discard a fix that waits for review, and make a new one.
    """
    limits = Limits(iteration_minutes=budget.iteration_minutes, cost=budget.max_cost)
    repair = await options.ask_here(api.START_REPAIR, StartRepair(ticket, limits, replace))
    if wait:
        await _conclude(repair, options, "proposed", "applied", "needs_review")
    else:
        options.show(repair, _print)


@command.command(name="list")
async def list_(*, options: Options = DEFAULTS) -> None:
    """List this workspace's repairs, newest first."""
    options.show(
        await options.ask_here(api.LIST_REPAIRS, Nothing()),
        lambda repairs: table(
            ("Ticket", "Status", "Evidence", "Skill", "Begun", "Reason"),
            (
                (it.ticket_id, _standing(it), it.commit and it.evidence, it.skill, ago(it.created), it.reason)
                for it in repairs
            ),
            empty="No repairs.",
        ),
    )


@command.command
async def show(ticket: str, /, *, wait: bool = False, options: Options = DEFAULTS) -> None:
    """Print a fix's evidence, results and diff. With --wait, once the work on it has ended."""
    if wait:
        await _settled(await options.ask_here(api.SHOW_REPAIR, OfRepair(ticket)), options)
    proof = await options.ask_here(api.SHOW_PROOF, OfRepair(ticket))
    options.show(msgspec.structs.asdict(proof.repair) | {"diff": proof.diff}, lambda _: say(proof.markdown))


@command.command
async def apply(ticket: str, /, *, options: Options = DEFAULTS) -> None:
    """Merge a fix into the current branch, deploy it, and watch it. Or retry its pull request."""
    await _conclude(await options.ask_here(api.APPLY_REPAIR, OfRepair(ticket)), options, "applied")


@command.command
async def undo(ticket: str, /, *, options: Options = DEFAULTS) -> None:
    """Revert an applied fix, or open a pull request that does, and reopen the ticket."""
    await _conclude(
        await options.ask_here(api.UNDO_REPAIR, OfRepair(ticket)), options, "reverted", "reverting"
    )


async def _settled(repair: Repair, options: Options) -> Repair:
    return await follow(
        options, "repair", REPAIRS, repair.key, lambda it: not it.step, options.events_about(repair.id)
    )


async def _conclude(repair: Repair, options: Options, *hoped: Status) -> None:
    repair = await _settled(repair, options)
    options.show(repair, _print)
    is_offered = repair.pull_request and repair.status in _WAITING and "reverted" not in hoped
    if repair.status not in hoped and not is_offered:
        raise ReknitError(f"the repair of {repair.ticket_id} is {repair.status}: {repair.reason}")


def _standing(repair: Repair) -> str:
    return f"{repair.status}, verified" if repair.verified else repair.status


def _next_step(repair: Repair) -> str:
    steps = _NEXT.get(repair.status, "").format(repair.ticket_id)
    return steps.partition("\n")[0] if repair.pull_request else steps


def _print(repair: Repair) -> None:
    say(f"The repair of {repair.ticket_id} is {_standing(repair)}.", "bold")
    if repair.commit:
        say(repair.verdict)
    for check in repair.checks:
        say(f"  {'ok' if check.passed else 'NO'}  {check.name}: {check.detail}")
    for line in (
        repair.reason,
        repair.branch and f"Branch: {repair.branch}",
        repair.pull_request and f"Pull request: {repair.pull_request}",
        repair.revert_request and f"Revert pull request: {repair.revert_request}",
        _next_step(repair),
    ):
        if line:
            say(line)
