"""`reknit uninstall`: remove reknit's hooks from agent runtimes, or its proxy from an MCP client."""

from pathlib import Path

from cyclopts import App

from reknit_services.cli.commands.install import apply_plan
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools.hook_install import plans, runtimes
from reknit_services.tools.mcp_proxy import client_config

command = App(name="uninstall", help="Take reknit out of agent runtimes, or out of an MCP client's file.")


@command.default
def hooks(
    runtime: runtimes.Name | None = None,
    /,
    *,
    dry_run: bool = False,
    user: bool = False,
    options: Options = DEFAULTS,
) -> None:
    """Take reknit out of one runtime's settings, or of all. The fleet's data stays.

    Args:
        dry_run: Show what would change, and change nothing.
        user: For Claude Code: undo `reknit install --user`.
    """
    whole = plans.InstallPlan()
    for name, per_user in [(runtime, user)] if runtime else runtimes.EVERYWHERE:
        target = runtimes.find(name, options.folder, user=per_user)
        if runtime or plans.mentions_reknit(target):  # what else is wrong with it is not our business
            plan = plans.uninstall(target)
            whole.changes |= plan.changes
            whole.originals |= plan.originals
    apply_plan(
        whole, dry_run=dry_run, unchanged="reknit is not installed there.", next_step="", options=options
    )


@command.command
def mcp(file: Path, /, *, dry_run: bool = False, options: Options = DEFAULTS) -> None:
    """Take `reknit mcp proxy` out of a client's `mcpServers` file.

    Args:
        dry_run: Show what would change, and change nothing.
    """
    plan = client_config.uninstall(file)
    apply_plan(
        plan,
        dry_run=dry_run,
        unchanged=f"{file} has no proxy to take out.",
        next_step="Start the client again.",
        options=options,
        diff=client_config.without_secrets(plan.diff(), file),
    )
