"""Measuring whether a lesson helps, from orders that were given it or not at random.

Counting the orders that had it proves nothing, because a lesson is chosen for a kind of task, and
that kind may be easy. So only orders for which it was chosen are compared, with and without it.
"""

import math
from typing import NamedTuple

from reknit.model.lessons import Arm, HoldoutTrial, Lesson, identity

_RISK = 0.05
_TIGHTEST_NEAR = 20
_FEWEST_ORDERS = 10


class Effect(NamedTuple):
    """The share of orders completed with the lesson less the share without it, and a 95% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        estimate, low, high = (f"{100 * share:+.0f}" for share in self)
        return f"{estimate} points (95% interval {low} to {high})"


def is_on_trial(lesson: Lesson) -> bool:
    return not (lesson.from_a_person or lesson.standing)


def is_withheld(lesson: Lesson, order: str, share: float) -> bool:
    """Draw whether to withhold a lesson. The draw is fixed for each pair of lesson and order."""
    return is_on_trial(lesson) and int(identity(lesson.id, order), 16) < share * 16**16


def measure(trial: HoldoutTrial | None) -> Effect | None:
    """Estimate a lesson's effect, with Newcombe's interval widened so that it holds after every order.

    The width comes from Robbins's normal mixture boundary. With the usual 1.96, a lesson that does
    nothing would sooner or later be found harmful by chance.
    """
    if trial is None or (size := min(trial.shown.orders, trial.withheld.orders)) < _FEWEST_ORDERS:
        return None
    z = math.sqrt((1 + _TIGHTEST_NEAR / size) * math.log((1 + size / _TIGHTEST_NEAR) / _RISK**2))
    shown, shown_down, shown_up = _wilson(trial.shown, z)
    withheld, withheld_down, withheld_up = _wilson(trial.withheld, z)
    estimate = shown - withheld
    return Effect(
        estimate,
        estimate - math.hypot(shown_down, withheld_up),
        estimate + math.hypot(shown_up, withheld_down),
    )


def _wilson(arm: Arm, z: float) -> tuple[float, float, float]:
    """Return a rate, and how far its interval reaches below and above it."""
    rate, n = arm.completed / arm.orders, arm.orders
    centre = (arm.completed + z**2 / 2) / (n + z**2)
    half = z * math.sqrt(n * rate * (1 - rate) + z**2 / 4) / (n + z**2)
    return rate, rate - (centre - half), centre + half - rate
