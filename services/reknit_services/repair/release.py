"""Merging a fix into the user's branch, deploying it, and taking it out again."""

import asyncio
from contextlib import suppress
from pathlib import Path

from reknit.bus.connection import NoResponders
from reknit.client import skill_files
from reknit.errors import NotFound, Rejected
from reknit.model.change import Change
from reknit.model.circuits import END_COOLDOWN, EarlyProbe
from reknit.model.ledger import EVIDENCE, SKILL_RECORDS, SkillRecord
from reknit.model.repairs import Repair
from reknit.model.tickets import SET_TICKET, SetStatus
from reknit.runtime import Context
from reknit.settings.labels import plain_name
from reknit.util.text import one_line, plural
from reknit_services.common import run_command
from reknit_services.common.staging.git import GitFailed, Repository
from reknit_services.repair.replay import settings_of
from reknit_services.repair.rules import lifecycle, verification


async def merge(ctx: Context, repair: Repair, folder: Path) -> Change[Repair]:
    assert repair.base and repair.commit
    repository, path = await Repository.of(ctx.workspace), settings_of(ctx, repair.skill).path or ""
    before = await version_on_disk(ctx, repair.skill)
    try:
        if not await _is_in(repository, repair):
            if not repair.approved and await repository.git(
                "diff-tree", "-r", repair.base, "HEAD", "--", repository.prefix + path
            ):
                raise Rejected(f"{path} has changed since the proof")
            message = f"Merge {repair.branch}\n\n{_mark(repair, 'Applied')}\n"
            await _land(
                repository, folder, [path, *repair.changed], repair.base, repair.commit, message, merge=True
            )
    except (Rejected, GitFailed) as refusal:
        return lifecycle.not_merged(repair, str(refusal), ctx.now())

    record = await ctx.get(SKILL_RECORDS, repair.skill) or SkillRecord(repair.skill)
    evidence = await ctx.get(EVIDENCE, (repair.skill, repair.fingerprint))
    old = [before, record.version, *(each.version for each in (evidence.inputs if evidence else ()))]
    repair.version = await version_on_disk(ctx, repair.skill)
    repair.watch = verification.begin(repair, record, old)
    repair.step = "deploy"
    return Change(repair)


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


async def revert(ctx: Context, repair: Repair, folder: Path) -> Change[Repair]:
    assert repair.base and repair.commit
    repository, mark = await Repository.of(ctx.workspace), _mark(repair, "Reverted")
    try:
        if not await _has(repository, mark):
            why = (repair.reason or "").partition(":")[0]  # what follows is a program's output
            message = f"Revert {repair.branch}\n\nBecause {why}.\n\n{mark}\n"
            await _land(repository, folder, repair.changed, repair.commit, repair.base, message, merge=False)
    except (Rejected, GitFailed) as refusal:
        lifecycle.move(
            repair, "applied", "reopen", ctx.now(), f"{repair.reason}, but it is not undone: {refusal}"
        )
        return Change(repair)
    repair.step, repair.rollbacks = "redeploy", repair.rollbacks + 1
    return Change(repair)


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
        await asyncio.to_thread(skill_files.version, ctx.workspace / own.path) if own and own.path else None
    )


def _mark(repair: Repair, what: str) -> str:
    """Return the trailer by which a step that is run again finds its own commit."""
    return f"Reknit-{what}: {repair.id}/{repair.rollbacks + 1}."


async def _has(repository: Repository, mark: str) -> bool:
    return bool(await repository.git("log", "-1", "--format=%H", "--fixed-strings", f"--grep={mark}", "HEAD"))


async def _is_in(repository: Repository, repair: Repair) -> bool:
    """Return whether this worker or a person has already merged the fix."""
    by_hand = not repair.rollbacks and not await repository.git("rev-list", "-1", f"HEAD..{repair.commit}")
    return by_hand or await _has(repository, _mark(repair, "Applied"))


async def _land(
    repository: Repository, folder: Path, guarded: list[str], old: str, new: str, message: str, *, merge: bool
) -> None:
    """Carry the change from `old` to `new` onto the user's branch, whole or not at all.

    The commit is made aside, so all that ever touches the working tree is a fast-forward.
    """
    if dirty := await repository.uncommitted(guarded):
        raise Rejected(f"there is uncommitted work in {', '.join(dirty[:5])}")
    head, index, patch = (
        await repository.resolve("HEAD"),
        {"GIT_INDEX_FILE": str(folder / "index")},
        folder / "patch",
    )
    await repository.git("diff-tree", "-p", "--binary", "--full-index", f"--output={patch}", old, new)
    await repository.git("read-tree", head, env=index)
    try:
        await repository.git("apply", "--cached", "--3way", "--whitespace=nowarn", str(patch), env=index)
    except GitFailed as error:
        raise Rejected(f"it conflicts with later commits ({error})") from None
    tree = (await repository.git("write-tree", env=index)).strip()
    commit = await repository.commit(tree, message, head, *([new] if merge else []))
    await repository.git("merge", "--ff-only", "--no-autostash", "--quiet", commit)
