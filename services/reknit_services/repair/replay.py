"""Running captured inputs against a staged copy, through the operator's `entry` or `command` only."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from reknit import limits
from reknit.client import subprocesses
from reknit.diagnosis import ALGORITHMS, fingerprint, parse_error
from reknit.diagnosis.grouping import as_first_captured
from reknit.errors import Rejected
from reknit.model.calls import Call
from reknit.model.ledger import SkillRecord
from reknit.model.scrub import scrub, shortener
from reknit.runtime import Context
from reknit.settings import SkillSettings
from reknit.settings.labels import plain_name
from reknit.util import codec
from reknit_services.common.staging.stage import Stage
from reknit_services.repair.rules import inputs
from reknit_services.repair.rules.inputs import Answer, Case

_START = "import sys; sys.path.append(sys.argv.pop()); from reknit_driver.main import main; main()"


class _Line(msgspec.Struct):
    value: str | None = None
    error: Call | None = None
    unrecorded: bool = False
    lacks: str = ""
    typed: bool = False
    packed: str = ""
    accepted: bool | None = None
    blind: bool = False


@cache
def driver_files() -> dict[str, str]:
    return {file.name: file.read_text() for file in Path(__file__).with_name("driver").glob("*.py")}


@dataclass(frozen=True)
class Replayer:
    ctx: Context
    stage: Stage
    skill: SkillSettings
    record: SkillRecord
    error_type: str  # the ticket's

    async def replay(self, cases: Sequence[Case]) -> list[Answer]:
        if self.skill.entry:
            lines, why = await self._drive(list(map(_for_the_driver, cases)), judge=False)
            return [
                *map(self._answer, lines),
                *(Answer(error=f"the replay {why}") for _ in cases[len(lines) :]),
            ]
        answers: list[Answer] = []
        for case in cases:  # after one that hangs, the rest are not waited for
            is_stuck = answers and not answers[-1].ok and not answers[-1].fingerprints
            answers.append(answers[-1] if is_stuck else await self._execute(case.args))
        return answers

    async def judge(self, cases: Sequence[Case], answers: Sequence[Answer]) -> None:
        """Note in each answer what the skill's check says of it. The stage must hold the unchanged code."""
        due = [
            (case, answer) for case, answer in zip(cases, answers, strict=True) if answer.ok and answer.packed
        ]
        lines, _ = await self._drive(
            [_for_the_driver(case) | {"packed": it.packed} for case, it in due], judge=True
        )
        for (_, answer), line in zip(due, lines, strict=False):
            answer.accepted, answer.blind = line.accepted, line.blind
            if line.error:
                failure = self._failed(line.error)
                answer.error, answer.fingerprints = failure.error, failure.fingerprints
        for answer in answers:
            answer.packed = ""

    async def _drive(self, cases: list[dict[str, Any]], *, judge: bool) -> tuple[list[_Line], str]:
        """Return the driver's line for each case, and why any are missing."""
        if not cases:
            return [], ""
        skill = self.skill.model_dump(include={"entry", "factory", "check"})
        outcome = await self.stage.run(
            [self.python, "-c", _START, str(self.stage.provide("reknit_driver", driver_files()))],
            stdin=codec.encode({"skill": skill, "judge": judge, "cases": cases}),
            seconds=self.ctx.settings.repair.replay_seconds,
        )
        lines = []
        with suppress(Rejected):
            for text in outcome.stdout.splitlines()[: len(cases)]:
                lines.append(codec.convert(codec.loads(text), _Line))
        return lines, outcome.stopped or f"ended without an answer: {self._safe(outcome.stderr)}"

    def _answer(self, line: _Line) -> Answer:
        if line.lacks:
            return Answer(error=f"nothing supplies {line.lacks}", lacks=line.lacks)
        if line.unrecorded:
            return Answer(error="it makes a request that was not recorded", unrecorded=True)
        answer = self._failed(line.error) if line.error else self._gave(line.value or "")
        answer.typed, answer.packed = line.typed, line.packed
        return answer

    async def _execute(self, args: Any) -> Answer:
        command = self.skill.command or []
        call = inputs.invocation(command, args)
        if call is None:
            return Answer(error="the input does not fit the skill's command")
        outcome = await self.stage.run(
            [self._in_the_copy(word) for word in command] + call.arguments,
            stdin=call.stdin.encode(errors="replace"),
            seconds=self.ctx.settings.repair.replay_seconds,
        )
        if outcome.code is None:
            return Answer(error=f"the replay {outcome.stopped}")
        if outcome.code:
            return self._failed(subprocesses.failure(outcome.code, outcome.stdout, outcome.stderr, command))
        return self._gave(outcome.stdout, outcome.stderr)

    def _in_the_copy(self, word: str) -> str:
        """Point an absolute path in the workspace at the staged copy."""
        original, copy = self.ctx.workspace, self.stage.workspace
        return str(copy / Path(word).relative_to(original)) if Path(word).is_relative_to(original) else word

    @property
    def python(self) -> str:
        own = (self.ctx.workspace / name / "bin/python" for name in (".venv", "venv"))
        return self.ctx.settings.repair.python or str(next(filter(Path.exists, own), sys.executable))

    def _gave(self, value: str, stderr: str = "") -> Answer:
        value = value.replace(str(self.stage.root), "")  # each stage has its own folder
        digest = sha256(value.encode(errors="replace")).hexdigest()
        return Answer(value=self._safe(value), digest=digest, stderr=self._safe(stderr))

    def _failed(self, call: Call) -> Answer:
        scrub(call, self.ctx.redactor, keep_input=False)
        error = call.error_type or "Error", call.error_message or "", call.traceback or ""
        ways = product(
            {*self._told(*error), as_first_captured(*error)}, ALGORITHMS
        )  # any may be the ticket's
        found = {fingerprint(self.record.skill, *it, algorithm=number) for it, number in ways}
        return Answer(
            error=f"{error[0]}: {error[1]}",
            traceback=error[2].replace(f"{self.stage.workspace}/", ""),
            fingerprints=sorted({self.record.aliases.get(it, it) for it in found}),
        )

    def _told(self, kind: str, message: str, traceback: str) -> set[tuple[str, str, str]]:
        """Return the forms in which a publisher may have reported an error, such as with no traceback."""
        errors = {(kind, message)}
        if not self.skill.entry:
            own_kind, own_message, _ = parse_error(traceback)
            errors |= {(own_kind or kind, own_message)}
            errors |= set(product((kind, self.error_type), (message, own_message, traceback)))
        return {(*error, trace) for error in errors for trace in (traceback, "")}

    def _safe(self, text: str) -> str:
        return shortener(self.ctx.redactor)(text, 2 * limits.RESULT_BYTES)


def _for_the_driver(case: Case) -> dict[str, Any]:
    return {"args": case.args, "objects": case.objects, "http": case.http}


def settings_of(ctx: Context, skill: str) -> SkillSettings:
    """Return a skill's settings, with `path` relative to the workspace."""
    own, skill = ctx.settings.skill(skill), plain_name(skill)
    if not (own and own.paths):
        raise Rejected(
            f'reknit does not know where {skill!r} is. In reknit.toml, under [skills."{skill}"], '
            "set `path`, `entry` or `command`, and `replay = true`; then restart reknit."
        )
    root, paths = ctx.workspace.resolve(), []
    for given in own.paths:
        if not ((path := (root / given).resolve()).exists() and path.is_relative_to(root)):
            raise Rejected(f"the path of {skill!r}, {given}, is not a file or folder in the workspace")
        paths.append(path.relative_to(root).as_posix())
    return own.model_copy(update={"path": paths})
