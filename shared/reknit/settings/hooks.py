"""`[hooks]`."""

from pydantic import Field

from reknit import limits
from reknit.settings.section import Section


class HookSettings(Section):
    role: str | None = Field(None, min_length=1, max_length=limits.NAME_BYTES)
    ignore: list[str] = Field(default_factory=list)
