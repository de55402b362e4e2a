"""Reading an artifact as leniently as the programs that load it do."""

import json
import re
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import yaml
from yaml import CollectionEndEvent, CollectionStartEvent

from reknit.artifacts.kinds import Kind
from reknit.errors import UNPARSABLE, Rejected
from reknit.limits import JSON_DEPTH

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FRONT = re.compile(r"\A---[ \t]*\n(.*?)^---[ \t]*$\n?", re.S | re.M)
_ENTRY = re.compile(r"^([\w-]+):[ \t]*(.*(?:\n(?![\w-]+:).*)*)", re.M)
_HEADER = re.compile(r"\A(?:#!.*\n)?\s*(?:['\"]use strict['\"];?\s*)?(/\*(?s:.*?)\*/|(?:(?://|#).*\n)+)")
_TAG = re.compile(r"^@(\w+)[ \t]+(.*(?:\n[^@\n].*)*)", re.M)
_NAME = re.compile(r"[^\s,()\[\]'\"]+(?:\([^)]*\))?")


@dataclass(frozen=True)
class ParsedArtifact:
    type: Kind
    text: str
    fields: dict[str, Any] = field(default_factory=dict)  # front matter, a hook's tags, or the schema itself
    body: str = ""
    flaw: str | None = None  # read all the same
    fault: str | None = None  # could not be read

    @property
    def description(self) -> str:
        """The artifact's own description, or else its first paragraph of prose."""
        if isinstance(own := self.fields.get("description"), str) and own.strip():
            return own.strip()
        paragraphs = (text.strip() for text in self.body[:3000].split("\n\n"))
        return next((text for text in paragraphs if text[:1].isalpha()), "")

    @property
    def tools(self) -> list[str]:
        return self.names("allowed-tools") or self.names("tools")

    def names(self, key: str) -> list[str]:
        """Return a field as a list, whether it is written as one or as text with commas or spaces."""
        value = self.fields.get(key)
        items = value if isinstance(value, list) else [value]
        return [
            name for item in items if isinstance(item, str) for name in _NAME.findall(item) if name != "-"
        ]


def plain(text: str) -> str:
    """Return a text with no byte order mark, and with line feeds alone."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read(kind: Kind, text: str) -> ParsedArtifact:
    text = plain(text)
    if kind == "schema":
        return _schema(text)
    if kind == "hook":
        header = found[1] if (found := _HEADER.match(text)) else ""
        prose = re.sub(r"(?m)^[ \t]*(?:/\*+|\*/|\*|//|#)[ \t]?|[ \t]*\*/$", "", header)
        return ParsedArtifact(
            kind, text, {tag: " ".join(words.split()) for tag, words in _TAG.findall(prose)}, prose
        )
    if not (front := _FRONT.match(text)):
        late = _FRONT.match(text.lstrip())
        fault = "its front matter must start on the first line" if late else None
        return ParsedArtifact(kind, text, {}, text, fault=fault)
    body = text[front.end() :]
    if isinstance(fields := _yaml(front[1]), dict):
        return ParsedArtifact(kind, text, fields, body)
    loose = {key: _loose(key, value) for key, value in _ENTRY.findall(front[1])}
    flaw = "its front matter is not valid YAML; put values that hold a colon or start with * in quotes"
    return ParsedArtifact(kind, text, loose, body, flaw=flaw if front[1].strip() else None)


def _schema(text: str) -> ParsedArtifact:
    try:
        value = json.loads(text)
    except UNPARSABLE as error:
        return ParsedArtifact("schema", text, fault=f"it is not JSON: {error}")
    if not isinstance(value, dict):
        return ParsedArtifact("schema", text, fault="it is not a JSON object")
    return ParsedArtifact("schema", text, value)


def load_yaml(text: str) -> Any:
    try:
        if _is_too_deep(text):
            raise Rejected(f"the YAML is nested more than {JSON_DEPTH} deep")
        return yaml.load(text, _LOADER)
    except (yaml.YAMLError, LookupError, AttributeError, *UNPARSABLE) as error:
        raise Rejected(f"not YAML: {error}") from None


def _yaml(text: str) -> object:
    try:
        return load_yaml(text)
    except Rejected:
        return None


def _is_too_deep(text: str) -> bool:
    """Return whether the YAML nests so deeply that the C loader would crash the process."""
    events = yaml.parse(text, _LOADER) if len(text) > 1000 else ()
    steps = (isinstance(it, CollectionStartEvent) - isinstance(it, CollectionEndEvent) for it in events)
    return any(depth > JSON_DEPTH for depth in accumulate(steps))


def _loose(key: str, value: str) -> object:
    parsed = _yaml(f"{key}: {value}")
    return parsed.get(key) if isinstance(parsed, dict) else " ".join(value.split())
