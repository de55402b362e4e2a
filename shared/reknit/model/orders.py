"""Orders: what is asked, each try at it, and what a node is sent."""

from typing import Annotated, Any, Literal

import msgspec

from reknit.limits import KIB
from reknit.model.events import Event
from reknit.model.nodes import check_names
from reknit.model.outcomes import Briefing, Detection, Outcome, Report
from reknit.model.places import Endpoint, Record, Table, Topic
from reknit.model.streams import INTERNAL
from reknit.util import codec, names
from reknit.util.times import DAY

PAYLOAD_BYTES = 256 * KIB
NO_NODE = "(none)"
"""The `nodeId` of an attempt that failed before any node was chosen."""

Status = Literal["pending", "in_progress", "completed", "needs_human", "failed", "cancelled"]
Phase = Literal["delayed", "queued", "offered", "running", "judging", "recovering", "settled"]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=30 * DAY)]


def new_order_id() -> str:
    return f"ord-{names.new_id()}"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else codec.encode(value).decode()


class Terms(msgspec.Struct, kw_only=True):
    """How an order may be run. A limit that is absent comes from the settings."""

    node: str | None = None  # for the first try only
    skills: Annotated[list[str], msgspec.Meta(max_length=50)] = []
    deadline_seconds: Seconds | None = None
    retry: bool = True
    race: bool = False  # it is safe to run twice at once, so two agents may take the first try
    trial: bool = False  # a run of a skill's trial: it is tried once, and nothing is learned from it
    max_attempts: Annotated[int, msgspec.Meta(ge=1, le=50)] | None = None
    max_seconds: Seconds | None = None
    max_cost: Annotated[float, msgspec.Meta(gt=0)] | None = None


class NewOrder(Terms, kw_only=True):
    role: str
    payload: Any = None
    task: str | None = None  # another spelling of `payload`
    orderId: str | None = None

    def __post_init__(self) -> None:
        check_names(self.role, self.node, self.orderId, *self.skills)
        if self.race and not self.retry:
            raise ValueError("an order that must not run twice cannot be raced")
        if self.payload is None:
            self.payload, self.task = self.task, None
        if self.payload is None or not as_text(self.payload).strip():
            raise ValueError("an order needs a task in `payload`")
        if (size := len(codec.encode(self.payload))) > PAYLOAD_BYTES:
            raise ValueError(f"the task is {size:,} bytes; the limit is {PAYLOAD_BYTES:,}")


class Attempt(msgspec.Struct, kw_only=True):
    """One try. Its text is redacted."""

    attempt: int
    nodeId: str
    agent: str | None = None  # None, like `pod`, if no node took it
    pod: str | None = None
    level: int = 0
    started: float
    deadline: float
    ended: float | None = None
    outcome: Outcome | Literal["cancelled"] | None = None
    detection: Detection | None = None
    error: str | None = None
    quality: float | None = None
    cost: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    lessons: list[str] = []
    lesson_chars: int = 0  # what they added to the prompt
    withheld: list[str] = []


class OrderView(Record, kw_only=True):
    """An order as those who ask are shown it."""

    orderId: str
    role: str
    task: str  # the payload, redacted and trimmed
    terms: Terms
    submitted: float
    status: Status = "pending"
    result: Any = None
    resultRef: str | None = None  # in place of a large result, its name in the object store
    attempts: list[Attempt] = []
    incident: str | None = None
    finished: float | None = None

    @property
    def is_settled(self) -> bool:
        """Whether nothing more will happen unless a person acts."""
        return self.status not in ("pending", "in_progress")


class Turn(msgspec.Struct, kw_only=True):
    """The terms of one attempt."""

    seconds: float
    level: int = 0
    nodes: list[str] = []  # in order of preference; if empty, any node that has the order's role
    avoid: list[str] = []  # nodes to pass over, as long as any other is able to take the order
    advice: str = ""
    start_at: float = 0
    start_by: float | None = None  # when to stop waiting for a free node


class Rival(msgspec.Struct):
    """The other runner in a race. Its attempt has the same number as the order's latest."""

    attempt: Attempt
    instance: str | None
    report: Report | None = None  # one that came while the first runner's result was being judged
    error: str = ""  # what that report says went wrong, redacted


class OrderState(OrderView, kw_only=True):
    payload: Any
    turn: Turn
    phase: Phase = "queued"
    wake_at: float | None = None
    instance: str | None = None  # the process that the current attempt is meant for
    briefing: Briefing | None = None
    rival: Rival | None = None
    event: str | None = msgspec.field(default=None, name="cause")  # its latest

    @property
    def number(self) -> int:
        """The number of the latest attempt, or 0."""
        return self.attempts[-1].attempt if self.attempts else 0

    @property
    def runners(self) -> list[tuple[Attempt, str | None]]:
        """The attempts that are owed a report, each with the instance that it is meant for."""
        own = [(self.attempts[-1], self.instance)] if self.phase in ("offered", "running") else []
        rival = self.rival
        return [*own, (rival.attempt, rival.instance)] if rival and rival.report is None else own

    def is_with(self, node: str, attempt: int | None = None) -> bool:
        """Return whether that node owes a report, on this attempt if one is named."""
        return attempt in (None, self.number) and any(it.nodeId == node for it, _ in self.runners)

    def tags(self) -> tuple[str, ...]:
        return self.status, self.role

    def view(self) -> OrderView:
        return OrderView(**{name: getattr(self, name) for name in OrderView.__struct_fields__})

    def due(self) -> float | None:
        return None if self.phase == "settled" else self.wake_at


class EarlierFailure(msgspec.Struct, kw_only=True):
    attempt: int
    nodeId: str
    outcome: str
    detection: str | None
    error: str


class Delivery(msgspec.Struct, kw_only=True):
    """What `reknit.order.<node>` carries."""

    orderId: str
    attempt: int
    role: str
    payload: Any
    deadline: float
    seconds: float | None = None  # until the deadline, for nodes whose clocks differ
    level: int = 0
    skills: list[str] = []
    lessons: list[dict[str, Any]] = []
    briefing: str = ""  # the lessons, ready for a prompt
    previous: list[EarlierFailure] = []
    advice: str = ""
    instance: str | None = None
    trial: bool = False


class Recall(msgspec.Struct):
    """Tells a node that nobody is waiting for this attempt any more."""

    orderId: str
    attempt: int


class Ruling(msgspec.Struct, kw_only=True):
    """What recovery, or a person through it, decided once attempt number `after` had failed."""

    after: int
    cause: str
    status: Literal["in_progress", "needs_human", "completed", "failed"]
    turn: Turn | None = None  # the next attempt, if it is to go on
    result: str | None = None


class OrderEvent(Event, kw_only=True):
    orderId: str
    role: str
    incident: str | None = None


class OrderSubmitted(OrderEvent, tag="order.submitted", kw_only=True):
    task: str


class OrderDispatched(OrderEvent, tag="order.dispatched", kw_only=True):
    attempt: int
    nodeId: str
    level: int


class AttemptRecalled(OrderEvent, tag="attempt.recalled", kw_only=True):
    """A runner in a race is no longer needed."""

    attempt: int
    nodeId: str


class OrderCompleted(OrderEvent, tag="order.completed"):
    pass


class OrderEscalated(OrderEvent, tag="order.escalated"):
    pass


class OrderFailed(OrderEvent, tag="order.failed"):
    pass


class OrderCancelled(OrderEvent, tag="order.cancelled", kw_only=True):
    attempt: int = 0
    nodeId: str | None = None  # the node that held it


class OrderRef(msgspec.Struct):
    orderId: str


class Rejection(OrderRef):
    reason: Annotated[str, msgspec.Meta(min_length=1)]


class OrderQuery(msgspec.Struct, kw_only=True):
    status: Status | None = None
    role: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] = 100


ORDERS = Table("orders", OrderState)
DELIVERIES = Topic.of(Delivery, None, "reknit.order.")
RECALLS = Topic.of(Recall, None, "reknit.recall.")
RULINGS = Topic.of(Ruling, INTERNAL, "reknit.internal.ruling.")

SUBMIT_ORDER = Endpoint("order.submit", NewOrder, OrderView)
SHOW_ORDER = Endpoint("order.show", OrderRef, OrderView)
LIST_ORDERS = Endpoint("order.list", OrderQuery, list[OrderView])
CANCEL_ORDER = Endpoint("order.cancel", OrderRef, OrderView)
REJECT_ORDER = Endpoint("order.reject", Rejection, OrderView)
