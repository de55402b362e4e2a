"""Checking an artifact that exists. Only what would not load, or is unfinished, is an error."""

import re
from collections.abc import Collection, Iterator

import msgspec

from reknit.artifacts import kinds, placeholders
from reknit_services.common.artifacts.parser import ParsedArtifact

_TOOLS = """Agent AskUserQuestion Bash BashOutput CronCreate CronDelete CronList Edit EnterPlanMode
EnterWorktree ExitPlanMode ExitWorktree Glob Grep KillShell ListMcpResourcesTool LS LSP Monitor MultiEdit
NotebookEdit NotebookRead PowerShell Read ReadMcpResourceTool SendMessage Skill SlashCommand Task TaskCreate
TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoWrite ToolSearch WebFetch WebSearch Write
ListAgents ReportFindings ScheduleWakeup Workflow"""
TOOLS = frozenset(_TOOLS.split())
DESCRIPTION_LENGTH = 1024


class Checked(msgspec.Struct):
    ok: bool
    errors: list[str]
    warnings: list[str]


def check(document: ParsedArtifact, name: str, tools: Collection[str] = ()) -> Checked:
    """Validate an artifact. `name` comes from its path, and `tools` are those beyond Claude Code's."""
    errors = [*_faults(document), *placeholders.unfinished(document.text, document.type, strict=False)]
    warnings = [*_style(document, name), *unknown_tools(document, tools)]
    return Checked(not errors, errors, warnings)


def unknown_tools(document: ParsedArtifact, others: Collection[str]) -> list[str]:
    named = (tool.partition("(")[0] for tool in document.tools)
    known = {*TOOLS, *others, "*"}
    return [f"there is no tool named {it}" for it in named if it not in known and not it.startswith("mcp__")]


def _faults(document: ParsedArtifact) -> Iterator[str]:
    if document.fault:
        yield document.fault
    elif not document.text.strip():
        yield "it is empty"
    elif document.type == "schema":
        yield from _schema_faults(document)
    elif document.type == "agent":
        yield from (f"an agent needs `{key}` in its front matter" for key in _missing(document))
        if [word.lower() for word in document.tools] == ["all", "tools"]:
            yield "`tools: All tools` cannot be spawned; leave `tools` out to allow them all"
    elif document.type == "skill" and "description" in _missing(document):
        yield "a skill needs `description` in its front matter"


def _schema_faults(document: ParsedArtifact) -> Iterator[str]:
    from jsonschema import Draft202012Validator, SchemaError, validators  # slow to import

    if not isinstance(document.fields.get("$schema", ""), str):
        yield "`$schema` is not text"
        return
    try:
        validators.validator_for(document.fields, Draft202012Validator).check_schema(document.fields)
    except SchemaError as error:
        yield f"it is not a valid JSON Schema: at {error.json_path}, {error.message[:200]}"
    except (ValueError, OverflowError, RecursionError) as error:
        yield f"it is not a valid JSON Schema: {error}"


def _style(document: ParsedArtifact, name: str) -> Iterator[str]:
    if document.flaw:
        yield document.flaw
    if problem := kinds.name_problem(document.type, name):
        yield problem
    if document.type == "skill" and "name" in _missing(document):
        yield "it has no `name`, so its folder's is used"
    elif document.type != "schema" and isinstance(own := document.fields.get("name"), str) and own != name:
        yield f"it calls itself {own}, but its path says {name}"
    if len(document.description) > DESCRIPTION_LENGTH:
        yield f"its description is longer than {DESCRIPTION_LENGTH:,} characters"
    if document.type in ("agent", "skill") and not re.search(r"(?i)\bwhen(?:ever)?\b", document.text):
        yield "it does not say when to use it"


def _missing(document: ParsedArtifact) -> list[str]:
    values = {key: document.fields.get(key) for key in ("name", "description")}
    return [key for key, value in values.items() if not value or (isinstance(value, str) and value.isspace())]
