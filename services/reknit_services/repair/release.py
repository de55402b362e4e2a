"""Merging a fix or opening a pull request for it, deploying it, and taking it out again."""

import asyncio
from contextlib import suppress
from pathlib import Path

from reknit.bus.connection import NoResponders
from reknit.client import skill_files
from reknit.errors import NotFound, Rejected
from reknit.model.change import Change
from reknit.model.circuits import END_COOLDOWN, EarlyProbe
from reknit.model.repairs import Repair
from reknit.model.tickets import SET_TICKET, SetStatus
from reknit.runtime import Context
from reknit.settings.labels import plain_name
from reknit.util.text import one_line, plural
from reknit_services.common import run_command
from reknit_services.common.staging.git import GitFailed, Repository
from reknit_services.repair import merges, pull_requests
from reknit_services.repair.replay import settings_of
from reknit_services.repair.rules import descriptions, lifecycle


async def merge(ctx: Context, repair: Repair, _folder: Path) -> Change[Repair]:
    assert repair.base and repair.commit
    repository, paths = await Repository.of(ctx.workspace), settings_of(ctx, repair.skill).paths
    before = await version_on_disk(ctx, repair.skill)
    try:
        if not await _is_in(repository, repair):
            if not repair.approved and await repository.diff(repair.base, "HEAD", paths):
                raise Rejected(f"{', '.join(paths)} has changed since the fix was checked")
            message = f"Merge {repair.branch}\n\n{_mark(repair, 'Applied')}\n"
            await _land(
                repository, [*paths, *repair.changed], repair.base, repair.commit, message, merge=True
            )
    except (Rejected, GitFailed) as refusal:
        return lifecycle.not_merged(repair, str(refusal), ctx.now())
    repair.watch, repair.step = await merges.begin_watch(ctx, repair, ctx.workspace, before), "deploy"
    repair.merged_by_others = False
    return Change(repair)


async def publish(ctx: Context, repair: Repair, _folder: Path) -> Change[Repair]:
    assert repair.branch
    repository = await Repository.of(ctx.workspace)
    repair.target = repair.target or await target(ctx, repository)
    told = descriptions.title(repair), descriptions.public_evidence(repair)
    try:
        repair.pull_request = await pull_requests.open_for(
            ctx, repository, repair.branch, repair.target or "", *told
        )
    except (Rejected, GitFailed) as refusal:
        why = f"{ctx.redactor.text(str(refusal))}; `reknit repair apply {repair.ticket_id}` tries again"
        return lifecycle.not_merged(repair, why, ctx.now())
    return lifecycle.offered(repair, ctx.now())


async def target(ctx: Context, repository: Repository) -> str | None:
    """Return the branch that a fix is for."""
    settings, current = ctx.settings.repair, await repository.branch()
    if settings.mode != "pull-request":
        return current
    if not (settings.base_branch or current):
        raise Rejected("no branch is checked out, so set `base_branch` under [repair]")
    return settings.base_branch or current


async def deploy(ctx: Context, repair: Repair) -> str | None:
    """Run the operator's deploy command, if there is one, and return how it failed."""
    settings = ctx.settings.repair
    if settings.deploy is None:
        return None
    env = {
        "REKNIT_SKILL": plain_name(repair.skill),
        "REKNIT_TICKET": repair.ticket_id,
        "REKNIT_REPAIR": repair.status,
    }
    try:
        async with asyncio.timeout(settings.deploy_seconds):
            done = await run_command.run(["/bin/sh", "-c", settings.deploy], b"", cwd=ctx.workspace, env=env)
    except TimeoutError:
        return f"the deploy command did not finish within {settings.deploy_seconds:g} s"
    return (
        f"the deploy command failed: {one_line(ctx.redactor.text(done.error_text), 500)}"
        if done.code
        else None
    )


async def probe(ctx: Context, repair: Repair) -> None:
    with suppress(NoResponders):  # with no breaker there is no quarantine to end
        await ctx.call(END_COOLDOWN, EarlyProbe(repair.skill, repair.event))


async def resolve(ctx: Context, repair: Repair) -> None:
    assert repair.watch
    note = f"fixed by {repair.branch}, and verified by {plural(repair.watch.successes, 'real call')}"
    with suppress(NotFound):
        await ctx.call(
            SET_TICKET, SetStatus(repair.ticket_id, "resolved", note, repair.event, repair.watch.old_versions)
        )


async def revert(ctx: Context, repair: Repair, _folder: Path) -> Change[Repair]:
    assert repair.base and repair.commit
    repository, mark, mode = (
        await Repository.of(ctx.workspace),
        _mark(repair, "Reverted"),
        ctx.settings.repair.mode,
    )
    why = (repair.reason or "").partition(":")[0]  # what follows is a program's output
    message = f"Revert {repair.branch}\n\nBecause {why}.\n\n{mark}\n"
    try:
        if mode == "pull-request":
            repair.revert_request, repair.step = (
                await _request_revert(ctx, repository, repair, message),
                "reopen",
            )
            repair.rollbacks += 1
            return Change(repair)
        if repair.merged_by_others and mode == "propose":
            raise Rejected(f"a person merged it; `reknit repair undo {repair.ticket_id}` takes it out")
        if not await _has(repository, mark):
            await _land(repository, repair.changed, repair.commit, repair.base, message, merge=False)
    except (Rejected, GitFailed) as refusal:
        why = f"{repair.reason}, but it is not undone: {ctx.redactor.text(str(refusal))}"
        lifecycle.move(repair, "applied", "reopen", ctx.now(), why)
        return Change(repair)
    repair.step, repair.rollbacks = "redeploy", repair.rollbacks + 1
    return Change(repair)


async def _request_revert(ctx: Context, repository: Repository, repair: Repair, message: str) -> str:
    assert repair.base and repair.commit
    base, branch = repair.target or await target(ctx, repository) or "", f"reknit/revert-{repair.id}"
    if not await repository.git("branch", "--list", branch):  # or this step has run before
        tip = await pull_requests.fetch(ctx, repository, base)
        tree = await merges.carried(repository, repair.commit, repair.base, tip)
        await repository.set_branch(branch, await repository.commit_for_people(tree, message, tip))
    title = f'Revert "{descriptions.title(repair)}"'
    text = f"This takes out {repair.pull_request or repair.branch}.\n" + message.partition("\n")[2]
    return await pull_requests.open_for(ctx, repository, branch, base, title, text)


async def redeploy(ctx: Context, repair: Repair, _folder: Path) -> Change[Repair]:
    if failure := await deploy(ctx, repair):
        repair.reason = f"{repair.reason}; after the revert, {failure}"
    repair.step = "reopen"
    return Change(repair)


async def reopen(ctx: Context, repair: Repair, _folder: Path) -> Change[Repair]:
    with suppress(NotFound):
        await ctx.call(
            SET_TICKET, SetStatus(repair.ticket_id, "open", f"its fix failed: {repair.reason}", repair.event)
        )
    return lifecycle.reverted(repair, ctx.now())


async def version_on_disk(ctx: Context, skill: str) -> str | None:
    own = ctx.settings.skill(skill)
    return (
        await asyncio.to_thread(skill_files.version, *(ctx.workspace / it for it in own.paths))
        if own
        else None
    )


def _mark(repair: Repair, what: str) -> str:
    """Return the trailer by which a step that is run again finds its own commit."""
    return f"Reknit-{what}: {repair.id}/{repair.rollbacks + 1}."


async def _has(repository: Repository, mark: str) -> bool:
    return bool(await repository.git("log", "-1", "--format=%H", "--fixed-strings", f"--grep={mark}", "HEAD"))


async def _is_in(repository: Repository, repair: Repair) -> bool:
    """Return whether this worker or a person has already merged the fix."""
    return await _has(repository, _mark(repair, "Applied")) or await merges.holds_fix(
        repository, repair, "HEAD"
    )


async def _land(
    repository: Repository, guarded: list[str], old: str, new: str, message: str, *, merge: bool
) -> None:
    """Carry the change from `old` to `new` onto the user's branch, whole or not at all.

    The commit is made aside, so all that ever touches the working tree is a fast-forward.
    """
    if dirty := await repository.uncommitted(guarded):
        raise Rejected(f"there is uncommitted work in {', '.join(dirty[:5])}")
    head = await repository.resolve("HEAD")
    tree = await merges.carried(repository, old, new, head)
    commit = await repository.commit_for_people(tree, message, head, *([new] if merge else []))
    await repository.git("merge", "--ff-only", "--no-autostash", "--quiet", commit)
