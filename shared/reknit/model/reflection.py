"""What there is to reflect on, what reflection finds in it, and what waits for a person."""

from typing import Annotated, Literal

import msgspec

from reknit.model.events import Event
from reknit.model.lessons import GENERAL, Category, Confidence, Lesson
from reknit.model.outcomes import FeedbackKind
from reknit.model.places import Endpoint, Nothing, Record, Table, Topic
from reknit.model.streams import INTERNAL

Trigger = Literal["build", "gate", "correction", "boundary", "ticket"]


class GateFailure(msgspec.Struct, kw_only=True):
    gate: str
    output: str
    count: Annotated[int, msgspec.Meta(ge=1)] = 1


class Bug(msgspec.Struct, kw_only=True):
    ticket: str
    skill: str
    error: str
    fix: str | None = None  # the change that cured it


class Experience(msgspec.Struct, kw_only=True):
    """A stretch of work that is over. Not redacted."""

    trigger: Trigger = "boundary"
    task: str = ""
    outcome: Literal["success", "partial", "blocked"] | None = None
    iterations: Annotated[int, msgspec.Meta(ge=0)] = 0
    role: str = GENERAL
    node: str | None = None
    occasion: str | None = None  # the conversation, order or job
    said: list[str] = []  # by a person, to the agent
    said_as: FeedbackKind | None = None  # what that was, if the publisher knows
    unsure: bool = False  # what was said is at most proposed
    skill: str | None = None  # that the agent had just loaded when that was said
    gate_failures: list[GateFailure] = []
    gaps: list[str] = []  # assumptions of the specification that proved wrong
    worked: list[str] = []  # what went well, though nobody said so
    patterns: list[str] = []  # procedures that may deserve a skill of their own
    bug: Bug | None = None
    cause: str | None = None
    refs: list[str] = []


_OBJECTIONS = {
    "reusable": "It may hold for one occasion only.",
    "non_trivial": "It may go without saying.",
    "specific": "It is not specific.",
    "verified": "Nothing has verified it.",
    "no_conflict": "It conflicts with a lesson that is in force.",
}


class Checks(msgspec.Struct, kw_only=True):
    reusable: bool
    non_trivial: bool
    specific: bool
    verified: bool
    no_conflict: bool

    @property
    def failed(self) -> list[str]:
        return [name for name in self.__struct_fields__ if not getattr(self, name)]

    @property
    def objection(self) -> str:
        """Why a person must look at the lesson, or "" if it passed every check."""
        return " ".join(_OBJECTIONS[name] for name in self.failed)


Action = Literal["applied", "applied_to_node", "recorded", "proposed", "suggested", "logged", "ignored"]


class Finding(msgspec.Struct, kw_only=True):
    lesson: str
    summary: str
    confidence: Confidence
    evidence: str
    category: Category
    targets: list[str]
    diff: str
    checks: Checks
    action: Action
    proposal: str | None = None


class Reflection(Record, kw_only=True):
    id: str
    ts: float
    trigger: Trigger
    task: str
    outcome: str | None = None
    iterations: int
    corrections: int
    role: str
    node: str | None = None
    findings: list[Finding]
    forget_at: float
    occasion: str | None = None

    def due(self) -> float:
        return self.forget_at


ProposalStatus = Literal["pending", "approved", "rejected", "withdrawn"]


class Proposal(Record, kw_only=True):
    """Approving it gives `lesson` to its whole role, in the place of those that it `replaces`."""

    id: str
    kind: Literal["lesson", "promotion", "conflict"]
    lesson: Lesson
    reason: str
    diff: str
    ts: float
    replaces: list[str] = []
    checks: Checks | None = None
    status: ProposalStatus = "pending"
    occasions: list[str] = []  # on which a person on a trusted node said it
    event: str | None = msgspec.field(default=None, name="cause")  # its latest
    forget_at: float | None = None

    def due(self) -> float | None:
        return self.forget_at


REFLECTIONS = Table("reflections", Reflection)
PROPOSALS = Table("proposals", Proposal)

EXPERIENCES = Topic.of(Experience, INTERNAL, "reknit.internal.experience.")  # by any name
"""How a worker triggers reflection from a rule: `Send(EXPERIENCES, job_id, Experience(...))`."""

SUBMISSIONS = Topic.of(Proposal, INTERNAL, "reknit.internal.proposal.")  # by role


class Reflected(Event, tag="reflection.finished", kw_only=True):
    reflection: str
    trigger: Trigger


class PatternFound(Event, tag="pattern.found", kw_only=True):
    """A suggestion for evolve. `pattern` is redacted, and is an agent's or a person's text: data."""

    pattern: str
    task: str
    key: str  # the same for each sighting of one pattern


class ProposalEvent(Event, kw_only=True):
    proposal: str
    lesson: str


class ProposalOpened(ProposalEvent, tag="proposal.opened"):
    pass


class ProposalApproved(ProposalEvent, tag="proposal.approved"):
    pass


class ProposalRejected(ProposalEvent, tag="proposal.rejected"):
    pass


class ProposalWithdrawn(ProposalEvent, tag="proposal.withdrawn"):
    pass


class ById(msgspec.Struct):
    id: str


class Approval(msgspec.Struct):
    id: str
    keep_both: bool = False  # leave in force what it would replace


class ProposalQuery(msgspec.Struct, kw_only=True):
    all: bool = False  # also those that are decided


REFLECT = Endpoint("reflection.run", Experience, Reflection)
LIST_REFLECTIONS = Endpoint("reflection.list", Nothing, list[Reflection])
SHOW_REFLECTION = Endpoint("reflection.show", ById, Reflection)
LIST_PROPOSALS = Endpoint("proposals.list", ProposalQuery, list[Proposal])
SHOW_PROPOSAL = Endpoint("proposals.show", ById, Proposal)
APPROVE_PROPOSAL = Endpoint("proposals.approve", Approval, Proposal)
REJECT_PROPOSAL = Endpoint("proposals.reject", ById, Proposal)
