"""Reproducing a ticket's bug on the unchanged code, and noting how that code answers each input."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from reknit.client import skill_files
from reknit.diagnosis.fault import CHECK_FAILED
from reknit.errors import Rejected
from reknit.model.ledger import Input
from reknit.model.repairs import Repair
from reknit.model.tickets import RepairTicket
from reknit_services.common.staging import gate_evasion
from reknit_services.repair.replay import Replayer
from reknit_services.repair.rules import failing_code, inputs
from reknit_services.repair.rules.inputs import Baseline, Case

_FILES = 200


async def baseline(
    replayer: Replayer, repair: Repair, ticket: RepairTicket, worked: Sequence[Input]
) -> Baseline:
    """Return what a patch will be compared with. The stage must hold the unchanged code."""
    found = Baseline(
        unreplayable=inputs.obstacle(replayer.skill),
        error=repair.error,
        traceback=ticket.traceback,
        flaky=ticket.flaky,
    )
    found.shown = [each.args for each in ticket.failing_inputs]
    if not found.unreplayable:
        given = inputs.usable(
            replayer.skill, [*ticket.failing_inputs, *(it.input for it in ticket.expected_results)]
        )
        samples = inputs.usable(
            replayer.skill, (it for it in worked if not any(case.is_for(it) for case in given))
        )
        await _answer(replayer, given, samples)
        found.failures = [case for case in given if repair.fingerprint in case.answer.fingerprints]
        found.unreplayable = None if found.failures else _why_not(given, repair)
        found.samples = [case for case in samples if case.answer.ok and found.failures]
    if found.failures:
        found.shown, found.withheld = inputs.split([case.args for case in found.failures])
        found.error, found.traceback = found.failures[0].answer.error, found.failures[0].answer.traceback
    seen = found.failures[: len(found.shown)] or map(Case.of, ticket.failing_inputs)
    found.exchanges = [case.http[-1] for case in seen if case.http]
    files = _code_in(replayer.stage.workspace, ["."])
    found.places = failing_code.places(found.traceback, replayer.skill.entry, files)
    return found


def sources(replayer: Replayer, also: Iterable[str]) -> dict[str, str]:
    """Return the text of the skill's files, and of some others."""
    found = {}
    for path in [*also, *_code_in(replayer.stage.workspace, replayer.skill.paths)][:_FILES]:
        with suppress(Rejected):  # it is not text
            found[path] = replayer.stage.read(path) or ""
    return found


def _code_in(workspace: Path, paths: Sequence[str]) -> list[str]:
    files = (file.relative_to(workspace) for path in paths for _, file in skill_files.files(workspace / path))
    names = (
        it.as_posix() for it in files if it.suffix in skill_files.CODE_SUFFIXES or it.as_posix() in paths
    )
    return [name for name in names if name in paths or not gate_evasion.is_test(name)]


async def _answer(replayer: Replayer, failed: Sequence[Case], worked: Sequence[Case]) -> None:
    cases, answers = [*failed, *worked], [*await replayer.replay(failed), *await replayer.replay(worked)]
    await replayer.judge(cases, answers)
    for case, answer in zip(cases, answers, strict=True):
        case.answer = answer


def _why_not(given: Sequence[Case], repair: Repair) -> str:
    if not given:
        return "no input was captured whole, and in a form that the skill's settings can run"
    first = given[0].answer
    if first.lacks:
        return f"set `factory` in the skill's settings to a function that makes {first.lacks}"
    if first.unrecorded:
        return "the skill makes a request that was not recorded whole; agents need `replay = true` too"
    if repair.error.startswith(CHECK_FAILED) and first.ok and first.accepted is None:
        return "the skill's check could not be run; name it as `check` in the skill's settings"
    instead = f"fails with {first.error[:300]}" if first.error else "passes"
    return f"no captured input reproduces the error at the last commit (the first {instead})"
