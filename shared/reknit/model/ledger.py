"""What the ledger keeps about each skill, and what it tells the other workers."""

from typing import Any, Self

import msgspec

from reknit import limits
from reknit.diagnosis import Basis, Blame, ErrorClass, Fault, Kind
from reknit.model.calls import Call, Exchange
from reknit.model.events import Event
from reknit.model.failure_window import Failures
from reknit.model.faults import CallHistory, Judgement
from reknit.model.places import Endpoint, Nothing, Record, Table, Topic
from reknit.model.streams import INTERNAL
from reknit.model.timeline import Period
from reknit.model.usage_notes import Correction, RejectedCall
from reknit.settings.labels import Labelled, Labels
from reknit.util.times import DAY, HOUR


def _usual_fault(error_class: ErrorClass, *, expected: bool) -> Fault:
    return "caller" if expected else "dependency" if error_class == "transient" else "skill"


class Spread(msgspec.Struct, array_like=True):
    """When and where an error has occurred. Only the commonest names are kept, so they may not add up."""

    title: str = ""  # the error's type and the start of its message, redacted
    count: int = 0  # the occurrences since it was first kept
    periods: dict[int, int] = {}  # a timeline
    versions: dict[str, int] = {}
    nodes: dict[str, int] = {}
    callers: dict[str, int] = {}  # redacted


class ErrorCount(msgspec.Struct, array_like=True):
    """The part of an error that changes with each occurrence."""

    error_class: ErrorClass
    algorithm: int  # which one made its fingerprint
    first_seen: float
    last_seen: float
    arrived: float  # its last occurrence; retention runs from here
    event: str | None = None  # the `error.seen` that announced it
    count: int = 0
    expected: int = 0  # how many of those were the caller's mistake
    inputs: list[str] = []  # hashes of failing inputs with their versions
    flaky: bool = False
    unbroken_since: float = 0  # its first occurrence since the skill last succeeded
    alerted: bool = False  # about that stretch
    blame: Blame | None = None  # None until an error that the first release stored has been judged
    denied: dict[str, float] = {}  # callers whose key or credit has raised an alert, and when
    spread: Spread | None = None

    @property
    def fault(self) -> Fault:
        return self.blame.fault if self.blame else _usual_fault(self.error_class, expected=not self.faults)

    @property
    def faults(self) -> int:
        return self.count - self.expected


class SkillRecord(Record):
    """One skill's counts. It is written on every batch, so whatever is large lives in `Evidence`."""

    skill: str  # its key, which may hold its labels
    project: str | None = None
    env: str | None = None
    successes: int = 0
    transient: int = 0
    deterministic: int = 0
    expected: int = 0
    streak: int = 0  # successes since the last failure that was not a caller's mistake
    nodes: list[str] = []  # the latest that have called it
    last_call: float = 0
    last_success: float = 0
    version: str | None = None
    config: dict[str, Any] = {}  # what the latest caller set
    periods: dict[int, Period] = {}  # a timeline
    coarsened_at: float = 0
    latency: dict[int, int] = {}  # a histogram of all its calls
    total_ms: float = 0  # of the calls in that histogram
    refused: int = 0  # calls that a quarantine kept from being made
    node_successes: dict[str, float] = {}  # when each of the latest nodes last succeeded
    version_successes: dict[str, float] = {}
    errors: dict[str, ErrorCount] = {}
    verdicts: dict[str, ErrorClass] = {}  # an operator's, which outlast the error
    rulings: dict[str, Fault] = {}  # likewise, on whose fault it is
    history: CallHistory = msgspec.field(default_factory=CallHistory)
    rejected: list[RejectedCall] = []  # mistakes whose callers have yet to succeed
    aliases: dict[str, str] = {}  # fingerprints that count as another
    receipts: dict[str, str] = {}  # the pages of (producer, seq) that are in use
    archived: int = 0  # how often pages have been moved out
    sampled: int = 0
    sampled_at: float = 0
    prune_at: float | None = None

    def due(self) -> float | None:
        return self.prune_at

    @property
    def failures(self) -> int:
        return self.transient + self.deterministic

    @property
    def calls(self) -> int:
        return self.successes + self.failures

    @property
    def failure_rate(self) -> float:
        """The share of all calls that failed through the skill's own fault."""
        return (self.failures - self.expected) / max(self.calls, 1)

    def listed(self, limit: int) -> dict[str, ErrorCount]:
        """Return the errors to show, the most frequent first. The others are new, and still on probation."""
        ranked = sorted(self.errors.items(), key=lambda each: (each[1].count, each[1].arrived), reverse=True)
        return dict(ranked[:limit])

    def day(self, now: float, ago: int = 0) -> Period:
        """Count the calls and faults of the 24 clock hours up to the current one, or `ago` days before."""
        end, day = (now // HOUR + 1) * HOUR - ago * DAY, Period()
        for start, period in self.periods.items():
            if end - DAY <= start < end:
                day.calls += period.calls
                day.faults += period.faults
                day.timed += period.timed
                day.total_ms += period.total_ms
        return day


class Input(msgspec.Struct):
    args: Any
    replayable: bool
    version: str | None = None
    objects: tuple[str, ...] = ()  # the arguments that a factory must supply; nothing else is missing
    http: tuple[Exchange, ...] = ()
    entry: str | None = None  # the function that was called: a hint for people, and never run

    @property
    def is_usable(self) -> bool:
        """Whether it can be replayed, with a factory if need be."""
        return self.replayable or bool(self.objects)


class Evidence(Record):
    """One error in full, redacted."""

    skill: str
    fingerprint: str
    kind: Kind
    error_type: str
    error_message: str
    traceback: str
    exit_code: int | None
    environment: Any
    source: str | None
    version: str | None
    inputs: list[Input]  # up to five, all different
    check_at: float  # when to see whether the skill's record still lists it
    trace_ids: list[str] = []  # of the latest failures that had one, the newest first

    def due(self) -> float:
        return self.check_at


class Samples(Record):
    """Inputs on which a skill succeeded, oldest first."""

    inputs: list[Input]


def _hours_to_periods(record: dict[str, Any]) -> dict[str, Any]:
    hours = record.pop("hours", {})
    return record | {"periods": {str(int(number) * HOUR): counts for number, counts in hours.items()}}


SKILL_RECORDS = Table("ledger", SkillRecord, {1: _hours_to_periods}, limit=limits.SKILLS)
EVIDENCE = Table("evidence", Evidence)  # by skill and fingerprint
SAMPLES = Table("samples", Samples)


class Run(msgspec.Struct, array_like=True, omit_defaults=True):
    """Calls in a row that ended alike."""

    node: str  # empty if unknown
    ts: float  # of the last
    count: int
    version: str | None = None
    fingerprint: str | None = None  # None if they succeeded
    expected: bool = False  # the caller's fault
    probe: bool = False
    caller: str = ""
    observed: bool = False  # the caller is never refused
    fault: Fault | None = None
    basis: Basis | None = None
    earlier: tuple[Failures, ...] = ()  # failures that were put down to callers, and now count

    @classmethod
    def failed(cls, call: Call, ts: float, fingerprint: str, judgement: Judgement) -> Self:
        verdict = judgement.blame
        return cls(
            *(call.node or "", ts, call.count, call.version, fingerprint),
            expected=verdict.fault == "caller",
            probe=call.probe,
            caller="" if judgement.is_shared else call.caller or "",
            fault=verdict.fault,
            basis=verdict.basis,
            earlier=judgement.earlier,
        )

    @property
    def failures(self) -> list[Failures]:
        return [*self.earlier, (self.ts, self.count)]


class Failure(msgspec.Struct, kw_only=True):
    """One error's occurrences on one node."""

    fingerprint: str
    error_class: ErrorClass
    kind: Kind
    error_type: str
    error_message: str  # redacted and shortened
    expected: bool
    node: str
    version: str | None
    ts: float
    count: int
    faults: int = 0  # the error's unexpected occurrences so far, on every node
    event: str | None = None  # its `error.seen`
    blame: Blame | None = None
    retry_after: float | None = None
    error_key: str | None = None  # of a rejection
    masked_message: str | None = None  # of a rejection, without its caller's arguments

    @property
    def fault(self) -> Fault:
        return self.blame.fault if self.blame else _usual_fault(self.error_class, expected=self.expected)


class Traits(msgspec.Struct):
    """Among some calls, how many had each value or shape of each argument."""

    calls: int = 0
    counts: dict[str, int] = {}  # by JSON: [argument, description]


class CallBatch(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Calls that the ledger has counted: each once, in order, redacted."""

    runs: list[Run] = []  # without imports
    failures: list[Failure] = []
    config: dict[str, Any] = {}
    project: str | None = None
    failing: Traits | None = None
    passing: Traits | None = None
    corrections: list[Correction] = []


CALL_BATCHES = Topic.of(CallBatch, INTERNAL, "reknit.internal.digest.")


class ErrorSeen(Event, tag="error.seen", kw_only=True):
    """A skill failed in a way that the ledger does not list."""

    skill: str
    fingerprint: str
    error_class: ErrorClass
    kind: Kind
    fault: Fault | None = None


class CallRepeated(Event, tag="call.repeated", kw_only=True):
    """A caller made the very call that had just been rejected."""

    skill: str
    fingerprint: str
    caller: str  # the node, if the call named none


class ErrorChanged(Event, kw_only=True):
    skill: str
    fingerprint: str


class ErrorFlaky(ErrorChanged, tag="error.flaky"):
    """An input that had failed succeeded on the same version."""


class ErrorReclassified(ErrorChanged, tag="error.reclassified", kw_only=True):
    error_class: ErrorClass


class ErrorBlamed(ErrorChanged, tag="error.blamed", kw_only=True):
    """The verdict on whose fault an error is has changed."""

    fault: Fault
    reason: str
    always: bool = False  # it holds for earlier occurrences too
    ruled: list[str] = []  # if an operator said so: the fingerprints that the ruling covers


class ErrorMerged(ErrorChanged, tag="error.merged", kw_only=True):
    into: str


class ErrorPruned(ErrorChanged, tag="error.pruned"):
    """An error was removed, because it had not come back within `retention_days`."""


class OfSkill(msgspec.Struct):
    skill: str


class WhichSkill(OfSkill, kw_only=True):
    """A skill as a project and an environment know it."""

    project: str | None = None
    env: str | None = None
    loose: bool = False  # if they have no such skill, the only other of that name will do


class Selection(msgspec.Struct, kw_only=True):
    """Which projects and environments to list."""

    project: str | None = None
    env: str | None = None
    own: bool = False  # list what a workspace with these labels may see, instead of filtering by them

    def holds(self, thing: Labelled) -> bool:
        return Labels.of(self).may_see(thing) if self.own else Labels.of(self).selects(thing)


class OfError(msgspec.Struct):
    fingerprint: str


class Reclassify(OfError):
    error_class: ErrorClass | None = None
    fault: Fault | None = None


class Merge(OfError):
    into: str


class Pruned(msgspec.Struct):
    pruned: int


PRUNE = Endpoint("error.prune", Nothing, Pruned)
RECLASSIFY = Endpoint("error.reclassify", Reclassify, Nothing)
MERGE = Endpoint("error.merge", Merge, Nothing)
