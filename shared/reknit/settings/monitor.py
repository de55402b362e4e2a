"""`[monitor]` and `[skills.NAME]`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from reknit.errors import Rejected
from reknit.settings.section import LOCAL, SettingsSection
from reknit.util.times import DAY

Mode = Literal["enforce", "observe", "off"]
FUNCTION = r"^[\w.]+:[\w.]+$"


class MonitorConfig(SettingsSection):
    """The `[monitor]` settings, which a process can also pass to its `SkillMonitor`."""

    mode: Mode = "enforce"  # In `observe`, calls are recorded but never refused; in `off`, neither.
    fail_threshold: int = Field(5, ge=1, le=1000)  # The failures in the window that open the circuit.
    fail_rate: float = Field(0.5, ge=0, le=1)  # The share of calls that must fail, unless consecutive.
    window_seconds: float = Field(300, gt=0, le=30 * DAY)  # The period in which failures count.
    cooldown_seconds: float = Field(600, ge=0, le=365 * DAY)  # The wait before a probe.
    probe_seconds: float = Field(60, gt=0, le=DAY)  # After this, another caller may take over a probe.
    max_errors_per_skill: int = Field(100, ge=1, le=1000)  # The most distinct errors kept for a skill.
    retention_days: float = Field(7, gt=0, le=3650)  # An error is pruned this long after it last occurs.
    ledger_path: Annotated[str, LOCAL] = Field("memory/skill-errors.json", min_length=1)  # The ledger's file.
    auto_ticket_threshold: int = Field(3, ge=1)  # The occurrences of an error that open a ticket.
    quarantine_ticket: bool = True  # Whether the error behind a quarantine gets a ticket at once.
    capture_inputs: bool = True  # Whether the arguments of calls are recorded.


class SkillSettings(MonitorConfig):
    # The skill's source, and the only place that a fix may change. In a list, the skill's own comes first.
    path: Annotated[str | list[str] | None, LOCAL] = None
    entry: Annotated[str | None, LOCAL] = None  # The Python function to replay, as `module:function`.
    command: Annotated[list[str] | None, LOCAL] = Field(None, min_length=1)  # The command to replay.
    replay: Annotated[bool, LOCAL] = False  # Whether it is safe to run captured inputs again.
    # The function that makes `self` and context arguments for `entry`, as `module:function`.
    factory: Annotated[str | None, LOCAL] = Field(None, pattern=FUNCTION)
    # The function that judges the results of `entry`. The default is its decorator's `check`.
    check: Annotated[str | None, LOCAL] = Field(None, pattern=FUNCTION)

    @property
    def paths(self) -> list[str]:
        return [it for it in (self.path if isinstance(self.path, list) else [self.path]) if it]

    @model_validator(mode="after")
    def _needs_an_entry(self) -> Self:
        if (self.factory or self.check) and not self.entry:
            raise ValueError("`factory` and `check` need an `entry`")
        return self


def process_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Return the checked settings in a call's `config`. Unknown keys and `ledger_path` are ignored."""
    given = {key: value for key, value in values.items() if value is not None and key != "ledger_path"}
    try:
        return MonitorConfig.model_validate(given, extra="ignore").model_dump(exclude_unset=True)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        raise Rejected(f"config.{problem['loc'][0]}: {problem['msg']}") from None
