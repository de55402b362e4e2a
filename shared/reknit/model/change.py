"""What rules are given, and what they return."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from reknit.model.events import Event
from reknit.model.places import Bucket, Key, R, Topic

T = TypeVar("T")


class Position(NamedTuple):
    """A message's place in the order in which one reader takes them."""

    reader: str
    epoch: int  # when the stream was created, so that a new stream's sequences sort after an old one's
    seq: int

    @property
    def id(self) -> str:
        """The same on every delivery of this message, and on no other message."""
        return f"{self.epoch:x}-{self.seq}"


@dataclass(slots=True)
class Message(Generic[T]):
    name: str
    body: T
    arrived: float
    position: Position


@dataclass(frozen=True)
class Send:
    """Pass a message to other workers."""

    topic: Topic[Any]
    name: str
    body: object


@dataclass(frozen=True)
class Put:
    """Set a key of a public bucket: text as it is, None to delete, anything else as JSON."""

    bucket: Bucket
    key: Key
    value: object


Effect = Event | Send | Put


class Change(Generic[R]):
    """A record's next state (None deletes it), and effects that happen if and only if that is stored."""

    __slots__ = ("effects", "state")

    def __init__(self, state: R | None, *effects: Effect) -> None:
        self.state = state
        self.effects = effects
