"""`[lessons]`, `[reflection]` and `[model]`."""

from typing import Annotated

from pydantic import Field

from reknit.settings.section import LOCAL, SettingsSection
from reknit.util.times import DAY, HOUR


class LessonSettings(SettingsSection):
    budget: int = Field(4000, ge=0, le=100_000)
    holdout: float = Field(0, ge=0, lt=1)
    transient_seconds: float = Field(HOUR, gt=0, le=365 * DAY)
    stale_days: float = Field(90, gt=0, le=3650)
    max_lessons: int = Field(10_000, ge=1, le=100_000)
    caller_errors: int = Field(3, ge=1)
    promote_after: int = Field(3, ge=1)
    auto_promote: bool = False
    rewordings_per_day: int = Field(200, ge=0)
    embeddings: Annotated[bool | Annotated[str, Field(min_length=1)], LOCAL] = Field(
        True, union_mode="left_to_right"
    )
    skill_folders: Annotated[list[str] | None, LOCAL] = None


class ReflectionSettings(SettingsSection):
    trusted: list[str] | None = None
    confirmations: int = Field(3, ge=2, le=20)


class ModelSettings(SettingsSection):
    name: str | None = Field(None, pattern=r"^(anthropic|openai|ollama):.+")
    base_url: str | None = None
    api_key_env: str | None = None
    timeout_seconds: float = Field(60, gt=0)
