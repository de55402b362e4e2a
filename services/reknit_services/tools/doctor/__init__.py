"""The checks of `reknit doctor`."""

from typing import Literal

import msgspec


class Checkup(msgspec.Struct):
    """The result of one check. A warning is about something you may not use; a failure is a real fault."""

    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str | None = None
