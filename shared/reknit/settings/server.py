"""`[server]`: the nats-server that `reknit up` starts."""

from pydantic import Field

from reknit.settings.section import Section


class ServerSettings(Section):
    binary: str | None = None
    port: int | None = Field(None, ge=0, le=65535)
    sync_always: bool = False
