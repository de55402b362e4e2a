"""What `reknit install` and `reknit uninstall` share."""

from reknit_services.cli.display import say
from reknit_services.cli.options import Options
from reknit_services.tools.hook_install.plans import Plan


def carry_out(plan: Plan, *, dry_run: bool, unchanged: str, next_step: str, options: Options) -> None:
    diff = plan.diff()
    if not dry_run:
        plan.apply()
    done = [f"{'Removed' if data is None else 'Wrote'} {path}" for path, data in plan.changes.items()]
    told = f"{diff}\nNothing was changed." if dry_run else "\n".join([*done, next_step]).strip()
    options.show(
        {"files": list(map(str, plan.changes)), "diff": diff, "dry_run": dry_run},
        lambda _: say(told if plan.changes else unchanged),
    )
