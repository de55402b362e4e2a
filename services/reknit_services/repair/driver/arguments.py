"""Rebuilding captured arguments from the entry's own annotations. No type that an input names is used."""

from __future__ import annotations

import dataclasses
import inspect
import sys
import types
import typing
from collections import abc
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

_JSON = (str, int, float, bool, type(None))
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))


def rebuilt(function: Any, captured: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments. One that does not fit its annotation stays as it was captured."""
    hints = _hints(inspect.unwrap(function))
    return {name: _or_as_it_is(value, hints.get(name, Any)) for name, value in captured.items()}


def _hints(owner: Any) -> dict[str, Any]:
    """Return the annotations that can be resolved. Those imported only for a type checker cannot."""
    hints = {}
    for each in reversed(owner.__mro__) if isinstance(owner, type) else [owner]:
        scope = getattr(each, "__globals__", None) or vars(sys.modules.get(each.__module__, sys))
        for name, hint in getattr(each, "__annotations__", {}).items():
            with suppress(Exception):
                holder = types.SimpleNamespace(__annotations__={name: hint})
                hints[name] = typing.get_type_hints(holder, dict(scope))[name]
    return hints


def _or_as_it_is(value: Any, hint: Any) -> Any:
    try:
        return _build(value, hint)
    except Exception:
        return value


def _build(value: Any, hint: Any) -> Any:
    """Return a value of the annotated type, or raise if the data is not of one."""
    hint = getattr(hint, "__supertype__", getattr(hint, "__value__", hint))  # a NewType, or an alias
    kind, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind is typing.Annotated:
        return _build(value, inner[0])
    if kind in _UNIONS:
        for option in sorted(inner, key=lambda it: it is not type(value) or it in (dict, list)):
            with suppress(Exception):
                return _build(value, option)
        raise TypeError("it fits no member of the union")
    if kind is typing.Literal:
        return next(it for it in inner if getattr(it, "value", it) == value)
    if hint is Any or not isinstance(kind, type):
        return value
    if issubclass(kind, Enum):
        return kind(tuple(value) if isinstance(value, list) else value)
    if isinstance(value, dict):
        return _from_object(value, kind, inner)
    if isinstance(value, list):
        return _from_array(value, kind, inner)
    return _from_scalar(value, kind)


def _from_scalar(value: Any, kind: Any) -> Any:
    if isinstance(value, kind) or (kind is float and type(value) is int):
        return value
    if kind is timedelta:
        return timedelta(seconds=value)
    if isinstance(value, str):
        if issubclass(kind, (datetime, date, time)):
            return kind.fromisoformat(value)
        if issubclass(kind, (Decimal, UUID, PurePath)) or kind.__module__ == "pydantic.networks":
            return kind(value)
        if kind.__name__ in ("AwareDatetime", "NaiveDatetime", "PastDatetime", "FutureDatetime"):
            return datetime.fromisoformat(value)
    raise TypeError(f"it is no {kind.__name__}")


def _from_array(items: list[Any], kind: Any, inner: tuple[Any, ...]) -> Any:
    if hasattr(kind, "_fields"):
        hints = _hints(kind)
        return kind(*map(_or_as_it_is, items, (hints.get(name, Any) for name in kind._fields)))
    is_fixed = kind is tuple and len(inner) == len(items) and ... not in inner
    built = list(map(_or_as_it_is, items, inner if is_fixed else [inner[0] if inner else Any] * len(items)))
    if kind in (tuple, set, frozenset):
        return kind(built)
    if kind in (abc.Set, abc.MutableSet):
        return set(built)
    if isinstance(built, kind):
        return built
    raise TypeError(f"it is no {kind.__name__}")


def _from_object(data: dict[str, Any], kind: Any, inner: tuple[Any, ...]) -> Any:
    if declared := getattr(kind, "model_fields", None):
        return _model(data, kind, declared)
    if dataclasses.is_dataclass(kind) or hasattr(kind, "__struct_fields__"):
        return _record(data, kind)
    if hasattr(kind, "__total__"):  # a TypedDict
        hints = _hints(kind)
        return {name: _or_as_it_is(value, hints.get(name, Any)) for name, value in data.items()}
    if not isinstance(data, kind):
        raise TypeError(f"it is no {kind.__name__}")
    keys, values = inner if len(inner) == 2 else (Any, Any)
    return {_or_as_it_is(key, keys): _or_as_it_is(value, values) for key, value in data.items()}


def _model(data: dict[str, Any], kind: Any, declared: dict[str, Any]) -> Any:
    """Build a pydantic model without its validators, which the captured values have been through."""
    if data.keys() - declared.keys() and kind.model_config.get("extra") != "allow":
        raise TypeError(f"it has other fields than {kind.__name__}")
    values = dict(data)
    for name, field in declared.items():
        if name in data or field.is_required():
            is_a_tag = typing.get_origin(field.annotation) is typing.Literal
            values[name] = (_build if is_a_tag else _or_as_it_is)(data[name], field.annotation)
    given = {name for name in values if name not in declared or values[name] != declared[name].default}
    return kind.model_construct(_fields_set=given, **values)


def _record(data: dict[str, Any], kind: Any) -> Any:
    """Build a dataclass or struct, and undo what its `__post_init__` did to the values a second time."""
    hints, is_a_struct = _hints(kind), hasattr(kind, "__struct_fields__")
    if data.keys() - set(kind.__struct_fields__ if is_a_struct else kind.__dataclass_fields__):
        raise TypeError(f"it has other fields than {kind.__name__}")
    values = {name: _or_as_it_is(value, hints.get(name, Any)) for name, value in data.items()}
    made = kind(
        **{name: it for name, it in values.items() if is_a_struct or kind.__dataclass_fields__[name].init}
    )
    assign = sys.modules["msgspec"].structs.force_setattr if is_a_struct else object.__setattr__
    for name, value in values.items():
        assign(made, name, value)
    return made


def is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(map(is_json, [*value, *value.values()]))
    return all(map(is_json, value)) if type(value) is list else type(value) in _JSON
