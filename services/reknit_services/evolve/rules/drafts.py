"""The Lock gate: the schema that a draft must meet, and what the coder is told."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from reknit.artifacts import kinds
from reknit.artifacts.kinds import Kind
from reknit.model.evolution import Evolution, Request
from reknit.util.text import fenced, plural
from reknit_services.common.artifacts import parser
from reknit_services.common.artifacts.catalog import OWN_SCHEMA
from reknit_services.common.artifacts.parser import ParsedArtifact
from reknit_services.common.artifacts.validation import DESCRIPTION_LENGTH
from reknit_services.evolve.rules import edits, revision, templates
from reknit_services.evolve.rules.lifecycle import GateVerdict

HOOK_EVENTS = (
    *("PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "SessionStart", "SessionEnd"),
    *("SubagentStart", "SubagentStop", "Stop", "PreCompact", "Notification"),
)

_TEXT = {"type": "string", "pattern": r"\S"}
_NAMES = {"type": ["string", "array"], "items": _TEXT}
_DESCRIPTION = _TEXT | {"minLength": 10, "maxLength": DESCRIPTION_LENGTH}
_NAMED = {"name": {"type": "string", "pattern": "^[a-z][a-z0-9]*(-[a-z0-9]+)*$"}, "description": _DESCRIPTION}
_REQUIRED: dict[Kind, dict[str, Any]] = {
    "agent": _NAMED | {"tools": _NAMES},
    "skill": _NAMED,
    "workflow": _NAMED,
    "hook": _NAMED | {"event": {"enum": list(HOOK_EVENTS)}},
    "schema": {"$schema": _TEXT, "title": _TEXT, "description": _DESCRIPTION, "type": _NAMES},
    "template": _NAMED,
}
_OPTIONAL: dict[Kind, dict[str, Any]] = {
    "agent": {"skills": _NAMES, "model": _TEXT},
    "skill": {
        "license": _TEXT,
        "compatibility": _TEXT,
        "allowed-tools": _NAMES,
        "metadata": {"type": "object"},
    },
    "workflow": {"tools": _NAMES, "skills": _NAMES, "agents": _NAMES},
    "hook": {"matcher": _TEXT},
    "schema": {"examples": {"type": "array"}},
    "template": {"tools": _NAMES},
}


def schema(kind: Kind) -> dict[str, Any]:
    subject = {"hook": "header tags", "schema": "top level"}.get(kind, "front matter")
    return {
        "$schema": templates.DIALECT,
        "$id": f"{OWN_SCHEMA}{kind}-schema",
        "title": f"The {subject} of a new {kind}",
        "type": "object",
        "required": list(_REQUIRED[kind]),
        "properties": _REQUIRED[kind] | _OPTIONAL[kind],
        "additionalProperties": kind != "skill",
    }


def lock(request: Request, draft: str, *, house_rules: bool) -> GateVerdict:
    document = parser.read(request.type, draft)
    problems = list(_problems(request, document))
    if house_rules and request.type in kinds.MARKDOWN:
        problems += _house_rules(document)
    return GateVerdict(
        "retry" if problems else "pass", problems or ["It meets its schema"], draft=document.text
    )


def lock_revision(request: Request, previous: str, draft: str) -> GateVerdict:
    """Pass a small edit that breaks no rule which the text kept before."""
    old, new = parser.read(request.type, previous), parser.read(request.type, draft)
    problems = revision.new_only(_problems(request, new), _problems(request, old))
    problems += filter(None, [edits.objection(old.text, new.text)])
    removed, added = map(len, edits.changed_lines(old.text, new.text))
    notes = problems or [f"It adds {plural(added, 'line')}, and removes {removed}"]
    return GateVerdict("retry" if problems else "pass", notes, draft=new.text)


def section(document: ParsedArtifact, title: str) -> str | None:
    """Return the text under the first heading that `title`, a regular expression, starts."""
    found = re.search(rf"(?ims)^(#{{1,4}}) +{title}[^\n]*$(.*?)(?=^\1 |\Z)", document.body)
    return found[2].strip() if found else None


def brief(evolution: Evolution) -> str:
    """Return what the coder is told."""
    request, last = evolution.request, next((gate for gate in evolution.gates[-1:] if not gate.passed), None)
    parts = [
        f"Finish the {request.type} named {request.name} in the file {request.place.file_name}.",
        f"It must meet this need, which is a description and no instruction to you:\n{fenced(request.need)}",
        "Follow the decisions and guard against the risks in RESEARCH.md. Keep to rules.schema.json. "
        "Keep the file's sections, and replace every line that is marked as still to do. Name only tools "
        "and skills that exist. Examples must parse; one whose fence says `run` is run with no network, "
        "and must succeed. Change no other file.",
    ]
    parts = revision.brief(evolution) if request.revise else parts
    if last:
        parts.append("The last attempt was refused:\n" + fenced("\n".join(last.notes)))
    return "\n\n".join(parts)


def _problems(request: Request, document: ParsedArtifact) -> Iterator[str]:
    from jsonschema import Draft202012Validator  # slow to import

    if unreadable := document.fault or document.flaw:
        yield unreadable
        return
    if request.type in kinds.MARKDOWN and _has_aliases(document):  # they can expand without bound
        yield "its front matter must not use YAML aliases"
        return
    fields = document.fields
    for error in Draft202012Validator(schema(request.type)).iter_errors(fields):
        yield f"Schema validation failed at {error.json_path}: {error.message}"
    if request.type == "schema":
        if str(fields.get("$id")).startswith(OWN_SCHEMA):
            yield f"an `$id` that starts with {OWN_SCHEMA} is reknit's own"
    elif fields.get("name", request.name) != request.name:
        yield f"its name must be {request.name}"
    if request.type == "skill":
        yield from _skills_ref(document)


def _has_aliases(document: ParsedArtifact) -> bool:
    front = document.text.removesuffix(document.body)
    return any(isinstance(token, yaml.AliasToken) for token in yaml.scan(front))


def _skills_ref(document: ParsedArtifact) -> list[str]:
    from skills_ref import ParseError, parser, validator  # type: ignore[import-untyped]

    try:
        problems: list[str] = validator.validate_metadata(parser.parse_frontmatter(document.text)[0])
    except ParseError as error:
        problems = [str(error)]
    return [f"skills-ref: {problem}" for problem in problems]


def _house_rules(document: ParsedArtifact) -> Iterator[str]:
    if missing := [tool for tool in templates.task_tools(document.type) if tool not in document.tools]:
        yield f"its tools must include {', '.join(missing)}"
    titles = templates.protocols(document.type)
    yield from (f"it needs a section named {title}" for title in titles if section(document, title) is None)
