"""Evolutions: a need on its way through six gates to a registered artifact."""

from collections.abc import Mapping
from difflib import unified_diff
from typing import Annotated, Any, Literal, Self, get_args

import msgspec
from msgspec import Meta

from reknit.artifacts.kinds import DRAFTS, Kind, Place
from reknit.model.events import Event
from reknit.model.places import Bucket, Endpoint, Nothing, Record, Table
from reknit.model.research import Findings, Line
from reknit.model.trials import TrialResult

Phase = Literal["evaluating", "validating", "obtaining", "locking", "verifying", "enabling"]
State = Literal[Phase, "idle", "blocked", "aborted"]
Prompted = Literal["gap", "refusal", "pattern", "incidents", "evidence"]
PHASES: tuple[Phase, ...] = get_args(Phase)

CONTENT_LENGTH = 48_000
Name = Annotated[str, Meta(min_length=1, max_length=128)]
Category = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9-]{0,63}(?!\n)$")]


class Start(msgspec.Struct, kw_only=True):
    type: Kind
    name: Name
    need: Annotated[str, Meta(min_length=1, max_length=1000)]
    category: Category = "domain"
    revise: bool = False  # edit the skill or agent of this name, whose own type then counts
    manual: bool = False  # the research and the draft will be handed in
    overrule: Line | None = None  # why to go on despite a match, an overlap or the scope
    by: Name | None = None
    suggestion: Name | None = None  # the one that this takes up
    key: Name | None = None  # asking again with the same key starts nothing new


class Request(Start, kw_only=True):
    id: str
    created: float
    trigger: str
    spawnDepth: int = 0  # 1 if nobody asked for it
    origin: str | None = None  # the evolution that published it, if it came from the fleet
    cause: str | None = None
    at: str = ""  # the artifact's path, if that is not the usual one
    copies: list[str] = []  # the paths from which other runtimes load it

    @property
    def place(self) -> Place:
        return Place(self.type, self.name, self.category, self.at)

    @property
    def paths(self) -> list[str]:
        return [self.place.path, *self.copies]


class GateRun(msgspec.Struct, kw_only=True):
    """One run of one gate."""

    phase: Phase
    passed: bool
    notes: list[str]
    ts: float


class Evolution(Record, kw_only=True):
    """An artifact's way through the gates. It is `idle` while it queues, and after it has succeeded."""

    id: str
    workspace: str
    request: Request
    state: State = "idle"
    phase: Phase = "evaluating"
    turn: int = 0  # counts changes, so that a verdict on an earlier state is ignored
    gates: list[GateRun] = []
    lockRetries: int = 0
    verifyRetries: int = 0
    blockedReason: str | None = None
    abortedReason: str | None = None
    recommendedAction: str | None = None  # while it runs, this means that it waits for someone

    handedIn: Findings | None = None
    findings: Findings | None = None  # as the research worker confirmed them
    report: str = ""
    draft: str | None = None  # awaiting or past the gates
    refusedDraft: str | None = None
    approvedBy: str | None = None
    previous: str | None = None  # the text that a revision replaces, redacted
    lessons: dict[str, str] = {}  # the words of those that its drafter was shown, by id
    absorbed: list[str] = []  # those of them that it retires
    trial: TrialResult | None = None  # on the deciding cases
    rolledBack: str | None = None  # the figures for which reknit undid it

    started: float | None = None
    ended: float | None = None
    success: bool = False
    undone: bool = False
    tidying: bool = False  # its files are still to be cleared away
    event: str | None = None  # its latest
    forget_at: float | None = None

    def due(self) -> float | None:
        return self.forget_at

    @property
    def status(self) -> str:
        """The evolution's state, with `idle` told apart."""
        if self.state != "idle":
            return self.state
        return "undone" if self.undone else "enabled" if self.success else "queued"

    @property
    def verdict(self) -> str:
        """What its trial showed, or nothing until that is known."""
        return self.trial.verdict if self.trial else "untried" if self.phase == "enabling" else ""

    @property
    def diff(self) -> str:
        """A revision's edit, or nothing."""
        if self.previous is None or self.draft is None:
            return ""
        texts, path = (self.previous.splitlines(), self.draft.splitlines()), self.request.place.path
        return "\n".join(unified_diff(*texts, f"a/{path}", f"b/{path}", lineterm=""))

    @property
    def is_working(self) -> bool:
        return self.tidying or (self.state in PHASES and not self.recommendedAction)

    @property
    def draft_path(self) -> str:
        return f"{DRAFTS}/{self.id}/{self.request.place.file_name}"


class Suggestion(msgspec.Struct, kw_only=True):
    id: str
    source: Prompted
    type: Kind
    name: str
    need: str
    category: str = "domain"
    revise: bool = False
    path: str = ""  # what a refused write was aimed at
    spawnDepth: int = 0
    ts: float
    cause: str
    count: int = 1
    heldBecause: str = ""
    evolution: str | None = None


class EvolutionQueue(Record, kw_only=True):
    """A workspace's queue, whose first request is the one in progress, and its suggestions."""

    queue: list[Request] = []
    suggestions: list[Suggestion] = []
    autoStarts: list[float] = []  # in the last hour


class Published(msgspec.Struct, kw_only=True):
    evolution: str
    workspace: str
    type: Kind
    name: Name
    category: Category
    need: Line
    content: str
    revises: str | None = None  # the version that it replaces


EVOLUTIONS = Table("evolutions", Evolution)  # by workspace and id
QUEUES = Table("evolve-desks", EvolutionQueue)  # by workspace
ARTIFACTS = Bucket("artifacts")  # a `Published` by type, name and evolution


class EvolutionEvent(Event, kw_only=True):
    """The audit trail: one for each transition."""

    evolution: str
    workspace: str
    before: State
    state: State
    phase: Phase


class EvolutionQueued(EvolutionEvent, tag="evolution.queued"):
    pass


class EvolutionAdvanced(EvolutionEvent, tag="evolution.advanced"):
    pass


class EvolutionBlocked(EvolutionEvent, tag="evolution.blocked"):
    pass


class EvolutionAborted(EvolutionEvent, tag="evolution.aborted"):
    pass


class EvolutionEnabled(EvolutionEvent, tag="evolution.enabled", kw_only=True):
    absorbed: list[str] = []  # the lessons that a revision has taken in


class EvolutionUndone(EvolutionEvent, tag="evolution.undone", kw_only=True):
    absorbed: list[str] = []


class EvolutionSuggested(Event, tag="evolution.suggested", kw_only=True):
    workspace: str
    suggestion: Suggestion


class Wanted(msgspec.Struct, kw_only=True):
    type: Kind
    name: str
    path: str = ""


class ArtifactRefused(Event, tag="artifact.refused", kw_only=True):
    """A hook refused to let an agent create an artifact."""

    workspace: str
    artifact: Wanted
    spawnInstructions: str = ""
    spawnDepth: int = 0
    blocked: bool = True

    @classmethod
    def of(cls, trigger: Mapping[str, Any], workspace_id: str) -> Self:
        """Make the event from the `trigger` of an `enforcement.Refusal`."""
        kind, name = trigger["artifact"]["type"], trigger["artifact"]["name"]
        summary = f"An agent tried to create the {kind} {name} outside the workflow"
        return msgspec.convert({**trigger, "workspace": workspace_id, "name": name, "summary": summary}, cls)


class OfEvolution(msgspec.Struct, kw_only=True):
    id: Name | None = None  # or its name; by default, the one in progress
    by: Name | None = None


class Submission(OfEvolution, kw_only=True):
    """Findings for Obtain, or else the artifact for Lock."""

    findings: Findings | None = None
    content: Annotated[str, Meta(max_length=CONTENT_LENGTH)] | None = None


class Resumption(OfEvolution, kw_only=True):
    name: Name | None = None  # another, after a conflict


class Abort(OfEvolution, kw_only=True):
    reason: Line = ""


# Each workspace's evolve worker serves these: ask `START_EVOLUTION.at(workspace_id)`.
START_EVOLUTION = Endpoint("evolution.start", Start, Evolution)
SUBMIT_PHASE = Endpoint("evolution.submit", Submission, Evolution)
RESUME_EVOLUTION = Endpoint("evolution.resume", Resumption, Evolution)
APPROVE_EVOLUTION = Endpoint("evolution.approve", OfEvolution, Evolution)
ABORT_EVOLUTION = Endpoint("evolution.abort", Abort, Evolution)
UNDO_EVOLUTION = Endpoint("evolution.undo", OfEvolution, Evolution)
SHOW_EVOLUTION = Endpoint("evolution.show", OfEvolution, Evolution)
LIST_EVOLUTIONS = Endpoint("evolution.list", Nothing, list[Evolution])
LIST_SUGGESTIONS = Endpoint("evolution.suggestions", Nothing, list[Suggestion])
