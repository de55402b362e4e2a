"""Trials, which run the same cases with two texts of a skill, and each skill's record in real orders."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from reknit.model.events import Event
from reknit.model.lessons import Arm
from reknit.model.places import Endpoint, Record, Table

Verdict = Literal["better", "worse", "not shown"]
Side = Literal["baseline", "candidate"]
Purpose = Literal["practice", "deciding", "requested"]

RISK = 0.025
"""The chance of calling a text better, or of calling it worse, when it makes no difference."""


class TrialCase(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A task, and the checks that an answer must all pass. With no check, it is not run."""

    task: Annotated[str, Meta(min_length=1, max_length=16_000)]
    pattern: str | None = None
    schema: dict[str, object] | None = None
    command: str | Annotated[list[str], Meta(min_length=1)] | None = None
    judge: bool = False
    held_out: bool | None = None  # whether it decides, and is kept from the drafter
    note: str = ""

    @property
    def has_check(self) -> bool:
        return bool(self.pattern or self.command or self.judge or self.schema is not None)


class CaseRun(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One case, done once with one text."""

    case: str
    passed: bool
    failure: str = ""  # the answer and what was wrong with it, redacted
    tokens: int = 0
    cost: float = 0


class TrialResult(msgspec.Struct, kw_only=True):
    """What a trial showed. The interval is for the candidate's pass rate less the baseline's."""

    verdict: Verdict
    cases: int
    passed: tuple[int, int]  # these two give the baseline's, and then the candidate's
    tokens: tuple[int, int]
    low: float
    high: float
    confidence: float

    def __str__(self) -> str:
        (before, after), (old, new) = self.passed, self.tokens
        tokens = f"tokens went from {old:,} to {new:,}" if old or new else "tokens were not reported"
        return (
            f"{self.verdict}: passes went from {before} to {after} of {self.cases}, "
            f"{100 * (after - before) / self.cases:+.0f} points ({100 * self.confidence:.4g}% interval "
            f"{100 * self.low:+.0f} to {100 * self.high:+.0f}); {tokens}"
        )


class Trial(Record, kw_only=True):
    """The cases themselves stay in their file, and are named here by their hashes."""

    id: str
    workspace: str
    name: str
    path: str  # of the artifact
    purpose: Purpose
    baseline: str  # empty for none
    candidate: str
    cases: list[str]
    runner: str
    risk: float = RISK  # of wrongly calling it better
    evolution: str | None = None
    turn: int = 0  # the evolution's, when it last asked for this
    runs: dict[Side, list[CaseRun]] = {}
    tokens: int = 0  # these two count toward the cap, and include an evolution's earlier trials
    cost: float = 0
    stopped: str | None = None  # why it cannot go on
    result: TrialResult | None = None
    event: str | None = None  # its latest
    forget_at: float

    def due(self) -> float | None:
        return None if self.is_running else self.forget_at

    @property
    def is_running(self) -> bool:
        return not (self.result or self.stopped)

    @property
    def done(self) -> int:
        return sum(map(len, self.runs.values()))


class SkillProblem(msgspec.Struct, kw_only=True):
    """One thing that went wrong with a skill. Its text is redacted, and is data."""

    kind: Literal["failure", "rejection", "correction", "lesson"]
    ref: str  # the order or the lesson
    text: str
    task: str = ""
    version: str = ""
    ts: float = 0


class SkillHistory(Record, kw_only=True):
    """What orders and trials have shown of one skill or agent in one workspace."""

    timeline: list[tuple[float, str]] = []  # from when each version was in force
    outcomes: dict[str, Arm] = {}  # by version
    evidence: list[SkillProblem] = []
    shown: list[str] = []  # the tasks that a drafter has been shown, as hashes
    looks: dict[str, list[str]] = {}  # the deciding trials against each version
    worse: list[str] = []  # the versions that may never be enabled


TRIALS = Table("trials", Trial)  # by workspace and id
HISTORIES = Table("skill-histories", SkillHistory)  # by workspace and name


class TrialFinished(Event, tag="trial.finished", kw_only=True):
    trial: str
    workspace: str
    result: TrialResult


class OfArtifact(msgspec.Struct, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=128)]


class StartTrial(OfArtifact, kw_only=True):
    against: Annotated[str, Meta(max_length=48_000)] = ""  # the text to compare with; by default, none


class ProposedCases(msgspec.Struct, kw_only=True):
    file: str
    cases: list[TrialCase]  # those that were added to it


# Each workspace's evolve worker serves these.
START_TRIAL = Endpoint("evolution.trial", StartTrial, Trial)
PROPOSE_CASES = Endpoint("evolution.cases", OfArtifact, ProposedCases)
SHOW_HISTORY = Endpoint("evolution.history", OfArtifact, SkillHistory)
