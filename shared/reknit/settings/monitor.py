"""`[monitor]` and `[skills.NAME]`."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from reknit.errors import Rejected
from reknit.settings.section import LOCAL, SettingsSection
from reknit.util.times import DAY

Mode = Literal["enforce", "observe", "off"]


class MonitorConfig(SettingsSection):
    mode: Mode = "enforce"
    fail_threshold: int = Field(5, ge=1, le=1000)
    fail_rate: float = Field(0.5, ge=0, le=1)
    window_seconds: float = Field(300, gt=0, le=30 * DAY)
    cooldown_seconds: float = Field(600, ge=0, le=365 * DAY)
    probe_seconds: float = Field(60, gt=0, le=DAY)
    max_errors_per_skill: int = Field(100, ge=1, le=1000)
    retention_days: float = Field(7, gt=0, le=3650)
    ledger_path: Annotated[str, LOCAL] = Field("memory/skill-errors.json", min_length=1)
    auto_ticket_threshold: int = Field(3, ge=1)
    quarantine_ticket: bool = True
    capture_inputs: bool = True


class SkillSettings(MonitorConfig):
    path: Annotated[str | None, LOCAL] = None
    entry: Annotated[str | None, LOCAL] = None
    command: Annotated[list[str] | None, LOCAL] = Field(None, min_length=1)
    replay: Annotated[bool, LOCAL] = False


def process_settings(values: dict[str, Any]) -> dict[str, Any]:
    """What a call's `config` may set. Unknown keys are ignored, and so is the one that names a file."""
    given = {key: value for key, value in values.items() if value is not None and key != "ledger_path"}
    try:
        return MonitorConfig.model_validate(given, extra="ignore").model_dump(exclude_unset=True)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise Rejected(f"config.{problem['loc'][0]}: {problem['msg']}") from None
