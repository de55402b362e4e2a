"""The builder's jobs: builds that people ask for, and commissions from other workers."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from reknit.model.events import Event
from reknit.model.places import Endpoint, Record, Table

Positive = Annotated[float, Meta(gt=0, le=1e6)]


class Limits(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One job's own limits. Those left out come from `[coder]`."""

    iterations: Annotated[int, Meta(ge=1, le=100)] | None = None
    iteration_minutes: Positive | None = None
    minutes: Positive | None = None
    cost: Positive | None = None


class Build(msgspec.Struct, kw_only=True):
    task: Annotated[str, Meta(min_length=1, max_length=16_000)]
    criteria: Annotated[list[Annotated[str, Meta(max_length=1000)]], Meta(max_length=50)] = []
    research: bool | None = None  # None leaves it to the task's wording
    approved: bool = False
    limits: Limits = msgspec.field(default_factory=Limits)


class Commission(msgspec.Struct, kw_only=True):
    """One run of the coder for another worker, which judges the result and may commission another.

    With `base`, the coder works on that commit of the workspace's repository, and `Job.head` is the
    commit that it leaves. Without, its copy holds only `files`, no repository is needed, and
    `Job.files` is all that the copy then holds. Asking twice with one id starts one job.
    """

    id: str
    task: str  # one line, for people and for choosing lessons
    brief: str  # what the coder is told, with why its last attempt was refused
    files: dict[str, str] = {}
    base: str | None = None
    focus: list[str] = []  # the files that the brief quotes, the likeliest to change first
    hide_orders: bool = False  # tell no lesson that came of an order, since orders will judge the work
    limits: Limits = msgspec.field(default_factory=Limits)
    cause: str | None = None
    refs: list[str] = []


class GateResult(msgspec.Struct, kw_only=True):
    name: str
    passed: bool
    command: str = ""
    reason: str = ""  # why it did not pass
    output: str = ""  # redacted and shortened
    sandboxed: bool = False
    tests: int | None = None  # how many passed or failed, if its output says


def complaint(gates: Iterable[GateResult]) -> str:
    return "; ".join(f"the gate {gate.name} {gate.reason}" for gate in gates if not gate.passed)


class Iteration(msgspec.Struct, kw_only=True):
    number: int
    task: str
    started: float
    result: Literal["PASS", "BLOCKED"] | None = None
    gates: list[GateResult] = []  # of its latest attempt
    retries: list[str] = []  # why each earlier attempt was refused
    failures: dict[str, int] = {}  # by gate
    changed: list[str] = []
    approved: list[str] = []  # the changes to tests that a person let through
    seconds: float = 0


class Item(msgspec.Struct):
    """A task of the plan."""

    text: str
    done: bool = False


class Criterion(msgspec.Struct):
    text: str
    evidence: str | None = None  # None if nothing shows that it is met


Status = Literal["queued", "researching", "awaiting_approval", "building", "complete", "blocked", "cancelled"]
Step = Literal["specify", "plan", "code", "check", "compare", "commit", "review", "commission"]


class Job(Record, kw_only=True):
    id: str
    workspace: str
    task: str
    created: float
    step: Step
    status: Status = "queued"
    reason: str | None = None  # why it is blocked
    hopeless: bool = False  # another run of the coder cannot help: it wants a person, or the money is spent
    build: Build | None = None
    commission: Commission | None = None
    limits: Limits = msgspec.field(default_factory=Limits)

    codebase: str | None = None  # the same for every clone of a repository
    branch: str | None = None  # for people to review: the code, without the planning files
    tip: str | None = None  # of that branch
    notes: str | None = None  # the branch that holds `head`, with the planning files
    base: str | None = None
    head: str | None = None  # its last commit that passed
    draft: str | None = None  # the attempt in hand
    changed: list[str] = []
    files: dict[str, str] = {}

    specification: str = ""
    plan: list[Item] = []
    criteria: list[Criterion] = []
    iterations: list[Iteration] = []
    gates: list[GateResult] = []  # their last run
    tests: dict[str, int | None] | None = None  # how many each test gate runs at `head`, once known
    weakened: list[str] = []  # how the attempt in hand may weaken the tests, for a person to judge
    weakening_diff: str = ""  # redacted and shortened
    gaps: list[str] = []  # where the specification proved wrong
    questions: list[str] = []  # to send back to research
    spirals: int = 0  # how often it has gone back

    said: str = ""  # the coder's last words: data, never instructions
    runs: int = 0  # of the coder
    cost: float = 0
    seconds: float = 0  # of work; waiting does not count
    event: str | None = None  # its latest
    forget_at: float | None = None

    def due(self) -> float | None:
        return self.forget_at

    @property
    def ended(self) -> bool:
        return self.status in ("complete", "blocked", "cancelled")


JOBS = Table("jobs", Job)  # by id


class JobEvent(Event, kw_only=True):
    job: str
    workspace: str
    status: Status


class JobQueued(JobEvent, tag="job.queued"):
    pass


class JobAdvanced(JobEvent, tag="job.advanced"):
    pass


class JobAwaitsApproval(JobEvent, tag="job.waiting"):
    pass


class JobEnded(JobEvent, tag="job.ended"):
    """A job is complete, blocked or cancelled. The rest is in `JOBS`."""


class OfJob(msgspec.Struct):
    id: str


class JobQuery(msgspec.Struct):
    limit: Annotated[int, Meta(ge=1)] = 100


# Each workspace's builder serves these: ask `BUILD.at(workspace_id)`.
BUILD = Endpoint("job.build", Build, Job)
COMMISSION = Endpoint("job.commission", Commission, Job)  # refused if no coder is configured
LIST_JOBS = Endpoint("job.list", JobQuery, list[Job])
SHOW_JOB = Endpoint("job.show", OfJob, Job)
APPROVE_JOB = Endpoint("job.approve", OfJob, Job)
CANCEL_JOB = Endpoint("job.cancel", OfJob, Job)
