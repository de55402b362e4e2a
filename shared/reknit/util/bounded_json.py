"""Any Python value as bounded JSON, without running any of the value's own code."""

from collections.abc import Callable
from itertools import islice
from math import isfinite
from typing import Any

from reknit.util import typed_values
from reknit.util.text import TRIMMED, trim

_DEPTH = 32
_KEY_BYTES = 256
_KEYS_IN_A_SHAPE = 12
_LEAST_TEXT = 48
_DATA = (str, bytes, bytearray, int, float, dict, list, tuple, set, frozenset)


def snapshot(value: object, budget: int, shorten: Callable[[str, int], str] = trim) -> tuple[Any, bool]:
    """Return a copy that takes about `budget` bytes at most, and whether it is the whole value.

    What JSON cannot hold, or there is no room for, becomes its shape.
    """
    copier = _Copier(budget, shorten)
    return copier.copy(value, 0), not copier.gaps


def arguments(
    given: dict[str, Any], budget: int, shorten: Callable[[str, int], str] = trim
) -> tuple[Any, bool, list[str]]:
    """Return a snapshot of a call's arguments, and the names of those that are live objects and not data.

    It counts as whole if nothing but those objects is missing.
    """
    copier = _Copier(budget, shorten)
    copy = copier.copy(given, 0)
    live = [name for name, it in given.items() if type(it) not in _DATA and copy.get(name) == shape(it)]
    return copy, copier.gaps == len(live), live


def shape(value: object) -> str:
    kind = type(value)
    if isinstance(value, dict) and issubclass(kind, dict):
        keys = sorted(key[:40] for key in islice(dict.keys(value), 1000) if type(key) is str)
        more = ", ..." if dict.__len__(value) > len(keys[:_KEYS_IN_A_SHAPE]) else ""
        return f"{{dict, keys={keys[:_KEYS_IN_A_SHAPE]}{more}}}"
    name = type.__dict__["__name__"].__get__(kind)[:80]
    if kind in (list, tuple, set, frozenset, bytes, bytearray, str):
        return f"{{{name}, len={len(value)}}}"  # type: ignore[arg-type]
    return f"{{{name}}}"


class _Copier:
    def __init__(self, budget: int, shorten: Callable[[str, int], str]) -> None:
        self.gaps = 0  # how many parts are missing from the copy
        self._objects = 0  # how many of those are live objects
        self._left = budget
        self._shorten = shorten
        self._inside: set[int] = set()

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self._left -= 4
        if value is None or kind is bool:
            return value
        if kind is str:
            return self._text(value)
        if (kind is int and -(2**63) <= value < 2**64) or (kind is float and isfinite(value)):
            self._left -= len(repr(value))
            return value
        if depth < _DEPTH and id(value) not in self._inside:
            self._inside.add(id(value))
            copied = self._compound(value, depth + 1)
            self._inside.remove(id(value))
            if copied is not value:
                return copied
        self.gaps += 1
        self._objects += kind not in _DATA
        return self._text(repr(value) if kind is float else shape(value))

    def _compound(self, value: Any, depth: int) -> Any:
        """Copy a container or a typed value. Return the value itself if it is neither."""
        if issubclass(type(value), dict | list | tuple):
            return self._dict(value, depth) if issubclass(type(value), dict) else self._list(value, depth)
        if (plain := typed_values.plain(value)) is not value:
            return self.copy(plain, depth)
        if (fields := typed_values.fields(value)) is None:
            return value
        before = self.gaps, self._objects, self._left
        copied = self._dict(fields, depth)
        if self._objects == before[1]:
            return copied
        self.gaps, self._objects, self._left = before  # it holds a connection or the like, so it is no data
        return value

    def _text(self, text: str) -> str:
        kept = trim(text, max(self._left, _LEAST_TEXT))
        if kept != text:  # take half of what is left, so that later arguments still show
            self.gaps += 1
            kept = self._shorten(text, max(self._left // 2, _LEAST_TEXT))
        self._left -= len(kept.encode())
        return kept

    def _dict(self, value: dict[Any, Any], depth: int) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        for key, item in list(islice(dict.items(value), max(self._left // 4, 0) + 2)):
            if self._left <= 0:
                return copied | {TRIMMED.strip(): self._rest(dict.__len__(value) - len(copied))}
            plain = key if type(key) is str else typed_values.plain(key)
            name = plain if type(plain) is str else str(self.copy(plain, _DEPTH))
            name = name if trim(name, _KEY_BYTES) == name else self._shorten(name, _KEY_BYTES)
            self.gaps += not (type(plain) is str and name == plain)
            self._left -= len(name.encode())
            copied[name] = self.copy(item, depth)
        return copied

    def _list(self, value: Any, depth: int) -> list[Any]:
        base: Any = list if issubclass(type(value), list) else tuple
        copied: list[Any] = []
        for item in base.__iter__(value):
            if self._left <= 0:
                return [*copied, f"{TRIMMED.strip()} {self._rest(base.__len__(value) - len(copied))}"]
            copied.append(self.copy(item, depth))
        return copied

    def _rest(self, count: int) -> str:
        self.gaps += 1
        return f"{count} more"
