"""`[server]`: the nats-server that `reknit up` starts, and how any server stores what is ours."""

from pydantic import Field

from reknit.settings.section import Section


class ServerSettings(Section):
    binary: str | None = None
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65535)
    sync_always: bool = False
    replicas: int = Field(1, ge=1, le=5)
