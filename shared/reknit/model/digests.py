"""The digest of a day, and each role's skill document."""

import datetime

import msgspec

from reknit.model.events import Event
from reknit.model.lessons import Entry
from reknit.model.places import Endpoint, Record, Table


class RoleSummary(msgspec.Struct, kw_only=True):
    completed: int
    failed: int
    refused: int
    summary: str


class DailyDigest(msgspec.Struct, kw_only=True):
    """The value of `lessons_daily.<date>`. Every count in it is of that day alone."""

    date: str
    summary: str
    count: int  # of outcomes
    lessons: list[Entry]
    roles: dict[str, RoleSummary]


class Point(msgspec.Struct, array_like=True):
    """One lesson in a document."""

    lesson: str
    heading: str
    line: str


class Version(msgspec.Struct, kw_only=True):
    number: int
    ts: float
    why: str
    points: list[Point]


class RoleDocument(Record, kw_only=True):
    role: str
    name: str  # of the Agent Skill, and so of its folder
    versions: list[Version] = []  # oldest first
    drawn_from: str = ""  # identifies the lessons at the last digest, so a rollback holds until they change
    proposed: list[str] = []  # the lessons that were put forward as rules


DOCUMENTS = Table("documents", RoleDocument)


class DigestWritten(Event, tag="digest.written"):
    """A daily digest was written. The event is named for the date."""


class DocumentPublished(Event, tag="document.published", kw_only=True):
    """A role's document was published. The event is named for the role."""

    version: int


class DigestRequest(msgspec.Struct, kw_only=True):
    date: datetime.date | None = None  # today, so far


class DocumentRequest(msgspec.Struct, kw_only=True):
    role: str
    version: int | None = None  # to show: the latest; to roll back to: the one before it


RUN_DIGEST = Endpoint("digest.run", DigestRequest, DailyDigest)
DOCUMENT_HISTORY = Endpoint("digest.history", DocumentRequest, list[Version])
SHOW_DOCUMENT = Endpoint("digest.show", DocumentRequest, str)
ROLL_BACK = Endpoint("digest.rollback", DocumentRequest, Version)
