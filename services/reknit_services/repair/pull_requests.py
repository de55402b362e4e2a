"""Pushing a branch to the team's remote, opening a pull request for it, and asking if that was closed."""

import asyncio
import re
from contextlib import suppress

from reknit.errors import Rejected
from reknit.runtime import Context
from reknit.util import codec
from reknit.util.text import one_line
from reknit_services.common import run_command
from reknit_services.common.staging.git import Repository

_SECONDS = 120
_ADDRESS = re.compile(r"https?://[^\s\"'<>]+")
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "NO_PROMPT": "1"}


async def fetch(ctx: Context, repository: Repository, branch: str) -> str:
    """Return the latest commit of a branch of the remote."""
    remote = ctx.settings.repair.remote
    ref = f"refs/remotes/{remote}/{branch}"
    words = "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", remote, f"+refs/heads/{branch}:{ref}"
    await repository.git(*words, env=_UNATTENDED, timeout=_SECONDS)
    return await repository.resolve(ref)


async def open_for(
    ctx: Context, repository: Repository, branch: str, base: str, title: str, text: str
) -> str:
    """Push a branch, and return the address of its pull request. It is safe to do this twice."""
    remote = ctx.settings.repair.remote
    await repository.git("push", "--quiet", remote, f"refs/heads/{branch}", env=_UNATTENDED, timeout=_SECONDS)
    command = await _command(ctx, repository, branch, base, title, text)
    env = _UNATTENDED | {"REKNIT_BRANCH": branch, "REKNIT_BASE": base, "REKNIT_TITLE": title}
    try:
        async with asyncio.timeout(_SECONDS):
            done = await run_command.run(command, text.encode(), cwd=ctx.workspace, env=env)
    except TimeoutError:
        raise Rejected(f"{command[0]} did not finish within {_SECONDS} s") from None
    except OSError as error:
        raise Rejected(
            f"{command[0]} cannot be run ({error.strerror}); install it, or set `pull_request`"
        ) from None
    if done.code and "already exists" not in done.error_text:
        raise Rejected(f"{command[0]} failed: {one_line(ctx.redactor.text(done.error_text), 500)}")
    addresses = _ADDRESS.findall(done.error_text if done.code else done.stdout)
    return one_line(addresses[-1], 500) if addresses else f"{remote}/{branch}"


async def is_closed(ctx: Context, repository: Repository, address: str) -> bool:
    """Return whether a request is known to be closed without merging. Only `gh` and `glab` can tell."""
    if isinstance(ctx.settings.repair.pull_request, list) or not _ADDRESS.fullmatch(address):
        return False
    command = ["gh", "pr", "view", address, "--json", "state"]
    if await _is_gitlab(ctx, repository):
        command = ["glab", "mr", "view", address.rpartition("/")[2], "--output", "json"]
    with suppress(TimeoutError, OSError, Rejected):
        async with asyncio.timeout(_SECONDS):
            done = await run_command.run(command, b"", cwd=ctx.workspace, env=_UNATTENDED)
        said = codec.loads(done.stdout)
        return isinstance(said, dict) and said.get("state") in ("CLOSED", "closed")
    return False


async def _is_gitlab(ctx: Context, repository: Repository) -> bool:
    settings = ctx.settings.repair
    if settings.pull_request is None:
        return "gitlab" in await repository.git("remote", "get-url", settings.remote)
    return settings.pull_request == "glab"


async def _command(
    ctx: Context, repository: Repository, branch: str, base: str, title: str, text: str
) -> list[str]:
    chosen = ctx.settings.repair.pull_request
    if isinstance(chosen, list):
        return chosen
    if await _is_gitlab(ctx, repository):
        branches = "--source-branch", branch, "--target-branch", base
        return ["glab", "mr", "create", *branches, "--title", title, "--description", text, "--yes"]
    return ["gh", "pr", "create", "--head", branch, "--base", base, "--title", title, "--body-file", "-"]
