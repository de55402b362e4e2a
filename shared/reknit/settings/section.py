"""What all sections of the settings share."""

from pydantic import BaseModel, ConfigDict

LOCAL = "local"
"""Marks a setting, as `Annotated[T, LOCAL]`, that never travels over the bus: a path, command or key."""


class SettingsSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
