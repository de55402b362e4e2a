"""The `[server]`, `[storage]`, `[console]`, `[notify]` and `[hooks]` settings."""

from typing import Annotated

from pydantic import Field

from reknit import limits
from reknit.settings.section import SettingsSection

Token = Annotated[str, Field(min_length=16, pattern=r"^[\w.~-]+$")]


class ServerSettings(SettingsSection):
    binary: str | None = None  # The nats-server program that `reknit up` runs.
    host: str = "127.0.0.1"  # The address on which that server listens.
    port: int | None = Field(None, ge=0, le=65535)  # Its port: 4222 by default, or 0 for any free one.
    sync_always: bool = False  # Whether it syncs every write to disk.
    replicas: int = Field(1, ge=1, le=5)  # The copies of each stream and bucket in a cluster.


class StorageSettings(SettingsSection):
    history_days: float = Field(30, gt=0)  # How long events, finished orders and their results are kept.
    max_events: int | None = Field(None, ge=100)  # The room for events: 5,000,000 on a new bus.
    max_orders: int | None = Field(None, ge=10)  # The room for orders: 2,000,000 on a new bus.
    # The room for large results, each of which takes one more than its size in 128 KiB: 100,000 on a new bus.
    max_result_chunks: int | None = Field(None, ge=10)


class ConsoleSettings(SettingsSection):
    host: str = "127.0.0.1"  # The address on which the console listens.
    port: int | None = Field(None, ge=0, le=65535)  # Its port: by default 8420, or a free one if taken.
    names: tuple[str, ...] = ()  # The host names that it accepts besides loopback's.
    # Its address in notifications' links. The default is where it listens on the notifier's machine.
    url: str | None = Field(None, pattern=r"^https?://[^\s/?#]+/?$")
    token: Token | None = None  # The token for its pages. By default one is generated.
    intake_token: Token | None = None  # The token for `/v1/...`. By default one is generated.


class NotifySettings(SettingsSection):
    urls: tuple[str, ...] = ()  # The Apprise URLs that get notifications.
    gather_seconds: float = Field(5, ge=0, le=3600)  # How long to wait for more news before sending.
    quiet_seconds: float = Field(60, ge=0, le=86400)  # The least time between two messages.


class HookSettings(SettingsSection):
    # The role whose lessons agents get, and for which their corrections hold. The default is every role.
    role: str | None = Field(None, min_length=1, max_length=limits.NAME_BYTES)
    ignore: list[str] = []  # Patterns of skill names that hooks do not record.
