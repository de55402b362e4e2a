"""What every event has, and how to subscribe to some kinds of them."""

from typing import Protocol, TypeVar

import msgspec

from reknit.errors import Rejected
from reknit.model.places import SetAside, Topic
from reknit.model.streams import EVENTS
from reknit.util import codec
from reknit.util.names import new_id


class Event(msgspec.Struct, kw_only=True, tag_field="type"):
    """Something that happened, announced on `reknit.event.<tag>.<name>`.

    A subclass gives `tag="noun.verb"` and its own fields. `cause` is the id of the event that led
    to this one, and `refs` holds the other ids (ticket, order, ...) by which `reknit why` finds it.
    """

    name: str
    summary: str
    cause: str | None = None
    refs: list[str] = []
    id: str = msgspec.field(default_factory=new_id)
    ts: float = 0  # set when it is stored

    @classmethod
    def prefix(cls) -> str:
        return f"reknit.event.{cls.__struct_config__.tag}."


class AnyEvent(msgspec.Struct, kw_only=True):
    """The fields that all events share, for readers that take every kind."""

    id: str
    type: str
    ts: float
    name: str
    summary: str
    cause: str | None = None
    refs: list[str] = []


def read_event(data: bytes) -> AnyEvent | None:
    """Decode any event. Return None if something else was published on an event's subject."""
    try:
        return codec.decode(data, AnyEvent)
    except Rejected:
        return None


E = TypeVar("E", bound=Event)


class HasEvents(Protocol):
    """A record that remembers the id of its latest event."""

    event: str | None


def chain(record: HasEvents, event: E) -> E:
    """Make an event the record's latest, and return it. Unless it names a cause, the one before is that."""
    event.cause, record.event = event.cause or record.event, event.id
    return event


def events(*kinds: type[E]) -> Topic[E]:
    """Return the topic of these kinds of event, in the order in which they happened."""
    by_tag = {kind.__struct_config__.tag: kind for kind in kinds}

    def decode(data: bytes, _name: str, _set_aside: SetAside) -> E:
        return codec.decode(data, by_tag.get(codec.decode(data, AnyEvent).type, kinds[0]))

    return Topic(EVENTS, tuple(kind.prefix() for kind in kinds), decode)
