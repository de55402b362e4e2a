"""Comparing a fix with an independent patch, on the captured inputs and on variations of them."""

from reknit.model.jobs import Job
from reknit.model.repairs import Check, Repair
from reknit.util.text import plural
from reknit_services.common import sandbox
from reknit_services.repair.replay import Replayer
from reknit_services.repair.rules import evidence, variations
from reknit_services.repair.rules.inputs import Answer, Baseline, Case

_SHOWN = 10


async def compare(replayer: Replayer, repair: Repair, baseline: Baseline, job: Job) -> Check:
    """Note in the repair where the two disagree, which holds the fix for a person."""
    if job.status != "complete" or not job.head:
        return Check("second patch", False, "the coder gave no second patch to compare with")
    cases = [*baseline.failures, *(it for it in baseline.samples if it.steady)]
    if await sandbox.bubblewrap():  # the operator's word covers only captured inputs
        cases += variations.of(cases)

    async def answers(commit: str | None, given: list[Case]) -> list[Answer]:
        await replayer.stage.fill(commit)
        return await replayer.replay(given)

    theirs = await answers(job.head, cases)
    if not all(it.ok for it in theirs[: len(baseline.failures)]):
        return Check("second patch", False, "the second patch does not cure the error, so it shows nothing")
    ours, again = await answers(repair.commit, cases), await answers(repair.commit, cases)
    compared = [
        (case, other, fixed)
        for case, other, fixed, repeat in zip(cases, theirs, ours, again, strict=True)
        if fixed.digest == repeat.digest
        and (other.ok or fixed.ok)
        and not (other.unrecorded or fixed.unrecorded)
    ]
    apart = [(case.args, other, fixed) for case, other, fixed in compared if other.digest != fixed.digest]
    if not apart:
        return Check("second patch", True, f"an independent patch agrees on {plural(len(compared), 'input')}")
    repair.disagreements = [evidence.comparison(*each) for each in apart[:_SHOWN]]
    repair.holds.append(told := f"an independent patch disagrees on {len(apart)} of {len(compared)} inputs")
    return Check("second patch", False, told)
