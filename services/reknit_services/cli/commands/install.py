"""`reknit install`: add reknit's hooks to an agent runtime, or its proxy to an MCP client."""

from pathlib import Path

from cyclopts import App

from reknit.settings.loader import FILE_NAME
from reknit.util import paths
from reknit_services.cli.display import say
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools.hook_install import plans, runtimes
from reknit_services.tools.hook_install.plans import InstallPlan
from reknit_services.tools.mcp_proxy import client_config

command = App(name="install", help="Plug an agent runtime, or an MCP client's servers, into the fleet.")


@command.default
def hooks(
    runtime: runtimes.Name,
    /,
    *,
    dry_run: bool = False,
    evolve: bool = False,
    user: bool = False,
    options: Options = DEFAULTS,
) -> None:
    """Plug Claude Code, Codex or OpenClaw into the fleet. Its other settings stay as they are.

    Args:
        dry_run: Show what would change, and change nothing.
        evolve: Also refuse new agents, skills and the like that are made outside the EVOLVE workflow.
        user: For Claude Code: all of your projects, not only this workspace. The others are always per user.
    """
    target = runtimes.find(runtime, options.folder, user=user)
    apply_plan(
        plans.install(target, runtimes.hook_command(runtime, evolve=evolve)),
        dry_run=dry_run,
        unchanged=f"reknit is already installed in {target.file}.",
        next_step=f"{target.next_step} Keep `reknit up` running; `reknit doctor` checks the connection.",
        options=options,
    )


@command.command
def mcp(file: Path, /, *, dry_run: bool = False, remote: bool = False, options: Options = DEFAULTS) -> None:
    """Put `reknit mcp proxy` in front of the servers in a client's `mcpServers` file.

    Args:
        dry_run: Show what would change, and change nothing.
        remote: Also wrap remote servers that have no headers. Use it only if they need no sign-in.
    """
    if options.url:
        raise UsageError("a bus's address holds a password, so set REKNIT_URL under each server's \"env\"")
    is_a_workspace = options.workspace or (options.folder / FILE_NAME).exists()
    workspace = ["--workspace", str(options.folder)] if is_a_workspace else []
    done = client_config.install(
        file, runtimes.program("reknit"), [*workspace, *runtimes.home_option()], remote=remote
    )
    for name, reason in done.left_alone.items() if not options.json else ():
        say(f"Left {name} alone: {reason}.")
    step = "Start the client again, and keep `reknit up` running."
    if not paths.is_own(paths.given_url(None)):
        step = (
            'A client may not pass your environment on, so set REKNIT_URL under each server\'s "env", '
            "or its calls will not reach your bus. Then start the client again."
        )
    apply_plan(
        done.plan,
        dry_run=dry_run,
        unchanged="Nothing was changed.",
        next_step=f"Wrapped {', '.join(done.wrapped)}. {step}",
        options=options,
        diff=client_config.without_secrets(done.plan.diff(), file),
        wrapped=done.wrapped,
        left_alone=done.left_alone,
    )


def apply_plan(
    plan: InstallPlan,
    *,
    dry_run: bool,
    unchanged: str,
    next_step: str,
    options: Options,
    diff: str | None = None,
    **details: object,
) -> None:
    """Carry out a plan, and say what it did. `details` are further fields for `--json`."""
    diff = plan.diff() if diff is None else diff
    if not dry_run:
        plan.apply()
    done = [f"{'Removed' if data is None else 'Wrote'} {path}" for path, data in plan.changes.items()]
    text = f"{diff}\nNothing was changed." if dry_run else "\n".join([*done, next_step]).strip()
    options.show(
        {"files": list(map(str, plan.changes)), "diff": diff, "dry_run": dry_run, **details},
        lambda _: say(text if plan.changes else unchanged),
    )
