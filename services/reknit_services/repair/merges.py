"""Telling whether a commit holds a fix, however it was merged, and watching one that somebody else merged."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from reknit.client import skill_files
from reknit.errors import Rejected
from reknit.model.ledger import EVIDENCE, SKILL_RECORDS, SkillRecord
from reknit.model.repairs import REPAIRS, Repair, Verification
from reknit.runtime import Context
from reknit.util import names
from reknit_services.common.staging import gate_evasion
from reknit_services.common.staging.git import GitFailed, Repository
from reknit_services.common.staging.stage import Stage, scratch
from reknit_services.repair import pull_requests
from reknit_services.repair.replay import settings_of
from reknit_services.repair.rules import lifecycle, verification

_A_NAME = re.compile(r"\w[\w.+/-]*")  # of a commit or a tag; it comes from an event
_VERSIONS_AT_ONCE = 20


async def carried(repository: Repository, old: str, new: str, onto: str, paths: Iterable[str] = ()) -> str:
    """Return the tree of `onto` with the change from `old` to `new`. Raises `Rejected` on a conflict."""
    with TemporaryDirectory(prefix="reknit-") as folder:
        index, patch = {"GIT_INDEX_FILE": f"{folder}/index"}, Path(folder, "patch")
        within = (repository.prefix + path for path in paths)
        await repository.git(
            "diff-tree", "-p", "--binary", "--full-index", f"--output={patch}", old, new, "--", *within
        )
        await repository.git("read-tree", onto, env=index)
        try:
            await repository.git("apply", "--cached", "--3way", "--whitespace=nowarn", str(patch), env=index)
        except GitFailed as error:
            raise Rejected(f"it conflicts with later commits ({error})") from None
        return (await repository.git("write-tree", env=index)).strip()


async def holds_fix(repository: Repository, repair: Repair, commit: str) -> bool:
    """Return whether a commit has the fix's change, or was merged with it and has not had it taken out."""
    assert repair.base and repair.commit
    code = [path for path in repair.changed if not gate_evasion.is_among_tests(path)]
    tree = await repository.resolve(f"{commit}^{{tree}}")

    async def has(old: str, new: str) -> bool:
        with suppress(Rejected):
            return await carried(repository, old, new, commit, code) == tree
        return False

    if await has(repair.base, repair.commit):
        return True
    trailer = f"--grep=Reknit-Repair: {repair.id}"
    is_named = await repository.git("rev-list", "-1", "--fixed-strings", trailer, f"{repair.base}..{commit}")
    return bool(is_named) and not await has(repair.commit, repair.base)


async def versions_with_fix(ctx: Context, repair: Repair, versions: Iterable[str]) -> list[str]:
    """Return those of some calls' versions that name a commit with the fix, as `REKNIT_VERSION` may."""
    repository, found = await Repository.of(ctx.workspace), []
    for version in list(filter(_A_NAME.fullmatch, versions))[:_VERSIONS_AT_ONCE]:
        with suppress(GitFailed):  # it names no commit here
            if await holds_fix(repository, repair, await repository.resolve(f"{version}^{{commit}}")):
                found.append(version)
    return found


async def begin_watch(ctx: Context, repair: Repair, workspace: Path, old: str | None) -> Verification:
    """Note the fix's version from a folder that has it, and return a fresh watch."""
    record = await ctx.get(SKILL_RECORDS, repair.skill) or SkillRecord(repair.skill)
    evidence = await ctx.get(EVIDENCE, (repair.skill, repair.fingerprint))
    repair.version = skill_files.version(*(workspace / it for it in settings_of(ctx, repair.skill).paths))
    failed_on = [each.version for each in (evidence.inputs if evidence else ())]
    watch = verification.begin(repair, record, [old, record.version, *failed_on])
    alone = (skill_files.version(workspace / path) for path in repair.changed)  # with no reknit.toml
    watch.new_versions = [version for version in alone if version]
    return watch


async def look(ctx: Context, repair: Repair) -> None:
    """Notice that somebody has merged or closed a fix, or its revert. A watched fix is only fetched."""
    repository = await Repository.of(ctx.workspace)
    tip = await _tip(ctx, repository, repair)
    if repair.watch or not tip:
        return
    if await holds_fix(repository, repair, tip) == (repair.status == "reverting"):
        address = lifecycle.open_request(repair)
        if address and await pull_requests.is_closed(ctx, repository, address):
            await ctx.amend(REPAIRS, repair.key, partial(lifecycle.closed, address=address, now=ctx.now()))
        return
    if repair.status != "reverting":
        async with scratch(names.new_id()) as folder:
            stage = await Stage.of(ctx.workspace, ctx.settings, folder)
            await stage.fill(tip)
            repair.watch = await begin_watch(ctx, repair, stage.workspace, None)
    rule = partial(lifecycle.noticed, seen=repair, settings=ctx.settings.repair, now=ctx.now())
    await ctx.amend(REPAIRS, repair.key, rule)


async def _tip(ctx: Context, repository: Repository, repair: Repair) -> str | None:
    if repair.target and ctx.settings.repair.mode == "pull-request":
        return await pull_requests.fetch(ctx, repository, repair.target)
    branch = repair.target or await repository.branch()
    return await repository.resolve(f"refs/heads/{branch}") if branch not in (None, repair.branch) else None
