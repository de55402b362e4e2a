"""The checks that a patch must pass. Each says why it failed, in words that the coder may read."""

import json
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

from reknit.client.skill_files import CODE_SUFFIXES
from reknit.model.jobs import GateResult, complaint
from reknit.model.repairs import Check
from reknit.settings import SkillSettings
from reknit.settings.builder import Gate
from reknit.util.text import one_line, plural
from reknit_services.common.staging import gate_evasion
from reknit_services.common.staging.git import Edit
from reknit_services.repair.rules import evidence, special_cases, swallowed_errors
from reknit_services.repair.rules.inputs import Answer, Baseline

_DATA = (".json", ".jsonl", ".txt", ".csv", ".xml", ".html", ".yaml", ".yml")


def is_within(path: str, folder: str) -> bool:
    folder = posixpath.normpath(folder)
    return not path.startswith("../") if folder == "." else path == folder or path.startswith(f"{folder}/")


def is_new_test(edit: Edit) -> bool:
    """Return whether an edit adds a test, or data for one."""
    is_data = gate_evasion.is_among_tests(edit.path) and (edit.path.endswith(_DATA) or not edit.after)
    return (
        edit.before is None
        and not edit.path.startswith("../")
        and (gate_evasion.is_test(edit.path) or is_data)
    )


def outside(edits: Iterable[Edit], paths: Sequence[str]) -> list[Edit]:
    return [it for it in edits if not (any(is_within(it.path, path) for path in paths) or is_new_test(it))]


def paths_to_add(edits: Sequence[Edit], paths: Sequence[str]) -> list[str]:
    """Return the files outside `paths` in which a patch has its fix, as opposed to stray notes."""
    stray = outside(edits, paths)
    has_no_other = all(it in stray or is_new_test(it) for it in edits)
    existing = (it.path for it in stray if it.before is not None and not it.path.startswith("../"))
    return [path for path in existing if has_no_other or posixpath.splitext(path)[1] in CODE_SUFFIXES]


def scope(edits: Sequence[Edit], paths: Sequence[str]) -> Check:
    path = ", ".join(paths)
    if not edits:
        return Check("scope", False, "the coder changed nothing")
    if link := next((edit for edit in edits if edit.is_link), None):
        return Check("scope", False, f"{link.path} is a symbolic link, which may lead outside {path}")
    if stray := [it.path for it in outside(edits, paths)]:
        return Check("scope", False, f"it changed {', '.join(stray[:5])}, outside the skill's path {path}")
    if all(map(is_new_test, edits)):
        return Check("scope", False, "the coder changed nothing but tests")
    return Check("scope", True, f"only {path} changed, besides new tests")


def tests_intact(edits: Iterable[Edit], skill: SkillSettings, gates: Iterable[Gate]) -> Check:
    own = {posixpath.normpath(word) for word in (*(skill.command or ()), *skill.paths)}
    own.add((skill.entry or "").partition(":")[0].replace(".", "/") + ".py")
    for edit in edits:
        within = next(
            (posixpath.relpath(edit.path, it) for it in skill.paths if is_within(edit.path, it)), edit.path
        )
        if edit.path not in own and edit.before is not None and gate_evasion.is_among_tests(within):
            verb = "deleted" if edit.after is None else "edited"
            return Check("tests intact", False, f"it {verb} the existing test {edit.path}")
        if edit.path not in own and gate_evasion.changes_a_gate(edit, gates, may_add=False):
            return Check("tests intact", False, f"it changed {edit.path}, which configures tests or gates")
        if gate_evasion.evasion(edit):
            return Check("tests intact", False, f"{edit.path} skips tests, or behaves differently under them")
    return Check("tests intact", True, "no existing test, gate or test configuration was touched")


def cured(baseline: Baseline, answers: Sequence[Answer], fingerprint: str) -> Check:
    for args, answer in zip(baseline.shown, answers, strict=True):
        if not (answer.ok or answer.unrecorded):
            return Check(
                "cured", False, f"the input {_spelled(args)} still fails: {one_line(answer.error, 500)}"
            )
    count = plural(len(answers), "captured input")
    return Check("cured", True, f"{count} failed with {fingerprint} before the change, and passed after it")


def general(edits: Sequence[Edit], baseline: Baseline, answers: Sequence[Answer]) -> Check:
    if failing := sum(not (answer.ok or answer.unrecorded) for answer in answers):
        told = f"it still fails on {plural(failing, 'withheld input')}"
        return Check(
            "general", False, f"{told}, so it special-cases those that the coder saw, or misses a case"
        )
    if special_cases.found([edit for edit in edits if not is_new_test(edit)], baseline):
        return Check("general", False, "it special-cases the inputs that the coder saw, by their values")
    return Check("general", True, f"it also cures {plural(len(answers), 'input')} withheld from the coder")


def unharmed(baseline: Baseline, answers: Sequence[Answer]) -> Check:
    """Refuse a patch that breaks an input that worked. Any other change is for a person to judge.

    So is a failure on a recorded reply, which the API may no longer send.
    """
    changes = evidence.changed(baseline.samples, answers)
    for sample, answer in changes:
        is_rejected = answer.accepted is False and sample.answer.accepted
        if is_rejected or not (answer.ok or answer.unrecorded or sample.http):
            rejected = f"gives {one_line(answer.value or '')}, which the skill's check rejects"
            now = rejected if answer.ok else f"fails with {one_line(answer.error)}"
            was = f"{_spelled(sample.args)} gave {one_line(sample.answer.value or '')}"
            return Check("unharmed", False, f"it breaks an input that worked before: {was}, and now {now}")
    if not answers:
        return Check("unharmed", True, "no input that worked before is on record, so none was compared")
    count = plural(len(answers), "input")
    if changes:
        return Check(
            "unharmed", True, f"it changes what comes of {len(changes)} of {count} that worked before"
        )
    varying = sum(not sample.steady for sample in baseline.samples)
    aside = f" ({varying} vary by themselves, and only had to succeed)" if varying else ""
    mended = sum(
        it.answer.accepted is False and bool(now.accepted)
        for it, now in zip(baseline.samples, answers, strict=True)
    )
    aside += f", but for {mended} that the check rejected and now accepts" if mended else ""
    return Check("unharmed", True, f"same results on {count} that worked before{aside}")


def not_swallowed(
    edits: Sequence[Edit], answers: Sequence[Answer], baseline: Baseline, *, is_confirmed: bool
) -> Check:
    code = [edit for edit in edits if not is_new_test(edit)]
    if why := swallowed_errors.objection(code, answers, baseline, is_confirmed=is_confirmed):
        return Check("not swallowed", False, f"the error is merely swallowed: {why}")
    return Check("not swallowed", True, "no sign that the error is merely hidden")


def private(code: Sequence[str], tests: Sequence[str]) -> Check:
    """Check that no captured input is quoted. `code` and `tests` are the files that do quote one."""
    if code:
        told = f"{code[0]} quotes a value from a captured input, which must stay out of git"
        return Check("private", False, f"{told}; leave it out, or make up an example")
    aside = "; the coder's new tests do, so they are left out" if tests else ""
    return Check("private", True, f"the fix quotes no captured input{aside}")


def gates_pass(results: Sequence[GateResult], how: str = "") -> Check:
    if failed := complaint(results):
        return Check("gates", False, failed + how)
    return Check("gates", True, f"{', '.join(gate.name for gate in results)} passed")


def _spelled(args: Any) -> str:
    return one_line(json.dumps(args, ensure_ascii=False), 300)
