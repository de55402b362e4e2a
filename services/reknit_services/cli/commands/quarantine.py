"""`reknit quarantine`: quarantine a skill by hand."""

import shlex

from reknit.model.circuits import QUARANTINE, QuarantineRequest
from reknit_services.cli.display import say
from reknit_services.cli.options import EVERYWHERE, Scoped


async def command(
    skill: str, /, *, reason: str = "", node: str | None = None, options: Scoped = EVERYWHERE
) -> None:
    """Quarantine a skill by hand, until `reknit reset` ends it.

    Args:
        reason: What its callers are told.
        node: Quarantine it on this node alone.
    """
    where = f"on {node}" if node else "on every node"
    labels = {"--project": options.project, "--env": options.env}
    undo = shlex.join(["reknit", "reset", skill, *(f"{flag}={it}" for flag, it in labels.items() if it)])
    options.show(
        await options.ask(QUARANTINE, QuarantineRequest(reason=reason, node=node, **options.which(skill))),
        lambda _: say(f"{skill} is quarantined {where}, until `{undo}`."),
    )
