"""`[orders]` and `[recovery]`."""

import re
from typing import Annotated

from pydantic import Field, field_validator

from reknit.settings.section import LOCAL, SettingsSection
from reknit.util.times import DAY, HOUR

ANY_POD = "any"

_ESCALATION = {
    "planning": ["implementation"],
    "implementation": ["qa"],
    "operations": ["qa"],
    ANY_POD: ["meta"],
}


class OrderSettings(SettingsSection):
    deadline_seconds: float = Field(300, gt=0, le=30 * DAY)  # The default time limit for an attempt.
    wait_seconds: float = Field(DAY, gt=0, le=30 * DAY)  # How long an order may wait for a free node.
    offline_seconds: float = Field(15, gt=0, le=HOUR)  # A node is offline after this much silence.


class KnownError(SettingsSection):
    """`[recovery.patterns.NAME]`: an error that the operator recognises by its text."""

    match: str = Field(min_length=1)  # A regular expression for the error, ignoring case.
    level: int = Field(ge=1, le=4)  # The recovery level to start at.
    action: str = Field("", max_length=1000)  # The advice for the next attempt's prompt.

    @field_validator("match")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


class RecoverySettings(SettingsSection):
    retries: int = Field(2, ge=0, le=10)  # The most retries on the same agent.
    retry_delay_seconds: float = Field(1, ge=0, le=HOUR)  # The wait before a retry, without jitter.
    agents_per_pod: int = Field(3, ge=1, le=20)  # The agents tried at level 2, and per pod at level 3.
    min_success_rate: float = Field(0.75, ge=0, le=1)  # The success rate that level 2 requires.
    min_quality: float = Field(60, ge=0, le=100)  # A result that scores less has failed.
    min_recovered_quality: float = Field(75, ge=0, le=100)  # The least score after a failure.
    max_attempts: int = Field(10, ge=1, le=50)  # The cap on an order's attempts.
    max_seconds: float = Field(HOUR, gt=0, le=30 * DAY)  # The cap on an order's time in recovery.
    max_cost: float | None = Field(None, gt=0)  # The cap on an order's cost, in its nodes' unit.
    retries_per_minute: int = Field(120, ge=1)  # The fleet's burst and rate of recovery attempts.
    judge: Annotated[list[str] | None, LOCAL] = Field(None, min_length=1)  # A command that scores results.
    judge_seconds: Annotated[float, LOCAL] = Field(60, gt=0, le=HOUR)  # The judge's time limit.
    alternatives: dict[str, list[str]] = {}  # For an agent, those that may stand in for it.
    escalation: dict[str, list[str]] = {}  # For a pod, the pods that take its failures at level 3.
    patterns: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], KnownError] = {}

    def pods_above(self, pod: str | None) -> list[str]:
        """Return the pods that take a pod's failures at level 3, in order."""
        paths = _ESCALATION | self.escalation
        above = [*paths.get(pod or "", []), *paths[ANY_POD]]
        return [other for other in dict.fromkeys(above) if other != pod]
