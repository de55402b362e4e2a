"""All the sections together, and the part of them that the whole fleet shares."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

import msgspec
from pydantic import Field

from reknit.settings.builder import CoderSettings, Gate, RepairSettings
from reknit.settings.diagnosis import DiagnosisSettings, RedactionSettings
from reknit.settings.evolve import EvolveSettings, ResearchSettings
from reknit.settings.labels import LONGEST, plain_name
from reknit.settings.lessons import LessonSettings, ModelSettings, ReflectionSettings
from reknit.settings.monitor import MonitorConfig, SkillSettings
from reknit.settings.operations import (
    ConsoleSettings,
    HookSettings,
    NotifySettings,
    ServerSettings,
    StorageSettings,
)
from reknit.settings.orders import OrderSettings, RecoverySettings
from reknit.settings.section import LOCAL, SettingsSection

FLEET_KEY = "fleet"


class FleetSettings(msgspec.Struct):
    """What the settings bucket holds: the fleet-wide values that one workspace set."""

    workspace: str
    values: dict[str, Any]
    format: int = 1
    privacy: dict[str, "Privacy"] = {}  # what each other workspace keeps private

    def differences(self, mine: Mapping[str, Any]) -> list[str]:
        """Return the sections in which a workspace differs from the fleet, or none if it sets nothing."""
        return sorted(key for key in {*mine, *self.values} if mine and mine.get(key) != self.values.get(key))


class Privacy(msgspec.Struct):
    """The settings by which a workspace keeps things private."""

    patterns: list[str] = []
    capture_inputs: bool = True
    skills: dict[str, bool] = {}  # those whose `capture_inputs` is the other way

    def captures(self, skill: str) -> bool:
        return self.skills.get(skill, self.capture_inputs)


class Settings(SettingsSection):
    # The project that this workspace's calls belong to. The default is its git repository.
    project: Annotated[str | None, LOCAL] = Field(None, min_length=1, max_length=LONGEST)
    monitor: MonitorConfig = Field(default_factory=MonitorConfig)
    skills: dict[str, SkillSettings] = {}
    server: Annotated[ServerSettings, LOCAL] = Field(default_factory=ServerSettings)
    storage: StorageSettings = Field(default_factory=StorageSettings)
    hooks: Annotated[HookSettings, LOCAL] = Field(default_factory=HookSettings)
    console: Annotated[ConsoleSettings, LOCAL] = Field(default_factory=ConsoleSettings)
    notify: Annotated[NotifySettings, LOCAL] = Field(default_factory=NotifySettings)
    diagnosis: DiagnosisSettings = Field(default_factory=DiagnosisSettings)
    redaction: RedactionSettings = Field(default_factory=RedactionSettings)
    orders: OrderSettings = Field(default_factory=OrderSettings)
    recovery: RecoverySettings = Field(default_factory=RecoverySettings)
    lessons: LessonSettings = Field(default_factory=LessonSettings)
    reflection: ReflectionSettings = Field(default_factory=ReflectionSettings)
    research: Annotated[ResearchSettings, LOCAL] = Field(default_factory=ResearchSettings)
    evolve: Annotated[EvolveSettings, LOCAL] = Field(default_factory=EvolveSettings)
    model: Annotated[ModelSettings, LOCAL] = Field(default_factory=ModelSettings)
    gates: Annotated[dict[str, Gate], LOCAL] = {}
    coder: Annotated[CoderSettings, LOCAL] = Field(default_factory=CoderSettings)
    repair: Annotated[RepairSettings, LOCAL] = Field(default_factory=RepairSettings)

    def skill(self, key: str) -> SkillSettings | None:
        """Return `[skills.NAME]` for a skill, whose key may hold its labels."""
        return self.skills.get(key) or self.skills.get(plain_name(key))

    def for_skill(self, skill: str, process: Mapping[str, Any] | None = None) -> MonitorConfig:
        """Return a skill's settings. `[skills.NAME]` overrides the process's, which override `[monitor]`."""
        overrides = dict(process or {})
        if own := self.skill(skill):
            overrides |= own.model_dump(exclude_unset=True, include=set(MonitorConfig.model_fields))
        return self.monitor.model_copy(update=overrides) if overrides else self.monitor

    def fleet_wide(self) -> dict[str, Any]:
        return _part(self, local=False)

    def under(self, fleet: FleetSettings) -> Self:
        """Return the fleet's values with this workspace's local ones, and with everyone's privacy.

        Keys from a later release are ignored.
        """
        shared = self.model_validate(fleet.values, extra="ignore")
        values = merge(shared.fleet_wide(), _part(self, local=True))
        if others := [it for it in (self.privacy(), *fleet.privacy.values()) if it != Privacy()]:
            values = merge(values, _strictest([shared.privacy(), *others], shared.skills))
        return self.model_validate(values)

    def privacy(self) -> Privacy:
        usual = self.monitor.capture_inputs
        skills = {name: not usual for name in self.skills if self.for_skill(name).capture_inputs != usual}
        return Privacy(list(self.redaction.patterns), usual, skills)


def _strictest(wishes: list[Privacy], skills: Iterable[str]) -> dict[str, Any]:
    """Return the settings that hide whatever any of these workspaces would."""
    usual = all(it.capture_inputs for it in wishes)
    named = {*skills, *(name for it in wishes for name in it.skills)}
    captured = {name: all(it.captures(name) for it in wishes) for name in named}
    return {
        "redaction": {"patterns": list(dict.fromkeys(pattern for it in wishes for pattern in it.patterns))},
        "monitor": {"capture_inputs": usual},
        "skills": {name: {"capture_inputs": it} for name, it in captured.items() if not (it and usual)},
    }


def _part(section: SettingsSection, *, local: bool) -> dict[str, Any]:
    """Return either the local or the fleet-wide values that were set in a section."""
    part: dict[str, Any] = {}
    for key, dumped in section.model_dump(mode="json", exclude_unset=True).items():
        value = getattr(section, key)
        if LOCAL in type(section).model_fields[key].metadata:
            part |= {key: dumped} if local else {}
        elif isinstance(value, SettingsSection):
            part[key] = _part(value, local=local)
        elif isinstance(value, dict) and all(isinstance(inner, SettingsSection) for inner in value.values()):
            part[key] = {name: kept for name, inner in value.items() if (kept := _part(inner, local=local))}
        elif not local:
            part[key] = dumped
    return {key: value for key, value in part.items() if value != {}}


def merge(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged
