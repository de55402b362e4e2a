"""Repairs: a ticket's way to a fix, and that fix's time in production."""

from typing import Literal

import msgspec

from reknit.model.events import Event
from reknit.model.jobs import GateResult, Limits
from reknit.model.places import Endpoint, Nothing, Record, Table

Status = Literal[
    "working", "proposed", "needs_review", "blocked", "applying", "applied", "reverting", "reverted"
]
Step = Literal[
    "reproduce",
    "code",
    "judge",
    "compare",
    "publish",
    "merge",
    "deploy",
    "revert",
    "redeploy",
    "reopen",
    "resolve",
]
Grade = Literal["checked", "error_gone", "none"]

_VERDICTS: dict[Grade, str] = {
    "checked": "an oracle that the coder could not edit confirmed the new results",
    "error_gone": "the error is gone, but nothing confirms that the new results are right",
    "none": "no replay shows that the error is gone",
}


class Check(msgspec.Struct):
    """One check on a patch. Only a refusal's detail may hold a captured value, and never a withheld one."""

    name: str
    passed: bool
    detail: str


class Comparison(msgspec.Struct):
    """What one input gives with the fix, and with other code. It is redacted, and stays out of git."""

    input: str
    other: str
    fixed: str


class PatchAttempt(msgspec.Struct, kw_only=True):
    job: str
    refusal: str


class Verification(msgspec.Struct, kw_only=True):
    """Real calls since a fix was merged. Only those on the new version are counted."""

    old_versions: list[str]
    new_versions: list[str] = []  # besides the repair's own: its files', and commits that hold the fix
    usual_failure_rate: float  # before the fix, leaving out the bug itself
    unversioned_from: float | None = None  # when calls without a version begin to count
    successes: int = 0
    failures: int = 0
    probe_at: float | None = None  # when to ask the breaker for another probe
    until: float | None = None  # set once the fix is verified


class Repair(Record, kw_only=True):
    """A ticket's latest repair in one workspace, or an earlier one whose fix is merged."""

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
    target: str | None = None  # the branch that the fix is for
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
    evidence: Grade = "none"
    results: list[Comparison] = []  # with the unchanged code
    disagreements: list[Comparison] = []  # with a second patch
    pull_request: str | None = None  # its address
    revert_request: str | None = None  # likewise, of the one that takes the fix out

    merged_by_others: bool = False  # and no person has asked reknit to undo it
    approved: bool = False  # a person asked for it to be applied
    is_earlier: bool = False  # its ticket has a later repair; this one is kept so that it can be undone
    rollbacks: int = 0
    version: str | None = None  # of the skill, with the fix
    watch: Verification | None = None
    verified: bool = False  # by real calls
    changed_at: float = 0
    event: str | None = None  # its latest
    forget_at: float | None = None

    def __post_init__(self) -> None:
        if (
            self.evidence == "none"
            and self.commit
            and any(it.name == "cured" and it.passed for it in self.checks)
        ):
            self.evidence = "error_gone"  # the first release stored no grade

    @property
    def verdict(self) -> str:
        """What the evidence shows, as a sentence."""
        return f"Evidence: {self.evidence} ({_VERDICTS[self.evidence]})."

    def due(self) -> float | None:
        watched = (self.watch.probe_at, self.watch.until) if self.watch else ()
        return min((when for when in (*watched, self.forget_at) if when is not None), default=None)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.workspace, self.skill, self.id if self.is_earlier else self.ticket_id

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
    evidence: Grade = "none"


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
    replace: bool = False  # discard a fix that waits for review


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
