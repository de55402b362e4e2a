"""A workspace's queue, and which suggestions may join it unasked."""

import re
from collections.abc import Mapping
from hashlib import sha256
from posixpath import normpath

from reknit.artifacts import kinds
from reknit.artifacts.kinds import Kind, Place
from reknit.errors import NotFound, Rejected
from reknit.lessons.terms import terms
from reknit.model import evolution
from reknit.model.change import Change
from reknit.model.events import Event
from reknit.model.evolution import EvolutionQueue, Prompted, Request, Suggestion
from reknit.model.incidents import IncidentRecurred
from reknit.model.nodes import GapFound
from reknit.model.reflection import PatternFound
from reknit.settings.evolve import EvolveSettings
from reknit.util.text import one_line
from reknit.util.times import HOUR

Trigger = GapFound | evolution.ArtifactRefused | PatternFound | IncidentRecurred

PREFIX = "evo-"
REVISE = "Prevent what has been going wrong"

_QUEUE = _SUGGESTIONS = 100
_SENSITIVE = re.compile(
    r"(?:^|/)\.env\b|credential|secret|password|\.claude/(?:hooks/safety/|lib/|claude\.md$)", re.I
)
_SOURCES: dict[type[Trigger], Prompted] = {
    GapFound: "gap",
    evolution.ArtifactRefused: "refusal",
    PatternFound: "pattern",
    IncidentRecurred: "incidents",
}
_TRIGGERS = {
    "gap": "No node offers the role",
    "refusal": "A hook refused to create it outside the workflow",
    "pattern": "Reflection found a reusable pattern",
    "incidents": "One error keeps needing a person",
    "evidence": "It keeps failing, or being corrected",
}
# Instructions can cure poor work, but not a bug, an outage, a key or a matter for a person.
_CURABLE = ("quality", "rejection", "limitation", "bad_parameters")


def enqueue(desk: EvolutionQueue | None, request: Request) -> Change[EvolutionQueue] | None:
    desk = desk or EvolutionQueue()
    if any(queued.id == request.id for queued in desk.queue):
        return None
    if len(desk.queue) >= _QUEUE:
        raise Rejected(f"{_QUEUE} evolutions are queued here; finish or abort some first")
    if request.suggestion:
        suggestion = next((it for it in desk.suggestions if it.id == request.suggestion), None)
        if suggestion is None:
            raise NotFound(f"this workspace has no suggestion {request.suggestion!r}")
        suggestion.evolution, suggestion.heldBecause = request.id, ""
        request.cause, request.trigger = suggestion.cause, _TRIGGERS[suggestion.source]
    desk.queue.append(request)
    return Change(desk)


def dequeue(desk: EvolutionQueue, ended: set[str]) -> Change[EvolutionQueue]:
    desk.queue = [request for request in desk.queue if request.id not in ended]
    return Change(desk)


def could_cure(event: Trigger) -> bool:
    return not isinstance(event, IncidentRecurred) or event.kind in _CURABLE


def revision_of(place: Place, version: str, event: Event) -> Suggestion:
    return Suggestion(
        id="sug-" + sha256(f"{place.path} {version}".encode(errors="replace")).hexdigest()[:8],
        source="evidence",
        type=place.type,
        name=place.name,
        need=REVISE,
        revise=True,
        path=kinds.sanitised(place.path),
        ts=event.ts,
        cause=event.id,
    )


def suggestion_from(event: Trigger) -> Suggestion:
    kind: Kind = "skill"
    path, category = "", "domain"
    depth = int(any(ref.startswith(PREFIX) for ref in event.refs))  # it arose from an evolution's own work
    match event:
        case GapFound():
            kind, wish, need = "agent", event.role, f"Handle {event.role} work, such as: {event.task}"
        case PatternFound():
            wish, need = _gist(event.pattern), event.pattern
        case IncidentRecurred():
            wish, need = f"{event.role} guide", f"Do {event.role} work well, such as: {event.task}"
        case evolution.ArtifactRefused():
            kind, wish, path = event.artifact.type, event.artifact.name, kinds.sanitised(event.artifact.path)
            need, depth = kinds.sanitised(wish).replace("-", " "), max(depth, event.spawnDepth)
            if place := kinds.identify(path):
                category = kinds.free_name("skill", place.category.partition("/")[0])
    name = kinds.free_name(kind, wish)
    return Suggestion(
        id="sug-" + sha256(f"{kind} {wish}".encode(errors="replace")).hexdigest()[:8],
        source=_SOURCES[type(event)],
        type=kind,
        name=name,
        need=one_line(need, 500) or name,
        category=category,
        path=path,
        spawnDepth=depth,
        ts=event.ts,
        cause=event.id,
    )


def rate_limit(settings: EvolveSettings, environment: Mapping[str, str]) -> int | str:
    """Return how many may start unasked in an hour, or why none may. An unreadable switch means none."""
    switch = environment.get("EVOLVE_AUTO_START") or str(settings.auto_start)
    if switch.strip().lower() not in ("true", "1"):
        return "auto-start is off"
    limit = (environment.get("EVOLVE_RATE_LIMIT") or str(settings.rate_limit)).strip()
    return int(limit) if limit.isdecimal() else f"EVOLVE_RATE_LIMIT is {one_line(limit, 20)!r}, not a number"


def suggest(
    desk: EvolutionQueue | None, new: Suggestion, limit: int | str, workspace: str, id: str, now: float
) -> Change[EvolutionQueue]:
    """Note a suggestion, and queue it as `id` unless something holds it back."""
    desk = desk or EvolutionQueue()
    desk.autoStarts = [at for at in desk.autoStarts if at > now - HOUR]
    known = next((old for old in desk.suggestions if old.id == new.id), None)
    if known:
        known.count += 1
        if known.evolution:
            return Change(desk)
        new.count = known.count
    desk.suggestions = [*(old for old in desk.suggestions if old is not known), new][-_SUGGESTIONS:]
    new.heldBecause = _objection(desk, new, limit, now)
    if not new.heldBecause:
        desk.autoStarts.append(now)
        request = Request(
            id=id,
            type=new.type,
            name=new.name,
            need=new.need,
            category=new.category,
            revise=new.revise,
            suggestion=new.id,
            created=now,
            trigger=_TRIGGERS[new.source],
            spawnDepth=1,
        )
        enqueue(desk, request)
    elif known and known.heldBecause == new.heldBecause:
        return Change(desk)
    fate = f"not started, as {new.heldBecause}" if new.heldBecause else "started"
    subject = "A revision of the" if new.revise else "The"
    event = evolution.EvolutionSuggested(
        name=new.name,
        summary=f"{subject} {new.type} {new.name} is suggested, and {fate}",
        cause=new.cause,
        refs=[new.id],
        workspace=workspace,
        suggestion=new,
    )
    return Change(desk, event)


def _objection(desk: EvolutionQueue, new: Suggestion, limit: int | str, now: float) -> str:
    if isinstance(limit, str):
        return limit
    target = kinds.Place(new.type, new.name, new.category).path
    objections = {
        "its target is sensitive": _SENSITIVE.search(target) or _SENSITIVE.search(normpath(new.path)),
        "it arose inside another evolution": new.spawnDepth > 0,
        "it is more than an hour old": 0 < new.ts < now - HOUR,
        "one of that name is queued": any(request.name == new.name for request in desk.queue),
        f"{limit} have started within an hour": len(desk.autoStarts) >= limit,
        "the queue is full": len(desk.queue) >= _QUEUE,
    }
    return next((why for why, holds in objections.items() if holds), "")


def _gist(text: str) -> str:
    return " ".join([word for word in re.findall(r"\w+", text) if terms(word)][:4])
