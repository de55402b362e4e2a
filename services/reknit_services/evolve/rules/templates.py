"""What each type of artifact starts as. Verify refuses a draft until every marked line is replaced."""

import json

from reknit.artifacts import kinds
from reknit.artifacts.kinds import Kind
from reknit.model.evolution import Request

DIALECT = "https://json-schema.org/draft/2020-12/schema"
TASK_TOOLS = ("TaskUpdate", "TaskList", "TaskCreate", "TaskGet")
PROTOCOLS = {
    "Task Progress Protocol": """\
Look for your task with TaskList and read it with TaskGet. Record work that you discover with TaskCreate.

Iron Laws:

1. Mark the task `in_progress` with TaskUpdate before you begin.
2. Mark it `completed` only when the work is done and checked, and say what changed.
3. If you cannot go on, say why in the task.""",
    "Memory Protocol": f"""\
Read `{kinds.LEARNINGS}` before you begin. Afterwards, add what you learned to it,
and what you decided, with the reason, to `{kinds.DECISIONS}`.""",
}

_DESCRIPTION = "TODO: what it does, and when to use it"
_COMMON = {
    "When to Use": "TODO: the situations that call for it",
    "Why": "TODO: what goes wrong without it",
}
_EXAMPLE = "TODO: a complete example in a fenced block; put `run` after its language to have it run"
_SECTIONS = {
    "agent": {"Approach": "TODO: its role, its steps, and what it hands back", "Examples": _EXAMPLE},
    "skill": {"Instructions": "TODO: the steps", "Examples": _EXAMPLE},
    "workflow": {
        "Steps": "TODO: who does what, in which order, and what ends each step",
        "Examples": _EXAMPLE,
    },
    "template": {"Template": "TODO: the text to copy, with {{slots}} to fill in"},
}
_HOOK = """\
#!/usr/bin/env node
/**
 * @name {name}
 * @description {description}
 * @why TODO: what goes wrong without it
 * @event PreToolUse
 * @matcher Bash
 */
'use strict';

const payload = JSON.parse(require('node:fs').readFileSync(0, 'utf8'));

// TODO: decide. To pass, print nothing; to refuse, write the reason to stderr and exit with 2.
"""


def protocols(kind: Kind) -> dict[str, str]:
    """Return the sections that the house rules ask for. A subagent is not given the task tools."""
    return {title: text for title, text in PROTOCOLS.items() if task_tools(kind) or "Task" not in title}


def task_tools(kind: Kind) -> tuple[str, ...]:
    return () if kind == "agent" else TASK_TOOLS


def template(request: Request, *, house_rules: bool) -> str:
    if request.type == "hook":
        return _HOOK.format(name=request.name, description=_DESCRIPTION)
    if request.type == "schema":
        why = "TODO: what goes wrong without it"
        head = {"$schema": DIALECT, "title": request.name, "description": _DESCRIPTION, "$comment": why}
        return json.dumps(head | {"type": "object", "properties": {}, "examples": []}, indent=2) + "\n"
    tools = ["Read", "Grep", "Glob", *(task_tools(request.type) if house_rules else ())]
    listed = f"allowed-tools: {' '.join(tools)}" if request.type == "skill" else f"tools: {', '.join(tools)}"
    sections = _COMMON | _SECTIONS[request.type] | (protocols(request.type) if house_rules else {})
    front = f'---\nname: {request.name}\ndescription: "{_DESCRIPTION}"\n{listed}\n---\n\n# {request.name}\n'
    return front + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())
