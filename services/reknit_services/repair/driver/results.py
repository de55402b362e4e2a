"""Results as text to compare, and as data that carries them from the patched code to the unchanged check."""

from __future__ import annotations

import json
import sys
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import reduce
from pathlib import PurePath
from typing import Any
from uuid import UUID

_TEXTS = (Decimal, UUID, PurePath)


def spelled(value: Any) -> str:
    try:
        return json.dumps(value, sort_keys=True, default=_plain, ensure_ascii=False)
    except (TypeError, ValueError):
        return repr(value)


def _plain(value: Any) -> Any:
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=spelled)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, (date, time)):
        return value.isoformat()
    return str(value) if isinstance(value, _TEXTS) else _fields(value) or repr(value)


def _fields(value: Any) -> dict[str, Any]:
    names = getattr(value, "__struct_fields__", None) or getattr(value, "__dataclass_fields__", None)
    return {name: getattr(value, name) for name in names or getattr(value, "__dict__", ())}


def packed(value: Any) -> Any:
    """Return a value as JSON that names its classes. It raises if the value is not data."""
    kind = type(value)
    if kind in (str, int, float, bool, type(None)):
        return value
    if isinstance(value, Enum):
        data = packed(value.value)
    elif isinstance(value, dict):
        data = [[packed(key), packed(item)] for key, item in value.items()]
    elif isinstance(value, (list, tuple, set, frozenset, bytes)):
        data = list(map(packed, value))
    elif isinstance(value, timedelta):
        data = value.total_seconds()
    elif isinstance(value, (date, time, *_TEXTS)):
        data = _plain(value)
    elif not (data := {name: packed(item) for name, item in _fields(value).items()}):
        raise TypeError(f"a {kind.__name__} is not data")
    return [kind.__module__, kind.__qualname__, data]


def unpacked(value: Any) -> Any:
    """Undo `packed`, with only those classes that the unchanged code has loaded."""
    if not isinstance(value, list):
        return value
    module, name, data = value
    kind: Any = reduce(getattr, name.split("."), sys.modules[module])
    if issubclass(kind, Enum):
        return kind(unpacked(data))
    if issubclass(kind, dict):
        made = kind()
        made.update({unpacked(key): unpacked(item) for key, item in data})
        return made
    if issubclass(kind, (list, tuple, set, frozenset, bytes)):
        return getattr(kind, "_make", kind)(list(map(unpacked, data)))
    if issubclass(kind, timedelta):
        return kind(seconds=data)
    if issubclass(kind, (date, time, *_TEXTS)):
        return getattr(kind, "fromisoformat", kind)(data)
    fields = {name: unpacked(item) for name, item in data.items()}
    if hasattr(kind, "model_construct") or hasattr(kind, "__struct_fields__"):
        return getattr(kind, "model_construct", kind)(**fields)
    made = object.__new__(kind)
    for name, item in fields.items():
        object.__setattr__(made, name, item)
    return made
