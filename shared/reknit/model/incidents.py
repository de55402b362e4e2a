"""Incidents: one for each order that has failed, with what was tried and what it shows."""

from typing import Annotated, Literal

import msgspec

from reknit.model.events import Event
from reknit.model.orders import Terms
from reknit.model.outcomes import Detection, Outcome
from reknit.model.places import Endpoint, Record, Table

PERSON = 4
"""The level after those that agents can reach."""

IncidentStatus = Literal["recovering", "recovered", "needs_human", "resolved", "cancelled"]
Severity = Literal["P0", "P1", "P2", "P3"]
FailurePoint = Literal["selection", "execution", "output"]


class RecognisedFailure(msgspec.Struct, kw_only=True):
    """What one failure was recognised as, and what was then known of its pattern."""

    pattern: str
    kind: str
    description: str
    route: list[int]  # the levels worth trying, in order; none means a person
    action: str
    point: FailurePoint = "execution"
    retry_after: float | None = None
    is_new: bool = False
    escalations: int = 0  # other orders that it lately brought to a person


class Step(msgspec.Struct, kw_only=True):
    """An attempt that failed, or that followed a failure. Its text is redacted."""

    attempt: int
    level: int
    nodeId: str
    agent: str | None  # None, like `pod`, if no node took it
    pod: str | None
    started: float
    ended: float
    outcome: Outcome
    detection: Detection | None = None
    error: str | None = None
    cost: float = 0
    why: str = ""  # the reason for choosing this agent
    trouble: RecognisedFailure | None = None  # None if it succeeded
    rate_before: float | None = None  # the agent's success rate
    rate_after: float | None = None


class Moment(msgspec.Struct):
    ts: float
    text: str


class RootCause(msgspec.Struct):
    primary: str = ""
    secondary: str = ""
    tertiary: str = ""


class Impact(msgspec.Struct, kw_only=True):
    seconds_lost: float = 0
    attempts: int = 0
    agents_attempted: int = 0
    cost: float = 0


class Recommendations(msgspec.Struct):
    immediate: list[str] = []
    short_term: list[str] = []
    long_term: list[str] = []


class Incident(Record, kw_only=True):
    incident_id: str
    orderId: str
    role: str
    task: str
    terms: Terms
    status: IncidentStatus = "recovering"
    severity: Severity = "P3"
    level: int = 0  # the latest reached
    failure_point: FailurePoint = "execution"
    opened: float
    updated: float
    steps: list[Step] = []
    timeline: list[Moment] = []
    root_cause: RootCause = msgspec.field(default_factory=RootCause)
    impact: Impact = msgspec.field(default_factory=Impact)
    recommendations: Recommendations = msgspec.field(default_factory=Recommendations)
    result: str | None = None  # redacted and trimmed
    why: str = ""  # the reason for the latest decision
    escalated: float | None = None  # when it first needed a person
    walk_from: int = 0  # the attempt from which levels and caps count; a person's retry moves it
    walk_began: float = 0
    event: str | None = msgspec.field(default=None, name="cause")  # its latest

    @property
    def is_open(self) -> bool:
        return self.status in ("recovering", "needs_human")

    @property
    def walk(self) -> list[Step]:
        return [step for step in self.steps if step.attempt >= self.walk_from]

    @property
    def troubles(self) -> list[RecognisedFailure]:
        return [step.trouble for step in self.steps if step.trouble]

    @property
    def unaided(self) -> list[Step]:
        """The attempts at recovery that agents made before any person was called."""
        return [it for it in self.steps[1:] if it.agent and it.ended <= (self.escalated or it.ended)]


class IncidentEvent(Event, kw_only=True):
    incident: str
    orderId: str
    role: str


class IncidentOpened(IncidentEvent, tag="incident.opened", kw_only=True):
    pattern: str
    kind: str


class RecoveryPlanned(IncidentEvent, tag="recovery.planned", kw_only=True):
    level: int
    nodes: list[str]
    start_at: float


class IncidentEscalated(IncidentEvent, tag="incident.escalated", kw_only=True):
    severity: Severity


class IncidentRetried(IncidentEvent, tag="incident.retried"):
    pass


class IncidentClosed(IncidentEvent, tag="incident.closed", kw_only=True):
    status: IncidentStatus


class IncidentRecurred(IncidentEvent, tag="incident.recurred", kw_only=True):
    """One error pattern keeps bringing orders to a person."""

    pattern: str
    kind: str
    description: str
    task: str
    incidents: list[str]


class IncidentRef(msgspec.Struct):
    incident_id: str  # or the id of its order


class Retry(IncidentRef):
    node: str | None = None
    note: Annotated[str, msgspec.Meta(max_length=4000)] = ""


class Resolution(IncidentRef):
    result: Annotated[str, msgspec.Meta(max_length=16_000)] | None = None
    note: Annotated[str, msgspec.Meta(max_length=4000)] = ""


class IncidentQuery(msgspec.Struct, kw_only=True):
    status: IncidentStatus | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] = 100


INCIDENTS = Table("incidents", Incident)

LIST_INCIDENTS = Endpoint("incident.list", IncidentQuery, list[Incident])
SHOW_INCIDENT = Endpoint("incident.show", IncidentRef, Incident)
RETRY_INCIDENT = Endpoint("incident.retry", Retry, Incident)
RESOLVE_INCIDENT = Endpoint("incident.resolve", Resolution, Incident)
