"""Nodes: what they say of themselves, and what the dispatcher knows of them."""

from typing import Annotated

import msgspec

from reknit.errors import Rejected
from reknit.model.events import Event
from reknit.model.places import Endpoint, Record, Table, Topic
from reknit.settings.labels import Label
from reknit.util import names
from reknit.util.times import DAY

DEFAULT_POD = "default"
LEFT = "the node left while it held the order"
"""The error of an attempt whose node was shut down, and did not die."""


def check_names(*given: str | None) -> None:
    """Check names in a `__post_init__`, where msgspec turns a ValueError into a message about the field."""
    try:
        for name in given:
            if name is not None:
                names.check(name)
    except Rejected as rejection:
        raise ValueError(str(rejection)) from None


class Heartbeat(msgspec.Struct, kw_only=True, omit_defaults=True):
    roles: Annotated[list[str], msgspec.Meta(max_length=100)]
    agent: str | None = None
    pod: str | None = None
    project: Label | None = None  # with `env`, whose circuits and skill lessons apply to it
    env: Label | None = None
    capacity: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 1
    nodeId: str | None = None
    instance: str | None = None  # new with each process, so that a restart is noticed at once
    leaving: bool = False

    def __post_init__(self) -> None:
        check_names(*self.roles, self.agent, self.pod, self.instance)


class Hold(msgspec.Struct):
    """One unit of a node's capacity, taken for an attempt."""

    attempt: int
    since: float


class NodeState(Record, kw_only=True):
    nodeId: str
    agent: str
    pod: str
    roles: list[str]
    capacity: int
    project: str | None = None
    env: str | None = None
    instance: str | None = None
    replaced: list[str] = []  # earlier instances, which are not heard while this one is online
    online: bool = True
    has_left: bool = False  # it said so, and did not just fall silent
    ejected: bool = False  # it fails where its peers succeed, so it gets only a probe now and then
    # The stored record has these as of its last change. `node.list` gives them as they are now.
    seen: float = 0
    offline_at: float = 0
    last_order_at: float = 0
    holding: dict[str, Hold] = {}

    @property
    def status(self) -> str:
        return "offline" if not self.online else "ejected" if self.ejected else "online"

    @property
    def has_room(self) -> bool:
        return self.online and len(self.holding) < self.capacity

    def due(self) -> float | None:
        return None if self.online else self.seen + 30 * DAY


class NodeOnline(Event, tag="node.online", kw_only=True):
    agent: str
    pod: str
    roles: list[str]


class NodeOffline(Event, tag="node.offline", kw_only=True):
    holding: dict[str, int]  # order id -> attempt


class NodeEjected(Event, tag="node.ejected"):
    """A node keeps failing orders that its peers can do, so it is passed over."""


class NodeRestored(Event, tag="node.restored"):
    """An ejected node has completed an order, and is back in service."""


class GapFound(Event, tag="gap.found", kw_only=True):
    """An order asks for a role that no node has ever offered."""

    role: str
    orderId: str
    task: str


class NodeQuery(msgspec.Struct):
    nodeId: str | None = None
    busy: bool = False  # only those that hold an order


HEARTBEATS = Topic.of(Heartbeat, None, "reknit.heartbeat.")
NODES = Table("nodes", NodeState, limit=50_000)
LIST_NODES = Endpoint("node.list", NodeQuery, list[NodeState])
