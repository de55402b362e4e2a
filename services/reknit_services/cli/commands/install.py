"""`reknit install`: add reknit's hooks to an agent runtime."""

from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools.hook_install import plans, runtimes
from reknit_services.tools.hook_install.plans import InstallPlan


def command(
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


def apply_plan(plan: InstallPlan, *, dry_run: bool, unchanged: str, next_step: str, options: Options) -> None:
    diff = plan.diff()
    if not dry_run:
        plan.apply()
    done = [f"{'Removed' if data is None else 'Wrote'} {path}" for path, data in plan.changes.items()]
    text = f"{diff}\nNothing was changed." if dry_run else "\n".join([*done, next_step]).strip()
    options.show(
        {"files": list(map(str, plan.changes)), "diff": diff, "dry_run": dry_run},
        lambda _: say(text if plan.changes else unchanged),
    )
