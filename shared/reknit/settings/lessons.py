"""`[lessons]`, `[reflection]` and `[model]`."""

from pydantic import Field

from reknit.settings.section import Section


class LessonSettings(Section):
    holdout: float = Field(0, ge=0, lt=1)


class ReflectionSettings(Section):
    trusted: list[str] | None = None


class ModelSettings(Section):
    name: str | None = None
