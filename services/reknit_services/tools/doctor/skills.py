"""Proposing `[skills.NAME]` entries from the calls that the fleet has seen. Nothing is written or run."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from reknit.bus import Bus, Missing
from reknit.model.ledger import EVIDENCE, SAMPLES, SKILL_RECORDS, Input
from reknit.settings import Settings
from reknit.settings.labels import here, plain_name
from reknit.settings.monitor import FUNCTION
from reknit.store.table import Store
from reknit_services.tools.doctor import Checkup

_MOST = 20
_INTERPRETER = re.compile(r"python[\d.]*|node|(?:ba)?sh")


async def proposals(bus: Bus, workspace: Path, settings: Settings) -> list[Checkup]:
    """Return a warning for each skill that has its code here and no `path`, the most failing first."""
    found, labels = [], here(workspace, settings.project)
    with suppress(Missing):  # no ledger has ever run
        records = sorted(await Store(bus, SKILL_RECORDS).scan(), key=lambda it: -it.deterministic)
        for record in filter(labels.may_see, records[: 10 * _MOST]):
            if (own := settings.skill(record.skill)) and own.paths:
                continue
            samples, errors = (
                await Store(bus, SAMPLES).get(record.skill),
                await Store(bus, EVIDENCE).scan(record.skill),
            )
            seen = [
                *(samples.inputs[::-1] if samples else ()),
                *(it for each in errors for it in each.inputs),
            ]
            if entry := proposal(plain_name(record.skill), seen, workspace):
                detail = "It has no `path`, so it cannot be repaired. Add this to reknit.toml:"
                found.append(Checkup(f"skill {plain_name(record.skill)}", "warning", detail, entry))
    return found[:_MOST]


def proposal(skill: str, seen: Sequence[Input], workspace: Path) -> str | None:
    for given in seen:
        if lines := _function(given, workspace) or _command(given, workspace):
            replay = "# replay = true  # if running its inputs again is safe"
            return "\n".join([f"[skills.{json.dumps(skill, ensure_ascii=False)}]", *lines, replay])
    return None


def _function(given: Input, workspace: Path) -> list[str]:
    if not (given.entry and re.fullmatch(FUNCTION, given.entry)):
        return []
    module, _, name = given.entry.partition(":")
    stem = module.replace(".", "/")
    path = _first_file(
        workspace, (f"{root}{stem}{end}.py" for root in ("", "src/") for end in ("", "/__init__"))
    )
    made = [*(["self"] if "." in name else []), *filter(str.isidentifier, given.objects)]
    factory = [f'# factory = "MODULE:FUNCTION"  # a function that makes {" and ".join(made)}'] if made else []
    return [f"path = {json.dumps(path)}", f"entry = {json.dumps(given.entry)}", *factory] if path else []


def _command(given: Input, workspace: Path) -> list[str]:
    words = given.args.get("command") if isinstance(given.args, dict) else None
    with suppress(ValueError):
        words = shlex.split(words) if isinstance(words, str) else words
    if not (words and isinstance(words, list) and all(isinstance(it, str) for it in words)):
        return []
    runner = [program] if _INTERPRETER.fullmatch(program := Path(words[0]).name) else []
    path = _first_file(workspace, words[len(runner) :][:1])
    command = [*runner, path] if runner else [f"./{path}"]
    return [f"path = {json.dumps(path)}", f"command = {json.dumps(command)}"] if path else []


def _first_file(workspace: Path, paths: Iterable[str]) -> str | None:
    root = workspace.resolve()
    for path in paths:
        with suppress(OSError, ValueError):  # no file has such a name, or it is outside the workspace
            if (file := (root / path).resolve()).is_file():
                return file.relative_to(root).as_posix()
    return None
