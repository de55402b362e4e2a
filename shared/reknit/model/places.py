"""Typed names for places on the bus. Declaring one creates nothing; the runtime does that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any, Generic, Self, TypeVar

import msgspec

from reknit.util import codec, names

T = TypeVar("T")
Request = TypeVar("Request")
Reply = TypeVar("Reply")

Key = str | tuple[str, ...]
"""A name, or several, as people write them. The runtime escapes each and joins them with dots."""

SetAside = Callable[[str, bytes], None]
"""Given a reason and a part of a message, sends that part to the dead letters."""

PULL_MESSAGES = 10_000


@dataclass(frozen=True)
class Stream:
    """A log of messages. Those that every reader has handled go after `keep` seconds."""

    name: str
    subjects: tuple[str, ...]
    keep: float | None  # None makes it history, which is kept as `[storage]` says
    limit: int = 5_000_000
    awaits_reader: bool = False  # keep everything until some worker has subscribed
    evicts: bool = False  # at the limit, drop the oldest instead of refusing the newest
    rolls_up: bool = False  # a message may replace those before it on its subject
    pull: int = PULL_MESSAGES  # the most messages that a handler asks for at once


@dataclass(frozen=True)
class Bucket:
    """The KV bucket `reknit-<name>`, whose plain values outside programs read."""

    name: str
    limit: int = field(default=2_000_000, kw_only=True)
    history: int = field(default=1, kw_only=True)  # revisions kept of each key

    @property
    def stream(self) -> str:
        return f"KV_reknit-{self.name}"

    @property
    def prefix(self) -> str:
        return f"$KV.reknit-{self.name}."

    def subject(self, key: Key) -> str:
        return self.prefix + ".".join(map(names.escape, (key,) if isinstance(key, str) else key))

    def key_in(self, subject: str) -> tuple[str, ...]:
        return tuple(map(names.unescape, subject.removeprefix(self.prefix).split(".")))


class Record(msgspec.Struct, kw_only=True):
    """State that one worker owns and any may read."""

    def due(self) -> float | None:
        """Return when the owner's `on_due` handler should run: a timer that is stored with the state."""
        return None

    def tags(self) -> tuple[str, ...]:
        """Return a few names by which a listing can pass over the record without reading it."""
        return ()


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Table(Bucket, Generic[R]):
    """A bucket of records. `migrations[n]` turns the JSON of format `n` into that of `n + 1`."""

    kind: type[R]
    migrations: Mapping[int, Callable[[Any], Any]] = field(default_factory=dict, compare=False)

    @property
    def format(self) -> int:
        return len(self.migrations) + 1


@dataclass(frozen=True)
class Topic(Generic[T]):
    """Messages on `<prefix><name>`. Without a stream they reach only whoever is listening."""

    stream: Stream | None
    prefixes: tuple[str, ...]
    decode: Callable[[bytes, str, SetAside], T]

    @classmethod
    def of(cls, kind: type[T], stream: Stream | None, *prefixes: str) -> Self:
        return cls(stream, prefixes, lambda data, _name, _set_aside: codec.decode(data, kind))

    @property
    def filter(self) -> str:
        """One wildcard that covers every prefix; NATS 2.9 cannot filter by several."""
        return commonprefix(self.prefixes).rpartition(".")[0] + ".>"  # noqa: RUF071

    def subject(self, name: str) -> str:
        return self.prefixes[0] + names.escape(name)

    def name_in(self, subject: str) -> str | None:
        """Return the name that a subject carries, or None if the subject is not of this topic."""
        for prefix in self.prefixes:
            if subject.startswith(prefix):
                return names.unescape(subject[len(prefix) :])
        return None


@dataclass(frozen=True)
class Endpoint(Generic[Request, Reply]):
    """Request and reply on `reknit.api.<noun>.<verb>`."""

    name: str
    request: type[Request]
    reply: type[Reply]

    @property
    def subject(self) -> str:
        return f"reknit.api.{self.name}"

    def at(self, workspace_id: str) -> "Endpoint[Request, Reply]":
        """Return where one workspace's own worker serves it."""
        return Endpoint(f"{self.name}.{workspace_id}", self.request, self.reply)


class Nothing(msgspec.Struct):
    """A request or reply with nothing to say."""


class Readable(msgspec.Struct):
    """A reply whose fields can be read as attributes or by name, like its JSON."""

    def __getitem__(self, name: str) -> Any:
        if name not in self.__struct_fields__:
            raise KeyError(name)
        return getattr(self, name)
