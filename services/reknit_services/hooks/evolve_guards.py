"""Applying the EVOLVE guards to a hook's payload, if `--evolve` or `[evolve] enforce` turns them on."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reknit.artifacts import enforcement, file_writes, kinds
from reknit.artifacts.enforcement import Current, Situation
from reknit.errors import Rejected
from reknit.model.change import Effect
from reknit.model.evolution import ArtifactRefused
from reknit.model.scrub import redacted
from reknit.util import codec, paths
from reknit_services.common.artifacts import catalog
from reknit_services.hooks.projects import Project
from reknit_services.hooks.rules.payloads import Payload


class GuardRefusal(NamedTuple):
    reason: str
    effects: list[Effect]


def before(payload: Payload, project: Project, *, bus_is_up: bool) -> GuardRefusal | None:
    if not _are_on(payload, project):
        return None
    if bus_is_up and (refusal := enforcement.approval_guard(payload.argument("command"))):
        return GuardRefusal(refusal.reason, [])
    for root, write in _writes(payload, project):
        names = {entry.name.casefold() for entry in catalog.scan(root)} if not write.exists else ()
        if refusal := enforcement.decide(
            write, Situation(bus_is_up, payload.fail_open, _current(root), names)
        ):
            trigger = refusal.trigger and redacted(project.redactor, refusal.trigger)
            return GuardRefusal(
                refusal.reason, [ArtifactRefused.of(trigger, paths.workspace_id(root))] if trigger else []
            )
    return None


def audit(payload: Payload, project: Project) -> list[str]:
    """Return what to log about the artifacts that a tool wrote."""
    written = _writes(payload, project) if _are_on(payload, project) else []
    return [
        line for root, write in written if (line := enforcement.audit(write, catalog.registry_text(root)))
    ]


def hint(payload: Payload, project: Project) -> str | None:
    """Return how to get a capability that a prompt asks for, or that a tool found missing."""
    text = payload.prompt or payload.error
    return enforcement.trigger_detector(text[:8000]) if _are_on(payload, project) else None


def _are_on(payload: Payload, project: Project) -> bool:
    return payload.evolve or project.settings.evolve.enforce


def _writes(payload: Payload, project: Project) -> list[tuple[Path, file_writes.Write]]:
    """Return a tool's guarded writes. `--evolve` also guards a repository that has no reknit.toml."""
    arguments = payload.tool_input if isinstance(payload.tool_input, dict) else {}
    cwd, roots = Path(payload.cwd or project.root), [project.root]
    if payload.evolve:
        roots.append(next((it for it in (cwd, *cwd.parents) if (it / ".git").exists()), cwd))
    return [
        (root, write)
        for root in dict.fromkeys(roots)
        for write in file_writes.of_tool(payload.tool_name, arguments, str(cwd), str(root))
    ]


def _current(root: Path) -> Current | None:
    with suppress(OSError, Rejected, LookupError, TypeError, AttributeError):
        return Current.of(codec.loads((root / kinds.STATE_FILE).read_bytes()))
    return None
