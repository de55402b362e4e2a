"""The `[server]`, `[console]`, `[notify]` and `[hooks]` settings."""

from typing import Annotated

from pydantic import Field

from reknit import limits
from reknit.settings.section import SettingsSection

Token = Annotated[str, Field(min_length=16, pattern=r"^[\w.~-]+$")]


class ServerSettings(SettingsSection):
    binary: str | None = None
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65535)
    sync_always: bool = False
    replicas: int = Field(1, ge=1, le=5)


class ConsoleSettings(SettingsSection):
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65535)
    names: tuple[str, ...] = ()  # besides loopback's, the host names by which browsers and agents reach it
    token: Token | None = None
    intake_token: Token | None = None


class NotifySettings(SettingsSection):
    urls: tuple[str, ...] = ()
    gather_seconds: float = Field(5, ge=0, le=3600)
    quiet_seconds: float = Field(60, ge=0, le=86400)


class HookSettings(SettingsSection):
    role: str | None = Field(None, min_length=1, max_length=limits.NAME_BYTES)
    ignore: list[str] = Field(default_factory=list)
