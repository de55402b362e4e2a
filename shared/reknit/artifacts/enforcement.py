"""The decisions of the six hooks that keep new artifacts inside the workflow. No I/O.

Before a tool runs, give each of `file_writes.of_tool(...)` to `decide`, and a shell line to `approval_guard`.
Announce a refusal that has a `trigger` with `model.evolution.ArtifactRefused.of`.
`trigger_detector` reads a prompt or a tool's output, and `audit` a write that has happened.
"""

import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from reknit.artifacts import kinds, placeholders
from reknit.artifacts.file_writes import Write
from reknit.artifacts.kinds import Kind, Place

_WANTED = re.compile(
    r"\b(?:create|need|add|write|build|make)\s+(?:me\s+)?(?:an?\s+new|an?|new)\s+(?:[\w-]+\s+){0,2}?"
    r"(agent|skill|workflow|hook|schema|template)\b(?!-)|\bno matching (agent|skill)\b",
    re.I,
)
_UNKNOWN = re.compile(r"Agent type '([^'\n]{1,64})' not found|Unknown skill: ([\w:-]{1,64})")
_FOR_A_PERSON = re.compile(r"\breknit\b[^;&|\n]*\bevolve\s+(?:approve\b|[^;&|\n]*--overrule\b)")


class Current(NamedTuple):
    """The workspace's evolution, as far as a hook needs it."""

    id: str
    type: Kind
    name: str
    phase: str
    spawn_depth: int = 0

    @classmethod
    def of(cls, state_file: Mapping[str, Any]) -> "Current | None":
        """Read the evolution in progress from the JSON of `kinds.STATE_FILE`."""
        now = state_file.get("currentEvolution")
        return cls(now["id"], now["type"], now["name"], now["phase"], now["spawnDepth"]) if now else None


class Situation(NamedTuple):
    bus_is_up: bool = True
    fail_open: bool = False  # HOOK_FAIL_OPEN
    current: Current | None = None
    names: Collection[str] = ()  # of the artifacts that exist


class Refusal(NamedTuple):
    hook: str
    reason: str
    trigger: dict[str, Any] | None = None  # if an evolution would be the way to get what was wanted


def fails_open(environment: Mapping[str, str]) -> bool:
    return environment.get("HOOK_FAIL_OPEN", "").lower() in ("1", "true", "yes")


def decide(write: Write, situation: Situation) -> Refusal | None:
    """Return the refusal of a write, or None to let it go ahead."""
    if not situation.bus_is_up:
        refusal = research_enforcement(write, situation._replace(current=None))
        if situation.fail_open or not (refusal and refusal.trigger):
            return None
        return refusal._replace(reason=f"{refusal.reason}\nreknit is not running: first run `reknit up`.")
    rules = (state_guard, conflict_detector, research_enforcement, quality_gate)
    return next(filter(None, (rule(write, situation) for rule in rules)), None)


def state_guard(write: Write, _: Situation) -> Refusal | None:
    if write.path != kinds.STATE_FILE:
        return None
    reason = "BLOCKED: Only reknit changes the evolution state. To start an evolution, run:\n"
    return Refusal("state-guard", reason + 'reknit evolve start --type TYPE --name NAME --need "..."')


def conflict_detector(write: Write, situation: Situation) -> Refusal | None:
    if not (place := _created(write)) or place.name.casefold() not in situation.names:
        return None
    other = place._replace(name=kinds.free_name(place.type, place.name, situation.names))
    reason = f"BLOCKED: An artifact named {kinds.sanitised(place.name)} exists. Edit that one, or run:\n"
    return Refusal("conflict-detector", reason + start_command(other), _trigger(other, write, situation))


def research_enforcement(write: Write, situation: Situation) -> Refusal | None:
    """Refuse a new artifact, and a draft before its research. A file in its final place would be live."""
    current, hook = situation.current, "research-enforcement"
    if current and _is_draft(write, current) and current.phase in ("evaluating", "validating", "obtaining"):
        return Refusal(hook, "BLOCKED: The research comes before the draft. See `reknit evolve status`.")
    if not (place := _created(write)):
        return None
    if current and (current.type, current.name) == place[:2]:
        reason = f"BLOCKED: reknit puts this file in place once {current.id} has passed every gate. "
        return Refusal(hook, reason + "`reknit evolve status` says what to hand in next.")
    place = place._replace(name=kinds.free_name(place.type, place.name))
    reason = f"BLOCKED: A new {place.type} needs research and review before it is created. Run:\n"
    return Refusal(hook, reason + start_command(place), _trigger(place, write, situation))


def quality_gate(write: Write, situation: Situation) -> Refusal | None:
    current = situation.current
    if current and write.content is not None and _is_draft(write, current):
        left = placeholders.unfinished(write.content, current.type)
        return Refusal("quality-gate", f"BLOCKED: In this draft, {left[0]}") if left else None
    return None


def approval_guard(command: str) -> Refusal | None:
    if not _FOR_A_PERSON.search(command):
        return None
    return Refusal("state-guard", "BLOCKED: Approving a hook or overruling a gate is for a person. Ask one.")


def trigger_detector(text: str) -> str | None:
    """Return what to tell an agent when a prompt or a tool's output shows that a capability is missing."""
    if unknown := _UNKNOWN.search(text):
        place = Place("agent", unknown[1]) if unknown[1] else Place("skill", unknown[2])
        place = place._replace(name=kinds.free_name(place.type, place.name))
    elif wanted := _WANTED.search(text):
        place = Place(next(kind for kind in kinds.KINDS if kind == (wanted[1] or wanted[2]).lower()), "NAME")
    else:
        return None
    return f"In this workspace, a new {place.type} under .claude/ is made with: {start_command(place)}"


def audit(write: Write, registers: str) -> str | None:
    """Return what to log after a write to an artifact, given the text of the routing file and the catalog."""
    if not (place := kinds.identify(write.path)):
        return None
    known = re.search(rf"(?<![\w-]){re.escape(place.name)}(?![\w-])", registers)
    warning = "" if known else ", and is not registered"
    return f"The {place.type} {kinds.sanitised(place.name)} was written{warning}"


def start_command(place: Place) -> str:
    category = kinds.free_name("skill", place.category.partition("/")[0])
    flag = f" --category {category}" * (category != "domain")
    return f'reknit evolve start --type {place.type} --name {shlex.quote(place.name)}{flag} --need "..."'


def _created(write: Write) -> Place | None:
    return None if write.exists else kinds.identify(write.path)


def _is_draft(write: Write, current: Current) -> bool:
    return write.path == f"{kinds.DRAFTS}/{current.id}/{Place(current.type, current.name).file_name}"


def _trigger(place: Place, write: Write, situation: Situation) -> dict[str, Any]:
    return {
        "blocked": True,
        "artifact": {"type": place.type, "name": place.name, "path": kinds.sanitised(write.path)},
        "spawnInstructions": start_command(place),
        "spawnDepth": situation.current.spawn_depth if situation.current else 0,
    }
