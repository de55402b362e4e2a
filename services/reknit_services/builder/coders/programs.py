"""Coders that are programs: the presets, and any command."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reknit.errors import UNPARSABLE, SettingsError
from reknit.settings.builder import NO_CODER, CoderSettings
from reknit.util.text import one_line
from reknit_services.builder.coders import claude_folder
from reknit_services.builder.coders.assignment import MAX_TURNS, Assignment, CoderResult, Unmeasured, priced
from reknit_services.common import sandbox
from reknit_services.common.sandbox import Outcome
from reknit_services.common.staging.stage import Stage

_AIDER_TOKENS = re.compile(r"^Tokens: ([\d.]+k?) sent,.*?([\d.]+k?) received", re.MULTILINE)
_AIDER_CHOICE = re.compile(r"AIDER_\w+|\w+_API_(?:KEY|BASE)|VERTEXAI_PROJECT")
_AIDER_FILES = (".aider.conf.yml", ".env", ".aider/oauth-keys.env")
_AGENTS_FOLDER = re.compile(r"(?<![\w/~])\.agents/")


@dataclass(frozen=True)
class Program:
    command: list[str]
    read: Callable[[Outcome], CoderResult]
    env: dict[str, str] = field(default_factory=dict)


async def run(settings: CoderSettings, work: Assignment) -> CoderResult:
    stage, is_claude = work.stage, settings.use == "claude"
    if is_claude:
        work = replace(work, prompt=claude_folder.reworded(work.prompt))
    in_agents = settings.use == "codex" and bool(_AGENTS_FOLDER.search(work.prompt))
    if in_agents:
        work = replace(work, prompt=_AGENTS_FOLDER.sub("dot-agents/", work.prompt))
    before = await stage.tree() if is_claude else None
    with TemporaryDirectory(prefix="reknit-coder-") as notes:
        program = _PRESETS.get(settings.use or "", _command)(settings, work, Path(notes))
        name = program.command[0]
        if "/" not in name and not shutil.which(name, path=sandbox.search_path()):
            raise SettingsError(f"the coder {name!r} is not installed, or not on the builder's PATH")
        with (
            claude_folder.renamed(stage, work.workspace) if is_claude else nullcontext(),
            _agents_renamed(stage) if in_agents else nullcontext(),
        ):
            await stage.make_repository()
            outcome = await sandbox.run_trusted(
                [*program.command, *settings.args],
                stage.root,
                seconds=work.seconds,
                stdin=work.prompt.encode(errors="replace"),
                cwd=stage.workspace,
                env=program.env,
                read_only=stage.read_only,
                hidden=stage.hidden,
                readable=stage.borrowed,
            )
        if outcome.code is None:
            return CoderResult(failure=outcome.stopped, cut_off=not settings.is_free)
        report = program.read(outcome)
    if report.refused and not report.failure:
        told = f"was not allowed to write {one_line(', '.join(report.refused), 400)}"
        is_all = await stage.tree() == before
        report = replace(report, said=f"{report.said}\nIt {told}.", failure=told if is_all else None)
    if outcome.code and not report.failure:
        return replace(
            report, failure=f"exited with code {outcome.code}: {one_line(outcome.output[-600:], 600)}"
        )
    return report


@contextmanager
def _agents_renamed(stage: Stage) -> Iterator[None]:
    """Show Codex `.agents/`, which its sandbox keeps read-only, as `dot-agents/`."""
    real, neutral = stage.workspace / ".agents", stage.workspace / "dot-agents"
    if os.path.lexists(real):
        real.rename(neutral)
    yield
    if os.path.lexists(neutral):
        shutil.rmtree(real, ignore_errors=True)
        neutral.rename(real)


def _command(settings: CoderSettings, work: Assignment, _notes: Path) -> Program:
    if not settings.command:
        raise SettingsError(NO_CODER)

    def located(word: str) -> str:
        """Return a word of the command, with an uncommitted script's path in the workspace."""
        original = work.stage.repository.workspace / word
        is_missing = os.path.isfile(original) and not (work.stage.workspace / word).exists()  # noqa: PTH113
        return str(original) if is_missing else word

    def read(outcome: Outcome) -> CoderResult:
        return CoderResult(outcome.stdout, _last_number(r"^COST: \$?", outcome.stdout))

    return Program(list(map(located, settings.command)), read, {"CODER_BUDGET_USD": f"{work.budget:.4f}"})


def _claude(_settings: CoderSettings, work: Assignment, _notes: Path) -> Program:
    def read(outcome: Outcome) -> CoderResult:
        result = next((each for each in _objects(outcome.stdout) if each.get("type") == "result"), {})
        said = str(result.get("result") or result.get("subtype") or "")
        failure = f"failed: {one_line(said, 600)}" if result.get("is_error") else None  # a 401 is a "success"
        denied = (
            it for it in result.get("permission_denials") or () if it.get("tool_name") in ("Edit", "Write")
        )
        paths = (str(it.get("tool_input", {}).get("file_path")) for it in denied)
        refused = list(dict.fromkeys(it.removeprefix(f"{work.stage.workspace}/") for it in paths))
        return CoderResult(said, float(result.get("total_cost_usd") or 0), failure, refused=refused)

    command = [
        *("claude", "-p", "--output-format", "json", "--permission-mode", "acceptEdits"),
        *("--tools", "Read,Edit,Write,Glob,Grep", "--strict-mcp-config", "--no-session-persistence"),
        *("--max-turns", str(MAX_TURNS), "--max-budget-usd", f"{max(work.budget, 0.0001):.4f}"),
        *("--settings", '{"disableAllHooks":true}'),
    ]
    return Program(command, read)


def _codex(settings: CoderSettings, _work: Assignment, notes: Path) -> Program:
    if settings.input_price is None or settings.output_price is None:
        raise Unmeasured("Codex reports tokens, not money")
    answer = notes / "answer"

    def read(outcome: Outcome) -> CoderResult:
        events = _objects(outcome.stdout)
        used = [event.get("usage", {}) for event in events if event.get("type") == "turn.completed"]
        counts = "input_tokens", "output_tokens", "cached_input_tokens"
        cost = sum(priced(settings, "Codex", *(it.get(name, 0) for name in counts)) for it in used)
        errors = [event.get("error") for event in events if event.get("type") == "turn.failed"]
        failure = f"failed: {one_line(str(errors[-1]), 600)}" if errors else None
        has_worked = any(event.get("item", {}).get("type", "error") != "error" for event in events)
        is_untold = has_worked and not used and not settings.is_free  # a failed turn reports no tokens
        said = answer.read_text(errors="replace") if answer.exists() else ""
        return CoderResult(said, cost, failure, cut_off=is_untold)

    command = ["codex", "exec", "--json", "-s", "workspace-write", "-c", "features.hooks=false"]
    return Program([*command, "--ephemeral", "-o", str(answer)], read)


def _aider(settings: CoderSettings, work: Assignment, notes: Path) -> Program:
    files = (folder / name for folder in (Path.home(), work.stage.root) for name in _AIDER_FILES)
    has_key = any(value and _AIDER_CHOICE.fullmatch(name) for name, value in os.environ.items())
    if not (has_key or settings.args or any(map(Path.exists, files))):  # it would wait for a login
        raise SettingsError(
            "aider has no model and no key. Start reknit with a key such as ANTHROPIC_API_KEY, or set "
            '`args = ["--model", "NAME"]` under [coder]'
        )

    def read(outcome: Outcome) -> CoderResult:
        refusal = re.search(r"^litellm\.\w*Error.*", outcome.stdout, re.MULTILINE)  # it exits 0 all the same
        failure = (
            f"failed: {one_line(refusal[0], 600)}" if refusal and "Tokens:" not in outcome.stdout else None
        )
        cost = _last_number(r"message,\s+\$", outcome.stdout)
        if "Cost: $" not in outcome.stdout:  # it has no price for this model
            used = (
                [float(it.replace("k", "e3")) for it in pair]
                for pair in _AIDER_TOKENS.findall(outcome.stdout)
            )
            cost = sum(priced(settings, "aider's model", *tokens) for tokens in used)
        return CoderResult(outcome.stdout, cost, failure)

    (notes / "prompt").write_text(work.prompt, errors="replace")
    command = [
        *("aider", "--message-file", str(notes / "prompt"), "--yes-always", "--no-auto-commits"),
        *("--no-gitignore", "--no-check-update", "--no-analytics", "--no-pretty", "--no-stream"),
        *("--no-detect-urls", "--no-show-model-warnings"),  # or it would open what an error message names
    ]
    return Program(command, read, {"BROWSER": "true"})  # `--yes-always` agrees to open one


def _mini(_settings: CoderSettings, work: Assignment, notes: Path) -> Program:
    trajectory = notes / "trajectory.json"

    def read(_outcome: Outcome) -> CoderResult:
        whole = next(iter(_objects(trajectory.read_text() if trajectory.exists() else "")), {})
        info, last = whole.get("info", {}), (whole.get("messages") or [{}])[-1]
        ending = info.get("exit_status", "Submitted")  # it exits 0 when a limit stops it
        cost = float(info.get("model_stats", {}).get("instance_cost") or 0)
        failure = one_line(f"failed: {ending}: {last.get('content', '')}", 600)
        words = (it.get("content") for it in whole.get("messages", ()) if it.get("role") == "assistant")
        said = info.get("submission") or "\n".join([it for it in words if it and isinstance(it, str)][-2:])
        return CoderResult(said, cost, None if ending == "Submitted" else failure)

    command = ["mini", "-t", work.prompt, "-y", "--exit-immediately", "-l", f"{max(work.budget, 0.0001):.4f}"]
    return Program([*command, "-o", str(trajectory)], read, {"MSWEA_CONFIGURED": "true"})


_PRESETS = {"claude": _claude, "codex": _codex, "aider": _aider, "mini": _mini}


def _objects(text: str) -> list[dict[str, Any]]:
    """Return the JSON objects in a text that is one object, an array of them, or one on each line."""
    values = []
    try:
        whole = json.loads(text)
        values = whole if isinstance(whole, list) else [whole]
    except UNPARSABLE:
        for line in text.splitlines():
            with suppress(*UNPARSABLE):
                values.append(json.loads(line))
    return [value for value in values if isinstance(value, dict)]


def _last_number(lead: str, text: str) -> float:
    return float([0, *re.findall(lead + r"(\d{1,9}(?:\.\d+)?)", text, re.MULTILINE)][-1])
