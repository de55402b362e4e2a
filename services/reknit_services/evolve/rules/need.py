"""The Evaluate and Validate gates: whether an artifact is needed, and whether its name is free."""

import re
from collections.abc import Mapping, Sequence

from reknit.artifacts import kinds
from reknit.model.evolution import Request
from reknit_services.common.artifacts import catalog
from reknit_services.common.artifacts.catalog import CatalogEntry
from reknit_services.evolve.rules.lifecycle import GateVerdict

_COVERS = 0.7
_WORDS_WEIGHT = 0.5  # against a closeness in meaning of 1
_SAME = 0.65  # lower finds more rewordings, and takes more neighbouring needs for the same
_DOERS = ("agent", "skill", "workflow")  # one of these can stand in for another
_RESERVED = {f"{kind}-schema" for kind in kinds.KINDS}
_OUTSIDE = re.compile(
    r"\s*(?:(?:i|we) (?:need|want)(?: to)? |please )?(?:"
    r"integrate with|(?:buy|purchase|rent|hire|sign up for)\b"
    r"|(?:(?:build|create|set up|add|write|develop|deploy|host|provision) )?(?:an? |the )?(?:new )?"
    r"(?:(?!\w+s )[\w.-]+ )?"
    r"(?:external integration|integration|connector|mcp server|(?:web|mobile) app|microservice)"
    r"(?: (?:with|for|to|that)\b|\.?$))",
    re.I,
)
_OVERRULE = 'To go on regardless, start again with --overrule "REASON".'


def rivals_of(request: Request, entries: Sequence[CatalogEntry]) -> list[CatalogEntry]:
    return [it for it in entries if it.type == request.type or {it.type, request.type} <= set(_DOERS)]


def evaluate(
    request: Request, entries: Sequence[CatalogEntry], closeness: Mapping[str, float] | None = None
) -> GateVerdict:
    """Judge whether a need is met. `closeness` says by path how near each entry is to it in meaning."""
    if not catalog.key_terms(request.need):
        return GateVerdict(
            "abort", ["The need does not say what is missing"], "Start again, and say what it must do."
        )
    if _OUTSIDE.match(request.need):
        why = "It asks for an outside system, which no file under .claude/ can be"
        return _objection(request, why, "Use `reknit build` for that.")
    rivals, closeness = rivals_of(request, entries), closeness or {}
    scored = [
        (entry, covered, closeness.get(entry.path, 0) + _WORDS_WEIGHT * covered)
        for entry, covered, _ in catalog.nearest(request.need, rivals)
    ]
    scored.sort(key=lambda row: -row[2])
    for entry, covered, score in scored:
        if covered >= _COVERS or score >= _SAME:
            why = f"The {entry.type} {entry.name} already does this"
            return _objection(request, why, f"Use {entry.path}.")
    nearest = [
        f"The nearest is the {it.type} {it.name}, at {it.path}" for it, _, score in scored[:1] if score > 0
    ]
    return GateVerdict("pass", [f"Nothing here meets the need ({len(rivals):,} compared)", *nearest])


def validate(request: Request, entries: Sequence[CatalogEntry], *, occupied: bool) -> GateVerdict:
    taken = {entry.name.casefold() for entry in entries} | _RESERVED | ({request.name} if occupied else set())
    rename = f"Run `reknit evolve resume --name {kinds.free_name(request.type, request.name, taken)}`"
    if problem := kinds.name_problem(request.type, request.name):
        return GateVerdict("block", [f"Naming convention: {problem}"], f"{rename}.")
    if request.name in taken:
        holder = next((it.path for it in entries if it.name.casefold() == request.name), request.place.path)
        why = f"Naming conflict: '{request.name}' already exists, at {holder}"
        return GateVerdict("block", [why], f"{rename}, or use that one and abort.")
    peers = [entry for entry in entries if entry.type == request.type]
    for entry, covered, contained in catalog.nearest(f"{request.name} {request.need}", peers):
        if contained >= _COVERS and covered >= 0.3:
            why = f"Capability conflict: a router could not tell it from {entry.name}"
            return _objection(request, why, f"Extend {entry.path} instead.")
    return GateVerdict("pass", ["The name is well formed and free, and nothing overlaps"])


def _objection(request: Request, why: str, instead: str) -> GateVerdict:
    if request.overrule:
        return GateVerdict("pass", [why, f"Overruled by {request.by or 'the operator'}: {request.overrule}"])
    return GateVerdict("abort", [why], f"{instead} {_OVERRULE}")
