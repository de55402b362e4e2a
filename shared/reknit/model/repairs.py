"""Repairs: a ticket's way to a proven fix, and that fix's time in production."""

from typing import Literal

import msgspec

from reknit.model.events import Event
from reknit.model.jobs import GateResult, Limits
from reknit.model.places import Endpoint, Nothing, Record, Table

Status = Literal[
    "working", "proposed", "needs_review", "blocked", "applying", "applied", "reverting", "reverted"
]
Step = Literal["reproduce", "code", "judge", "merge", "deploy", "revert", "redeploy", "reopen", "resolve"]


class Check(msgspec.Struct):
    """One part of a proof. Its detail never holds a value from a withheld input."""

    name: str
    passed: bool
    detail: str


class PatchAttempt(msgspec.Struct, kw_only=True):
    job: str
    refusal: str


class Verification(msgspec.Struct, kw_only=True):
    """Real calls since a fix was merged. Only those on the new version are counted."""

    old_versions: list[str]
    usual_failure_rate: float  # before the fix, leaving out the bug itself
    unversioned_from: float | None = None  # when calls without a version begin to count
    successes: int = 0
    failures: int = 0
    probe_at: float | None = None  # when to ask the breaker for another probe
    until: float | None = None  # set once the fix is verified


class Repair(Record, kw_only=True):
    """A ticket's latest repair in one workspace."""

    id: str
    workspace: str
    ticket_id: str
    skill: str
    fingerprint: str
    error: str
    created: float
    status: Status = "working"
    step: Step | None = None  # what the worker does next; None while it waits on others
    reason: str | None = None
    limits: Limits = msgspec.field(default_factory=Limits)

    base: str | None = None
    baseline: str | None = None  # in the object store: how the skill behaved at `base`
    attempts: list[PatchAttempt] = []  # those that were refused
    feedback: str = ""  # for the coder, on the last of them
    cost: float = 0

    branch: str | None = None
    commit: str | None = None
    summary: str = ""  # of the change
    diff: str = ""  # redacted and shortened, for readers that lack the repository
    changed: list[str] = []
    checks: list[Check] = []
    gates: list[GateResult] = []
    holds: list[str] = []  # why it is never applied unasked

    approved: bool = False  # a person asked for it to be applied
    rollbacks: int = 0
    version: str | None = None  # of the skill, with the fix
    watch: Verification | None = None
    verified: bool = False  # by real calls
    changed_at: float = 0
    event: str | None = None  # its latest
    forget_at: float | None = None

    def due(self) -> float | None:
        watched = (self.watch.probe_at, self.watch.until) if self.watch else ()
        return min((when for when in (*watched, self.forget_at) if when is not None), default=None)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.workspace, self.skill, self.ticket_id

    @property
    def job(self) -> str:
        """The builder's job for the attempt in hand."""
        return f"{self.id}-{len(self.attempts) + 1}"


REPAIRS = Table("repairs", Repair)  # by workspace, skill and ticket


class RepairEvent(Event, kw_only=True):
    repair: str
    ticket_id: str
    skill: str
    workspace: str


class RepairStarted(RepairEvent, tag="repair.started"):
    pass


class PatchRefused(RepairEvent, tag="repair.refused"):
    pass


class RepairProposed(RepairEvent, tag="repair.proposed"):
    pass


class RepairNeedsReview(RepairEvent, tag="repair.needs_review"):
    pass


class RepairBlocked(RepairEvent, tag="repair.blocked"):
    pass


class RepairApplied(RepairEvent, tag="repair.applied"):
    pass


class RepairVerified(RepairEvent, tag="repair.verified"):
    pass


class RepairReverted(RepairEvent, tag="repair.reverted"):
    pass


class OfRepair(msgspec.Struct):
    ticket_id: str  # or the repair's own id


class StartRepair(OfRepair):
    limits: Limits = msgspec.field(default_factory=Limits)


class Proof(msgspec.Struct):
    repair: Repair
    diff: str
    markdown: str


# Each workspace's repair worker serves these: ask `START_REPAIR.at(workspace_id)`.
START_REPAIR = Endpoint("repair.start", StartRepair, Repair)
LIST_REPAIRS = Endpoint("repair.list", Nothing, list[Repair])
SHOW_REPAIR = Endpoint("repair.show", OfRepair, Repair)
SHOW_PROOF = Endpoint("repair.proof", OfRepair, Proof)
APPLY_REPAIR = Endpoint("repair.apply", OfRepair, Repair)
UNDO_REPAIR = Endpoint("repair.undo", OfRepair, Repair)
