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
    deadline_seconds: float = Field(300, gt=0, le=30 * DAY)
    wait_seconds: float = Field(DAY, gt=0, le=30 * DAY)
    offline_seconds: float = Field(15, gt=0, le=HOUR)


class KnownError(SettingsSection):
    """`[recovery.patterns.NAME]`: an error that the operator recognises by its text."""

    match: str = Field(min_length=1)
    level: int = Field(ge=1, le=4)
    action: str = Field("", max_length=1000)

    @field_validator("match")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


class RecoverySettings(SettingsSection):
    retries: int = Field(2, ge=0, le=10)
    retry_delay_seconds: float = Field(1, ge=0, le=HOUR)
    agents_per_pod: int = Field(3, ge=1, le=20)
    min_success_rate: float = Field(0.75, ge=0, le=1)
    min_quality: float = Field(60, ge=0, le=100)
    min_recovered_quality: float = Field(75, ge=0, le=100)
    max_attempts: int = Field(10, ge=1, le=50)
    max_seconds: float = Field(HOUR, gt=0, le=30 * DAY)
    max_cost: float | None = Field(None, gt=0)
    retries_per_minute: int = Field(120, ge=1)
    judge: Annotated[list[str] | None, LOCAL] = Field(None, min_length=1)
    judge_seconds: Annotated[float, LOCAL] = Field(60, gt=0, le=HOUR)
    alternatives: dict[str, list[str]] = Field(default_factory=dict)
    escalation: dict[str, list[str]] = Field(default_factory=dict)
    patterns: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], KnownError] = Field(
        default_factory=dict
    )

    def pods_above(self, pod: str | None) -> list[str]:
        """Where a pod's failures go at level 3, in order."""
        paths = _ESCALATION | self.escalation
        above = [*paths.get(pod or "", []), *paths[ANY_POD]]
        return [other for other in dict.fromkeys(above) if other != pod]
