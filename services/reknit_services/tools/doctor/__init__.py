"""The checks of `reknit doctor`."""

from typing import Literal

import msgspec


class Checkup(msgspec.Struct):
    """A warning is about something that you may not use; a failure is about something that is broken."""

    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str | None = None
