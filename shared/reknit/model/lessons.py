"""What the fleet has learned, and the ways in which to teach it, ask it and make it forget."""

from hashlib import sha256
from typing import Annotated, Literal

import msgspec

from reknit.model.events import Event, events
from reknit.model.outcomes import Outcome
from reknit.model.places import Endpoint, Record, Table, Topic
from reknit.model.streams import INTERNAL
from reknit.util.text import one_line

GENERAL = "general"
"""The role of what names none. Its lessons reach every role."""

LISTED = 50  # lessons in a public key

Confidence = Literal["HIGH", "MEDIUM", "LOW"]
Category = Literal["behavior", "technical", "tool", "skill", "domain", "pattern"]
Source = Literal[
    "report",  # a node reported on an order
    "dispatcher",  # it did not: a missed deadline, a failed delivery, a lost node, a rejected result
    "calls",  # callers keep making one mistake with a skill
    "usage",  # a caller put a rejected call right
    "ticket",  # a skill has a known bug
    "reflection",  # drawn from a build, a fix or a conversation
    "correction",  # a person told an agent
    "operator",  # `reknit lessons add`
]
Status = Literal[
    "active",
    "logged",  # kept, but too weak to be told to anyone
    "expired",
    "fixed",  # its ticket is resolved
    "superseded",
    "harmful",
    "revoked",
]


def identity(*parts: object) -> str:
    """Return the id of whatever these parts describe."""
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def quoted(text: str, limit: int = 240) -> str:
    """Put untrusted text on one line, in quotes that it cannot close."""
    return '"{}"'.format(one_line(text, limit).replace('"', "'"))


class Arm(msgspec.Struct):
    orders: int = 0
    completed: int = 0


class HoldoutTrial(msgspec.Struct):
    """How the orders went for which a lesson was chosen while `holdout` was set."""

    shown: Arm = msgspec.field(default_factory=Arm)
    withheld: Arm = msgspec.field(default_factory=Arm)


class Rate(msgspec.Struct):
    """How many of a skill's calls failed with one error."""

    calls: int = 0
    failures: int = 0

    @property
    def share(self) -> float:
        return self.failures / max(self.calls, 1)

    def __str__(self) -> str:
        return (
            f"{self.failures:,} of {self.calls:,} calls ({self.share:.0%})" if self.calls else "no calls yet"
        )


class UsageEffect(msgspec.Struct):
    """The rate of the error that a usage note is about, before the note and with it."""

    before: Rate
    after: Rate = msgspec.field(default_factory=Rate)


class ToolWarning(msgspec.Struct):
    """The skill that a lesson warns against, and how many successes it had then."""

    skill: str
    successes: int


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A lesson as the public keys list it."""

    id: str
    orderId: str | None
    nodeId: str | None
    role: str
    outcome: Outcome | None
    summary: str
    ts: float
    count: int
    confidence: Confidence
    source: Source
    error: str | None = None
    reason: str | None = None
    expires_at: float | None = None


class Lesson(Record, kw_only=True, omit_defaults=True):
    id: str
    role: str
    source: Source
    confidence: Confidence
    text: str  # a person's words, or ours with all that was observed in quotes
    ts: float
    status: Status = "active"
    category: Category = "technical"
    count: int = 1
    nodes: list[str] = []
    shared: bool = True  # False: only `nodes` are told, until a person approves
    approved: bool = False  # a person stands behind these words, so they may enter SOUL.md and the like
    standing: bool = False  # a rule, which is told whatever the task
    transient: bool = False
    expires_at: float | None = None
    ended: str | None = None  # why it is no longer in force
    event: str | None = msgspec.field(default=None, name="cause")  # its latest

    orderId: str | None = None  # these five are of its latest occurrence
    nodeId: str | None = None
    outcome: Outcome | None = None
    error: str | None = None
    reason: str | None = None

    note: str | None = None
    advice: str | None = None
    reworded_at: float | None = None  # when a model was asked for better advice
    remedy: str | None = None  # what recovered the order
    tasks: list[str] = []
    skill: str | None = None
    project: str | None = None  # these two are its skill's, and only agents that share them are told
    env: str | None = None
    public: bool = True  # in the public keys, which show only the skills that have a plain name
    ticket: str | None = None  # of the bug that it is about
    signature: str | None = None  # of its error, the same under every role and skill
    trial: HoldoutTrial | None = None
    usage: UsageEffect | None = None
    warns_against: ToolWarning | None = None
    absorbed_by: str | None = None  # the revision of a skill that now says this
    is_bare: bool = False  # its failure alone warns of nothing, as "exit status 1" does not

    def due(self) -> float | None:
        return self.expires_at if self.status in ("active", "logged") else None

    def in_force(self, now: float) -> bool:
        return self.status == "active" and (self.expires_at is None or now < self.expires_at)

    def applies_to(self, role: str | None, node: str | None) -> bool:
        """Return whether to tell this. A node's experience holds in any role, an instruction in one."""
        if role is None or self.role in (role, GENERAL):
            return self.shared or node in self.nodes
        return node in self.nodes and not (self.standing or self.from_a_person)

    def shares_a_role_with(self, other: "Lesson") -> bool:
        return self.role == other.role or GENERAL in (self.role, other.role)

    @property
    def from_a_person(self) -> bool:
        return self.source in ("correction", "operator")

    @property
    def is_banned(self) -> bool:
        """Whether new occurrences leave it retired."""
        return self.status in ("revoked", "harmful")

    @property
    def is_for_everyone(self) -> bool:
        """Whether any agent of its role may gain by it, and not only coders or the users of its skill."""
        return self.has_something_to_say and not (self.is_for_coders or self.is_for_skill_users)

    @property
    def has_something_to_say(self) -> bool:
        return not self.is_bare or bool(self.note or self.remedy or self.approved)

    @property
    def is_for_coders(self) -> bool:
        """Whether it is a gate's failure during a repair."""
        return (
            self.source == "reflection" and self.category == "tool" and bool(self.skill) and not self.approved
        )

    @property
    def is_for_skill_users(self) -> bool:
        return self.source in ("ticket", "calls") and not self.approved

    @property
    def is_plain_success(self) -> bool:
        return self.outcome == "completed" and not self.note

    @property
    def summary(self) -> str:
        note = self.note and f"The agent noted {quoted(self.note, 300)}."
        return " ".join(filter(None, (self.text, note, self.advice, self.remedy)))

    def entry(self) -> Entry:
        return Entry(**{field: getattr(self, field) for field in Entry.__struct_fields__})


LESSONS = Table("lessons", Lesson)


class Teaching(msgspec.Struct, kw_only=True):
    """One more occurrence of a lesson or, as an `approval`, the word that its whole role should have it."""

    lesson: Lesson
    approval: bool = False
    replaces: list[str] = []
    cause: str | None = None
    refs: list[str] = []


class CountedOutcome(msgspec.Struct, kw_only=True):
    """One outcome, counted once."""

    ts: float
    outcome: Outcome
    lesson: str | None


TEACHINGS = Topic.of(Teaching, INTERNAL, "reknit.internal.teaching.")
"""How a worker records a lesson from a rule: `Send(TEACHINGS, lesson.role, Teaching(lesson=lesson))`."""

COUNTED_OUTCOMES = Topic.of(CountedOutcome, INTERNAL, "reknit.internal.tally.")  # by role


class LessonEvent(Event, kw_only=True):
    """An event about a lesson, named for the lesson's role."""

    lesson: str


class LessonLearned(LessonEvent, tag="lesson.learned"):
    """A lesson is new, or is in force again."""


class LessonRepeated(LessonEvent, tag="lesson.repeated"):
    pass


class LessonRevised(LessonEvent, tag="lesson.revised"):
    """A lesson was approved, reworded, given what recovered its order, or superseded on a node."""


class LessonRetired(LessonEvent, tag="lesson.retired"):
    pass


class LessonRevoked(LessonEvent, tag="lesson.revoked"):
    pass


LESSON_EVENTS = events(LessonLearned, LessonRepeated, LessonRevised, LessonRetired, LessonRevoked)


class LessonQuery(msgspec.Struct, kw_only=True):
    role: str | None = None
    node: str | None = None
    project: str | None = None
    env: str | None = None
    text: str | None = None  # if given, only what is relevant to it, best first
    all: bool = False  # also those that are not in force
    limit: Annotated[int, msgspec.Meta(ge=1)] = 100


class LessonId(msgspec.Struct, kw_only=True):
    id: str
    reason: str | None = None


class NewLesson(msgspec.Struct, kw_only=True):
    text: str
    role: str = GENERAL
    node: str | None = None  # for this node alone
    rule: bool = False
    category: Category | None = None  # by default, behavior for a rule and technical otherwise
    skill: str | None = None


LIST_LESSONS = Endpoint("lessons.list", LessonQuery, list[Lesson])
SHOW_LESSON = Endpoint("lessons.show", LessonId, Lesson)
ADD_LESSON = Endpoint("lessons.add", NewLesson, Lesson)
REVOKE_LESSON = Endpoint("lessons.revoke", LessonId, Lesson)
