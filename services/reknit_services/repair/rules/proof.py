"""The checks that make up a proof. Each says why it failed, in words that the coder may read."""

import json
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

from reknit.model.jobs import GateResult, complaint
from reknit.model.repairs import Check
from reknit.settings import SkillSettings
from reknit.settings.builder import Gate
from reknit.util.text import one_line, plural
from reknit_services.common.staging import gate_evasion
from reknit_services.common.staging.git import Edit
from reknit_services.repair.rules import special_cases, swallowed_errors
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


def scope(edits: Sequence[Edit], path: str) -> Check:
    if not edits:
        return Check("scope", False, "the coder changed nothing")
    if link := next((edit for edit in edits if edit.is_link), None):
        return Check("scope", False, f"{link.path} is a symbolic link, which may lead outside {path}")
    if stray := [it.path for it in edits if not (is_within(it.path, path) or is_new_test(it))]:
        return Check("scope", False, f"it changed {', '.join(stray[:5])}, outside the skill's path {path}")
    if all(map(is_new_test, edits)):
        return Check("scope", False, "the coder changed nothing but tests")
    return Check("scope", True, f"only {path} changed, besides new tests")


def tests_intact(edits: Iterable[Edit], skill: SkillSettings, gates: Iterable[Gate]) -> Check:
    own = {posixpath.normpath(word) for word in (*(skill.command or ()), skill.path or "")}
    own.add((skill.entry or "").partition(":")[0].replace(".", "/") + ".py")
    for edit in edits:
        within = (
            posixpath.relpath(edit.path, skill.path) if is_within(edit.path, skill.path or "") else edit.path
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
        if not answer.ok:
            return Check(
                "cured", False, f"the input {_spelled(args)} still fails: {one_line(answer.error, 500)}"
            )
    count = plural(len(answers), "captured input")
    return Check("cured", True, f"{count} failed with {fingerprint} before the change, and passed after it")


def general(edits: Sequence[Edit], baseline: Baseline, answers: Sequence[Answer]) -> Check:
    if failing := sum(not answer.ok for answer in answers):
        told = f"it still fails on {plural(failing, 'withheld input')}"
        return Check(
            "general", False, f"{told}, so it special-cases those that the coder saw, or misses a case"
        )
    if special_cases.found([edit for edit in edits if not is_new_test(edit)], baseline):
        return Check("general", False, "it special-cases the inputs that the coder saw, by their values")
    return Check("general", True, f"it also cures {plural(len(answers), 'input')} withheld from the coder")


def unharmed(baseline: Baseline, answers: Sequence[Answer]) -> Check:
    for sample, answer in zip(baseline.samples, answers, strict=True):
        if not answer.ok or (sample.steady and answer.digest != sample.answer.digest):
            now = (
                f"gives {one_line(answer.value or '')}"
                if answer.ok
                else f"fails with {one_line(answer.error)}"
            )
            was = f"{_spelled(sample.args)} gave {one_line(sample.answer.value or '')}"
            return Check("unharmed", False, f"it breaks an input that worked before: {was}, and now {now}")
    if not answers:
        return Check("unharmed", True, "no input that worked before is on record, so none was compared")
    varying = sum(not sample.steady for sample in baseline.samples)
    aside = f" ({varying} vary by themselves, and only had to succeed)" if varying else ""
    return Check(
        "unharmed", True, f"same results on {plural(len(answers), 'input')} that worked before{aside}"
    )


def not_swallowed(edits: Sequence[Edit], answers: Sequence[Answer], baseline: Baseline) -> Check:
    if why := swallowed_errors.objection(
        [edit for edit in edits if not is_new_test(edit)], answers, baseline
    ):
        return Check("not swallowed", False, f"the error is merely swallowed: {why}")
    is_alike = len({answer.digest for answer in answers}) == 1 < len(answers)
    aside = ", though every input that failed now gives one result" if is_alike else ""
    return Check("not swallowed", True, f"no sign that the error is merely hidden{aside}")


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


def holds(baseline: Baseline, *, contained: bool) -> list[str]:
    """Return why a fix that passed every check must still wait for a person."""
    reasons = {
        f"it could not be replayed: {baseline.unreplayable}": baseline.unreplayable,
        "it is proven on a single input": len(baseline.shown) == 1 and not baseline.withheld,
        "the error is flaky, so passing may be luck": baseline.flaky,
        "it was checked without a sandbox (see `allow_unsandboxed`)": not contained,
    }
    return [reason for reason, applies in reasons.items() if applies]


def _spelled(args: Any) -> str:
    return one_line(json.dumps(args, ensure_ascii=False), 300)
