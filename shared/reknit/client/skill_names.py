"""A skill's default name, and telling whether two functions that have one are the same."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from reknit.client import capture


class Definition(NamedTuple):
    """Where a function was defined."""

    qualified_name: str
    origin: str  # its file or, in a notebook, its module
    source: tuple[str, int]  # the text that was compiled: a file's name, and when that was last changed
    line: int

    @classmethod
    def of(cls, function: Callable[..., object]) -> "Definition":
        function = capture.unwrapped(function)
        named: Any = function if hasattr(function, "__qualname__") else type(function)
        code = capture.code_of(function)
        file, origin, changed = code.co_filename if code else "", str(named.__module__), 0
        with suppress(OSError, ValueError):
            changed, origin = Path(file or "\0").stat().st_mtime_ns, file
        return cls(named.__qualname__, origin, (file, changed), code.co_firstlineno if code else 0)

    @property
    def name(self) -> str:
        """The function's name, with its class if it has one."""
        return self.qualified_name.rpartition("<locals>.")[2]

    def replaces(self, earlier: "Definition") -> bool:
        """Return whether this is the same function, perhaps edited and loaded again."""
        return self[:2] == earlier[:2] and (self.line == earlier.line or self.source != earlier.source)

    def __str__(self) -> str:
        return f"{self.qualified_name} in {self.origin}, line {self.line}"
