"""`[orders]` and `[recovery]`."""

from pydantic import Field

from reknit.settings.section import Section


class OrderSettings(Section):
    deadline_seconds: float = Field(300, gt=0)


class RecoverySettings(Section):
    escalation: dict[str, list[str]] = Field(default_factory=dict)
