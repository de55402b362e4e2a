"""Which skills a tool call uses, and the call that each use makes. General tools use none."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from reknit.client import error_results, subprocesses
from reknit.diagnosis import Redactor, parse_error, secrets_in
from reknit.errors import Rejected
from reknit.model.calls import Call
from reknit.util import names
from reknit_services.hooks.projects import Project
from reknit_services.hooks.rules import script_runs, tool_results
from reknit_services.hooks.rules.payloads import SUBAGENT_TOOLS, Payload
from reknit_services.hooks.rules.tool_results import ToolResult

_OUR_TOOLS = "mcp__reknit__"
_GENERAL_AGENTS = ("general-purpose", "claude", "Explore", "Plan", "default", "explorer", "worker")
_NOT_THE_SKILL = ("node_modules", "venv", ".venv", "test", "tests", "__tests__")


@dataclass(frozen=True)
class SkillUse:
    skill: str
    arguments: dict[str, Any]
    path: Path | None = None  # of its source
    run: script_runs.ScriptRun | None = None
    is_general: bool = False  # counted, but never quarantined

    @property
    def is_replayable(self) -> bool:
        return self.run is None or self.run.is_literal


def find(payload: Payload, project: Project) -> list[SkillUse]:
    tool, found = payload.tool_name, []
    if tool == "Bash":
        found = _scripts(payload, project)
    elif tool.startswith("mcp__") and not tool.startswith(_OUR_TOOLS):
        found = [SkillUse(tool, payload.tool_input if isinstance(payload.tool_input, dict) else {})]
    elif tool in SUBAGENT_TOOLS:
        agent = payload.argument("subagent_type") or payload.argument("agent_type") or _GENERAL_AGENTS[0]
        arguments = {"description": payload.argument("description")}  # its prompt retells the conversation
        found = [SkillUse(f"agent:{agent}", arguments, is_general=agent in _GENERAL_AGENTS)]
    ignored = project.settings.hooks.ignore
    by_name = {use.skill: use for use in found if is_a_name(use.skill)}
    return [use for name, use in by_name.items() if not any(fnmatchcase(name, each) for each in ignored)]


def call(use: SkillUse, result: ToolResult, payload: Payload, redactor: Redactor) -> Call | None:
    """Build a skill's call from a tool's result, or None if that says nothing. The caller must redact it."""
    ok = None if result.is_cut_short else _succeeded(use, result)
    if ok is None:
        return None
    is_its_own_output = use.run.shows_failure if use.run else payload.tool_name.startswith("mcp__")
    if ok and not (is_its_own_output and error_results.failure_in(result.output.strip())):
        return Call(ok=True, caller=payload.caller or None)
    secrets = secrets_in(
        [payload.variables, payload.tool_input, script_runs.named_values(payload.argument("command"))]
    )
    output = redactor.text(result.output, secrets)
    if result.timed_out:
        failure = Call(ok=False, error_type="TimeoutExpired", error_message="The command timed out")
    elif ok:
        failure = error_results.failure_in(output.strip()) or Call(ok=False, error_type="ToolError")
        failure.environment = None
    elif use.run:
        failure = subprocesses.failure(result.exit_code or 1, "", output)
        failure.environment = None  # it would be the worker's
    else:
        kind, message, traceback = parse_error(output)
        failure = Call(ok=False, error_type=kind or "ToolError", error_message=message, traceback=traceback)
    failure.expected = use.is_general or tool_results.is_misuse(use.run.script if use.run else None, result)
    failure.input_args, failure.replayable = use.arguments, use.is_replayable
    failure.caller = payload.caller or None
    return failure


def _succeeded(use: SkillUse, result: ToolResult) -> bool | None:
    if use.run is None or use.path is None:
        return result.ok
    if result.timed_out:
        return False if use.run.shows_time else None
    if result.ok and use.run.shows_success:
        return True
    if result.ok is False and result.exit_code is not None and use.run.shows_failure:
        return None if tool_results.never_started(result.output) else False
    if tool_results.crashed_in("/".join(use.path.parts[-2:]) + "/" * (not use.path.suffix), result.output):
        return False
    return True if result.ok is None and use.run.shows_success else None


def _scripts(payload: Payload, project: Project) -> list[SkillUse]:
    variables = {"HOME": str(Path.home()), "CLAUDE_PROJECT_DIR": str(project.root)}
    found = []
    for run in script_runs.find(payload.argument("command"), payload.cwd or str(project.root), variables):
        with suppress(OSError, ValueError):  # no file has such a path
            script = Path(run.script)
            owner = _configured(script, project) or _conventional(script, project)
            if owner and not _is_a_test_or_tool(script, owner[1]):
                found.append(SkillUse(owner[0], {"command": shlex.join(run.words)}, owner[1], run))
    return found


def _configured(script: Path, project: Project) -> tuple[str, Path] | None:
    real = script.resolve()
    paths = {
        name: (project.root / own.paths[0]).resolve()
        for name, own in project.settings.skills.items()
        if own.paths
    }
    owners = [
        (name, path)
        for name, path in paths.items()
        if real.is_relative_to(path) or real == path.with_suffix("")
    ]
    return max(owners, key=lambda owner: len(owner[1].parts), default=None)


def _conventional(script: Path, project: Project) -> tuple[str, Path] | None:
    """Return the skill under `skills/` that holds a script. A whole project kept there is no skill."""
    for folder in script.parents:
        if folder.parent.name == "skills" and not {"$", "*"} & set(folder.name):
            is_a_project = project.root.is_relative_to(folder) or (folder / ".git").exists()
            return None if is_a_project and not (folder / "SKILL.md").exists() else (folder.name, folder)
    return None


def _is_a_test_or_tool(script: Path, folder: Path) -> bool:
    inside = script.relative_to(folder).parts if script.is_relative_to(folder) else ()
    is_a_test = script.stem.startswith("test_") or script.stem.endswith(("_test", ".test", ".spec"))
    return is_a_test or any(part in _NOT_THE_SKILL for part in inside)


def is_a_name(skill: str) -> bool:
    with suppress(Rejected):
        return bool(names.check(skill))
    return False
