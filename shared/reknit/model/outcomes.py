"""How orders went: what agents say, and what the dispatcher concludes. Recovery and lessons meet here."""

from typing import Annotated, Any, Literal

import msgspec

from reknit.errors import Rejected
from reknit.model.events import Event
from reknit.model.places import Endpoint, SetAside, Topic
from reknit.model.streams import REPORTS
from reknit.util import codec, times

Outcome = Literal["completed", "failed", "refused"]
FeedbackKind = Literal["correction", "approval", "rejection"]
Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
BlobName = Annotated[str, msgspec.Meta(pattern="^[A-Za-z0-9_-]{1,128}$")]


class Report(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A node's report on an attempt, not yet redacted.

    Once decoded, `status` and `outcome` agree, and `ts` is Unix seconds or absent.
    """

    orderId: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    status: Outcome | None = None
    outcome: Outcome | None = None
    nodeId: str | None = None
    role: str | None = None
    payload: Any = None
    result: Any = None
    resultRef: BlobName | None = None  # in place of a large result
    error: str | dict[str, Any] | None = None
    reason: str | None = None
    note: str | None = None
    summary: Annotated[str | None, msgspec.Meta(description="Read as `note`, if there is none.")] = None
    quality: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None
    attempt: Annotated[int, msgspec.Meta(ge=1)] | None = None
    cost: Annotated[float, msgspec.Meta(ge=0)] | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    lesson_chars: Count | None = None  # for an order that reknit did not issue
    ts: float | str | None = None

    def __post_init__(self) -> None:
        if self.status and self.outcome and self.status != self.outcome:
            raise ValueError("`status` and `outcome` disagree")
        self.status = self.outcome = self.status or self.outcome
        if self.status is None:
            raise ValueError("a report needs `status` or `outcome`")
        self.note, self.summary = self.note or self.summary, None
        if self.ts is not None:
            self.ts = times.parse(self.ts)


def spelled_out(error: str | dict[str, Any] | None) -> object:
    """Return a report's error as `type: message`, if it is an object that has a message."""
    if isinstance(error, dict) and "message" in error:
        return ": ".join(map(str, filter(None, (error.get("type") or error.get("name"), error["message"]))))
    return error


def _decode_report(data: bytes, node: str, _set_aside: SetAside) -> Report:
    report = codec.decode(data, Report)
    if report.nodeId not in (None, node):
        raise Rejected(f"the subject names the node {node!r}, and the body {report.nodeId!r}")
    return report


class Feedback(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What a person said to an agent. Not redacted."""

    text: Annotated[str, msgspec.Meta(min_length=1)]
    role: str | None = None
    orderId: str | None = None
    kind: FeedbackKind | None = None
    from_prompt: Annotated[bool, msgspec.Meta(description="A hook took it from an agent's prompt.")] = False
    unsure: Annotated[bool, msgspec.Meta(description="It may be no person's words: only propose it.")] = False
    skill: Annotated[str | None, msgspec.Meta(description="The skill that the agent had just loaded.")] = None


NODE_REPORTS = Topic(REPORTS, ("reknit.report.",), _decode_report)
FEEDBACK = Topic.of(Feedback, REPORTS, "reknit.feedback.")

Detection = Literal[
    "timeout", "invalid", "crash", "quality", "rejection", "node_lost", "undelivered", "refusal"
]


class AttemptEnded(Event, tag="attempt.ended", kw_only=True):
    """One try at an order is over, with or without a report. Its text is redacted."""

    orderId: str
    attempt: int
    nodeId: str
    role: str
    task: str
    outcome: Outcome
    detection: Detection | None = None  # how the failure was noticed
    error: str | None = None
    as_reported: bool = True  # False if no report said so: a time-out, a lost node, poor quality, ...
    lessons: list[str] = []
    withheld: list[str] = []
    incident: str | None = None
    agent: str | None = None  # None, like `pod`, if no node took the order
    pod: str | None = None
    level: int = 0
    started: float = 0
    cost: float = 0
    lesson_chars: int = 0
    skills: list[str] = []  # that its order needs


class OrderRecovered(Event, tag="order.recovered", kw_only=True):
    """An order that had failed is completed."""

    orderId: str
    role: str
    nodeId: str
    level: int
    incident: str | None = None


class BriefingRequest(msgspec.Struct, kw_only=True):
    orderId: str
    role: str
    nodeId: str
    task: str
    skills: list[str] = []  # that the order needs
    attempt: int = 1  # a later one is told of its order's own failures anyway


class Briefing(msgspec.Struct, kw_only=True):
    """The lessons for one attempt."""

    text: str = ""  # ready for a prompt
    lessons: list[dict[str, Any]] = []
    withheld: list[str] = []


BRIEF = Endpoint("lessons.brief", BriefingRequest, Briefing)
