"""Reading models, enums, dates and the like as plain data, without running a method that their class adds."""

import re
import sys
from datetime import date, datetime, time, timedelta
from enum import Enum
from pathlib import PurePath
from typing import Any

from msgspec import Struct

HIDDEN = "[REDACTED]"

_CONTEXT = re.compile(r"(?:Context|ContextWrapper|ToolRuntime)(?:\[|$)")
_SECRETS = ("SecretStr", "SecretBytes", "Secret")


def plain(value: Any) -> Any:
    """Return a value as JSON would hold it, one level deep. Any other kind is returned as it is."""
    kind = type(value)
    if issubclass(kind, Enum):
        return object.__getattribute__(value, "_value_")
    for moment in (datetime, date, time):
        if issubclass(kind, moment):
            return moment.isoformat(value)
    if issubclass(kind, timedelta):
        return timedelta.total_seconds(value)
    if kind in (set, frozenset):
        return sorted(value, key=_order) if len(value) <= 4096 else value
    for text in (PurePath, _loaded("decimal", "Decimal"), _loaded("uuid", "UUID")):
        if text and issubclass(kind, text):
            return text.__str__(value)
    if (url := _loaded("pydantic.networks", "AnyUrl")) and issubclass(kind, url):
        return url.__str__(value)
    secrets = filter(None, (_loaded("pydantic.types", name) for name in _SECRETS))
    return HIDDEN if issubclass(kind, tuple(secrets)) else value


def fields(value: Any) -> dict[str, Any] | None:
    """Return the fields of a dataclass, pydantic model or msgspec struct, or None for anything else.

    A field that its class keeps out of `repr` is hidden. A framework's context is no input, and has none.
    """
    kind = type(value)
    if _CONTEXT.search(type.__dict__["__name__"].__get__(kind)):
        return None
    extra = None
    if declared := _of_class(kind, "__pydantic_fields__"):
        extra = object.__getattribute__(value, "__pydantic_extra__") if _is_a_model(kind) else None
    shown = dict.fromkeys(kind.__struct_fields__ if issubclass(kind, Struct) else (), True)
    for name, field in (declared or _of_class(kind, "__dataclass_fields__") or {}).items():
        if getattr(getattr(field, "_field_type", None), "name", "_FIELD") == "_FIELD":  # no ClassVar
            shown[name] = field.repr
    try:
        found = {name: object.__getattribute__(value, name) if it else HIDDEN for name, it in shown.items()}
    except AttributeError:
        return None
    return found | (extra or {}) if found else None


def _is_a_model(kind: type) -> bool:
    return _of_class(kind, "__pydantic_extra__") is not None


def _of_class(kind: type, name: str) -> Any:
    classes = type.__dict__["__mro__"].__get__(kind)
    namespaces = (type.__dict__["__dict__"].__get__(each) for each in classes)
    return next((namespace[name] for namespace in namespaces if name in namespace), None)


def _loaded(module: str, name: str) -> Any:
    """Return a class if its module is loaded. If it is not, no value can be of that class."""
    return getattr(sys.modules.get(module), name, None)


def _order(item: Any) -> str:
    item = item if type(item) in (set, frozenset) else plain(item)
    return repr(item) if type(item) in (str, int, float) else ""
