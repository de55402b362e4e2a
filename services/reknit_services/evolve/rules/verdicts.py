"""A trial's verdict, from the same cases run once with each text."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from reknit.model.trials import RISK, CaseRun, TrialResult, Verdict


def risk_of_look(number: int) -> float:
    """Return the risk that the nth deciding trial against one text may take. They all add up to 5%."""
    return 2 * RISK / (number * (number + 1))


def fewest_cases(risk: float) -> int:
    """Return how many cases a text must gain, with none lost, to be called better."""
    return math.ceil(-math.log2(risk))


def compare(baseline: Sequence[CaseRun], candidate: Sequence[CaseRun], risk: float = RISK) -> TrialResult:
    """Judge by the exact sign test on the cases where the texts differ, with Bonett and Price's interval.

    That interval is approximate, so it is widened to zero wherever the exact test shows no difference.
    A smaller `risk` makes it harder to be called better, and never harder to be called worse.
    """
    pairs = [(old.passed, new.passed) for old, new in zip(baseline, candidate, strict=True)]
    gained, lost, size = pairs.count((False, True)), pairs.count((True, False)), len(pairs) + 2
    centre = (gained - lost) / size
    error = math.sqrt(((gained + lost + 2) / size - centre**2) / size)
    low, high = centre + NormalDist().inv_cdf(risk) * error, centre - NormalDist().inv_cdf(RISK) * error
    low = low if _chance_of(gained, lost) <= risk else min(low, 0)
    high = high if _chance_of(lost, gained) <= RISK else max(high, 0)
    verdict: Verdict = "better" if low > 0 else "worse" if high < 0 else "not shown"
    return TrialResult(
        verdict=verdict,
        cases=len(pairs),
        passed=(sum(it.passed for it in baseline), sum(it.passed for it in candidate)),
        tokens=(sum(it.tokens for it in baseline), sum(it.tokens for it in candidate)),
        low=max(low, -1),
        high=min(high, 1),
        confidence=1 - risk - RISK,
    )


def _chance_of(heads: int, tails: int) -> float:
    """Return the chance of at least this many heads from a fair coin."""
    tosses = heads + tails
    return sum(math.comb(tosses, count) for count in range(heads, tosses + 1)) / (1 << tosses)
