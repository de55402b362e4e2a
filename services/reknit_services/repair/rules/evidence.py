"""Grading a patch's evidence, by oracles that its coder could not edit."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from reknit.diagnosis.fault import CHECK_FAILED
from reknit.errors import UNPARSABLE
from reknit.model.jobs import GateResult
from reknit.model.repairs import Check, Comparison, Grade
from reknit.settings.builder import RepairSettings
from reknit.util.text import one_line, plural
from reknit_services.repair.rules.inputs import Answer, Baseline, Case

_SHOWN = 400  # bytes of an input or a result


def by_check(baseline: Baseline, answers: Sequence[Answer]) -> Check | None:
    """Return what the skill's check says of the failing inputs' results, or None if it confirms nothing."""
    if rejected := [number for number, answer in enumerate(answers) if answer.accepted is False]:
        return Check("check", False, f"the skill's check rejects {_results(baseline, answers, rejected)}")
    has_rejected = any(case.answer.accepted is False for case in baseline.failures)
    if answers and all(it.accepted and (has_rejected or not it.blind) for it in answers):
        return Check(
            "check",
            True,
            f"the skill's check, as it was before, accepts all {plural(len(answers), 'new result')}",
        )
    return None


def by_person(baseline: Baseline, answers: Sequence[Answer]) -> Check | None:
    """Compare the results with those that a person gave on the ticket, if there are any."""
    given = {
        n: it.expected for n, it in enumerate(baseline.failures) if it.expected is not None and answers[n].ok
    }
    if wrong := [number for number, result in given.items() if not is_expected(answers[number], result)]:
        return Check("expected", False, f"a person expects other than {_results(baseline, answers, wrong)}")
    return (
        Check("expected", True, f"it gives the {plural(len(given), 'result')} that a person gave")
        if given
        else None
    )


def is_expected(answer: Answer, result: str) -> bool:
    def readings(text: str) -> list[Any]:
        with suppress(*UNPARSABLE):
            return [text.strip(), json.loads(text, parse_int=float)]
        return [text.strip()]

    return any(
        type(ours) is type(it) and ours == it
        for ours in readings(answer.value or "")
        for it in readings(result)
    )


def by_test(before: Iterable[GateResult], error: str, function: str) -> Check | None:
    """Find a test gate that failed with this bug before the patch. The caller knows that it now passes."""
    kind, _, message = error.partition(": ")
    for gate in (it for it in before if it.reason.startswith("failed") and it.tests != 0):
        sign = function if kind == CHECK_FAILED else kind
        if (gate.tests and sign and sign in gate.output) or (message and message[-80:] in gate.output):
            return Check("existing test", True, f"the gate {gate.name} failed with this bug, and now passes")
    return None


def varied(baseline: Baseline, answers: Sequence[Answer]) -> Check | None:
    """Refuse one result for every failing input, unless that is all that the skill ever gives."""
    results = {answer.digest for answer in answers}
    if len(answers) < 2 or len(results) > 1:
        return None
    usual = [sample.answer.digest for sample in baseline.samples]
    if set(usual) == results and (len(usual) > 1 or answers[0].value in ("null", "")):
        return None
    return Check(
        "varied",
        False,
        "it gives one result for every input that failed, and no oracle agrees; if that result is right, "
        "a person can say so with `reknit tickets expect`",
    )


def changed(samples: Sequence[Case], answers: Sequence[Answer]) -> list[tuple[Case, Answer]]:
    """Return the inputs that worked and now end otherwise, less wrong results that the check sees mended."""
    return [
        (sample, answer)
        for sample, answer in zip(samples, answers, strict=True)
        if (not answer.ok or (sample.steady and answer.digest != sample.answer.digest))
        and not (answer.accepted and sample.answer.accepted is False)
    ]


def grade(*, is_replayed: bool, is_confirmed: bool, changes: Sequence[tuple[Case, Answer]]) -> Grade:
    if is_confirmed and all(answer.accepted and not answer.blind for _, answer in changes):
        return "checked"
    return "error_gone" if is_replayed else "none"


def holds(
    baseline: Baseline,
    grade: Grade,
    settings: RepairSettings,
    *,
    unproven: str | None,
    changes: int,
    is_sandboxed: bool,
) -> list[str]:
    """Return why a fix that no check refused must still wait for a person."""
    reasons = {
        f"it could not be replayed: {unproven}": unproven,
        "no oracle confirmed its results (see `apply_unchecked`)": grade == "error_gone"
        and not settings.apply_unchecked,
        f"it changes what comes of {plural(changes, 'input')} that worked before": changes,
        "it was replayed on a single input": len(baseline.failures) == 1,
        "the error is flaky, so passing may be luck": baseline.flaky,
        "it ran without a sandbox (see `allow_unsandboxed`)": not (
            is_sandboxed or settings.allow_unsandboxed
        ),
    }
    return [reason for reason, applies in reasons.items() if applies]


def comparison(args: Any, other: Answer, fixed: Answer) -> Comparison:
    return Comparison(
        one_line(json.dumps(args, ensure_ascii=False), _SHOWN), _outcome(other), _outcome(fixed)
    )


def _outcome(answer: Answer) -> str:
    return one_line(answer.error if answer.value is None else answer.value, _SHOWN)


def _results(baseline: Baseline, answers: Sequence[Answer], numbers: Sequence[int]) -> str:
    """Name the first of some results for the coder, or only count them if their inputs are withheld."""
    if numbers[0] >= len(baseline.shown):
        return f"its result for {plural(len(numbers), 'withheld input')}"
    told = comparison(baseline.shown[numbers[0]], Answer(), answers[numbers[0]])
    return f"its result {told.fixed} for the input {told.input}"
