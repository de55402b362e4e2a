"""Removing secrets and personal data from text and from JSON values."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar, cast
from urllib.parse import quote

from reknit.diagnosis.redaction.assignments import find_assignments
from reknit.diagnosis.redaction.contacts import phones_in, replace_contacts
from reknit.diagnosis.redaction.names import is_secret
from reknit.diagnosis.redaction.numbers import find_numbers, is_card, is_named_number
from reknit.diagnosis.redaction.shapes import Span, find_shapes
from reknit.diagnosis.redaction.tokens import find_tokens
from reknit.limits import JSON_DEPTH, KIB

T = TypeVar("T")

REDACTED = "[REDACTED]"

_MARKER = re.compile(re.escape(REDACTED))
_PASSES = 4
_DEEPEST = 2 * JSON_DEPTH
_LONGEST_CACHED = 32 * KIB
_SHORTEST_SECRET = 6
_REMEMBERED_VARIABLES = 512


class Redactor:
    """Finds secrets by name, by shape, by the user's patterns and among this process's variables.

    Numbers of cards, bank accounts and national ids count as secrets. For contacts, see `with_stand_ins`.
    A pattern with a group named `secret` loses only that group. One redactor may serve many threads.
    """

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._cached = lru_cache(maxsize=256)(self._redact)
        self._environment: dict[Any, Any] = {}
        self._variables: tuple[str, ...] = ()
        self._known()

    def text(self, text: str, also: Iterable[str] = ()) -> str:
        """Return the text without its secrets, nor any in `also`, which is for the result of `secrets_in`."""
        return self._text(text, (*self._known(), *also))

    def value(self, value: Any, also: Iterable[str] = ()) -> Any:
        """Return a copy of a JSON value without its secrets, equal to it if it had none."""
        return self._value(value, (*self._known(), *also), 0)

    def _known(self) -> tuple[str, ...]:
        """Return the values of secret-named variables, former ones included."""
        # Comparing the undecoded mapping takes a microsecond; walking os.environ takes a hundred.
        current = getattr(os.environ, "_data", os.environ)
        if current != self._environment:
            snapshot = dict(current)
            variables = {os.fsdecode(name): os.fsdecode(value) for name, value in snapshot.items()}
            found = dict.fromkeys([*secrets_in(variables), *self._variables])
            self._variables = tuple(found)[:_REMEMBERED_VARIABLES]
            self._environment = snapshot
        return self._variables

    def _text(self, text: str, known: tuple[str, ...]) -> str:
        return (self._cached if len(text) <= _LONGEST_CACHED else self._redact)(text, known)

    def _redact(self, text: str, known: tuple[str, ...]) -> str:
        """Redact until nothing changes, since removing one secret can lay bare another."""
        for _ in range(_PASSES):
            cleaned = _cover(text, list(self._spans(text, known)))
            if cleaned == text:
                return text
            text = cleaned
        return REDACTED

    def _spans(self, text: str, known: tuple[str, ...]) -> Iterator[Span]:
        lowered = text.encode("ascii", "replace").lower().decode()  # unlike str.lower, keeps every offset
        yield from find_shapes(text, lowered)
        yield from find_assignments(text, lowered)
        yield from find_tokens(text)
        yield from find_numbers(text)
        for secret in known:
            if secret in text:
                yield from (match.span() for match in re.finditer(re.escape(secret), text))
        for pattern in self._patterns:
            group = pattern.groupindex.get("secret", 0)
            yield from (match.span(group) for match in pattern.finditer(text))

    def _value(self, value: Any, known: tuple[str, ...], depth: int) -> Any:
        if isinstance(value, str):
            return self._text(value, known)
        if type(value) is int and 10**13 <= value < 10**19 and is_card(str(value)):
            return REDACTED
        if not isinstance(value, dict | list | tuple):
            return value
        if depth > _DEEPEST:
            return REDACTED
        items = [
            REDACTED if secret else self._value(item, known, depth + 1) for item, secret in _items(value)
        ]
        if isinstance(value, dict):
            return dict(zip(self._keys(value, known), items, strict=True))
        items = _without_program_secrets(items)
        return items if isinstance(value, list) else tuple(items)

    def _keys(self, keys: Iterable[Any], known: tuple[str, ...]) -> Iterator[Any]:
        """Yield redacted keys, numbered so that they stay distinct."""
        for number, key in enumerate(keys):
            cleaned = self._text(key, known) if isinstance(key, str) else key
            yield key if cleaned == key else f"{REDACTED} {number}"


def with_stand_ins(value: T) -> T:
    """Return a copy of text, or of a JSON value, with a stand-in for each email address and phone number.

    Give it all that belongs together: a number that one part shows to be a phone's is replaced in every part.
    """
    return cast(T, _with_stand_ins(value, frozenset(phones_in(value)), 0))


def _with_stand_ins(value: Any, phones: frozenset[str], depth: int) -> Any:
    if isinstance(value, str):
        return replace_contacts(value, phones)
    if type(value) is int and phones:
        return int(replace_contacts(str(value), phones))
    if not isinstance(value, dict | list | tuple):
        return value
    if depth > _DEEPEST:
        return REDACTED
    inside = partial(_with_stand_ins, phones=phones, depth=depth + 1)
    if isinstance(value, dict):
        return {inside(key): inside(item) for key, item in value.items()}
    return [*map(inside, value)] if isinstance(value, list) else tuple(map(inside, value))


def secrets_in(value: Any, *, _depth: int = 0, _named: bool = False) -> list[str]:
    """Return the strings that a JSON value holds under secret names. An error may repeat them unnamed."""
    if isinstance(value, str):
        plain_word = len(value) < 8 and value.isalpha()
        is_path = value.startswith(("/", "~/", "./")) and ("." in value or value.islower())
        if not _named or len(value) < _SHORTEST_SECRET or plain_word or is_path:
            return []
        encoded = b64encode(value.encode(errors="replace")).decode().rstrip("=")
        escaped = json.dumps(value)[1:-1], repr(value)[1:-1], quote(value, safe="", errors="replace")
        return list(dict.fromkeys([value, *escaped, encoded]))
    if type(value) is int and _named and 10**5 <= value < 10**30:
        return [str(value)]
    if not isinstance(value, dict | list | tuple) or _depth > _DEEPEST:
        return []
    inherited = _named and not isinstance(value, dict)
    return [
        found
        for item, secret in _items(value)
        for found in secrets_in(item, _depth=_depth + 1, _named=secret or inherited)
    ]


def _items(container: dict[Any, Any] | Sequence[Any]) -> Iterator[tuple[Any, bool]]:
    """Yield each item, and whether what stands beside it says that it is a secret."""
    names: Iterable[Any]
    if isinstance(container, dict):
        items = list(container.values())
        label = container.get("name", container.get("key"))  # {"name": "API_KEY", "value": ...}
        place = container.get("loc")  # {"loc": ["body", "password"], "input": ...}
        labels = {"value": label, "input": place[-1] if place and isinstance(place, list | tuple) else None}
        names = (labels.get(key, key) for key in container)
    else:
        items = list(container)
        is_pair = len(items) == 2 and all(isinstance(item, str) for item in items) and _is_name(items[0])
        names = [None, *(item if is_pair or _is_flag(item) else None for item in items)]
        names = [None if _is_flag(item) else name for name, item in zip(names, items, strict=False)]
    for name, item in zip(names, items, strict=True):
        is_named = (
            isinstance(name, str)
            and REDACTED not in name
            and (is_secret(name) or is_named_number(name, item))
        )
        yield item, is_named and _says_something(item)


def _is_name(text: str) -> bool:
    return text.replace("-", "_").isidentifier()


def _is_flag(item: Any) -> bool:
    return isinstance(item, str) and item.startswith("-") and _is_name(item)


def _says_something(item: Any) -> bool:
    return not isinstance(item, bool) and item not in (None, "", [], {})


def _without_program_secrets(items: list[Any]) -> list[Any]:
    """Redact the secrets that show only in a whole command line, such as `curl -u name:password`."""
    if not all(isinstance(item, str) for item in items) or not any(item[:1] == "-" for item in items):
        return items
    line = " ".join(items)
    spans = sorted(find_shapes(line, line.lower()), reverse=True)
    cleaned, start = [], 0
    for item in items:
        inside = []
        while spans and spans[-1][0] < start + len(item):
            first, last = spans.pop()
            inside.append((max(first - start, 0), last - start))
        cleaned.append(_cover(item, inside))
        start += len(item) + 1
    return cleaned


def _cover(text: str, spans: list[Span]) -> str:
    """Put one marker over each run of overlapping spans and earlier markers."""
    if not spans:
        return text
    pieces, done = [], 0
    for start, end in sorted([*spans, *(match.span() for match in _MARKER.finditer(text))]):
        if done <= start < end:
            pieces += [text[done:start], REDACTED]
        if start < end:
            done = max(done, end)
    return "".join([*pieces, text[done:]])
