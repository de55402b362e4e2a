"""A request for research on a task, and the cited findings that come back."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from reknit.model.events import Event
from reknit.model.places import Endpoint, Record, Table

Line = Annotated[str, Meta(max_length=1000)]
Lines = Annotated[list[Line], Meta(max_length=30)]


class Source(msgspec.Struct, kw_only=True):
    url: Line
    title: Line = ""
    quote: Line = ""  # words that the worker found on the page


Sources = Annotated[list[Source], Meta(max_length=5)]


class Claim(msgspec.Struct, kw_only=True):
    text: Line
    sources: Sources = []  # none makes it an assumption; one leaves it unverified
    against: Sources = []  # those that say otherwise
    query: Line = ""  # the search that led to it


class Decision(Claim, kw_only=True):
    rationale: Line = ""
    alternatives: Line = ""


class Risk(Claim, kw_only=True):
    severity: Literal["Critical", "High", "Medium", "Low"] = "Medium"
    mitigation: Line = ""


class Findings(msgspec.Struct, kw_only=True):
    """What a search turned up. Whoever did it, the worker checks every source."""

    queries: Lines = []
    claims: Annotated[list[Claim], Meta(max_length=30)] = []
    decisions: Annotated[list[Decision], Meta(max_length=10)] = []
    risks: Annotated[list[Risk], Meta(max_length=10)] = []
    criteria: Lines = []
    tasks: Lines = []
    gaps: Lines = []

    @property
    def statements(self) -> list[Claim]:
        return [*self.claims, *self.decisions, *self.risks]

    @property
    def pages(self) -> dict[str, Source]:
        """The first citation of each page, by its address."""
        pages: dict[str, Source] = {}
        for statement in self.statements:
            for source in (*statement.sources, *statement.against):
                pages.setdefault(source.url, source)
        return pages


class Inquiry(msgspec.Struct, kw_only=True):
    """A request for research. Asking twice with one id starts one piece of research."""

    id: str
    task: Annotated[str, Meta(min_length=1, max_length=32_000)]
    questions: list[str] = []  # if given, research only these: an ambiguity, or a gap that a build found
    criteria: list[str] = []  # the acceptance criteria that came with the task
    if_needed: bool = False  # research only what the task's wording and the codebase call for
    findings: Findings | None = None  # handed in, to be checked in place of a search
    cause: str | None = None
    refs: list[str] = []


class Specification(msgspec.Struct, kw_only=True):
    markdown: str  # the whole of SPECIFICATION.md
    tasks: list[str] = []  # for the plan, in order; with none, the builder takes them from the request
    criteria: list[str] = []  # its acceptance criteria
    claims: list[Claim] = []


class Research(Record, kw_only=True):
    """An inquiry and its outcome. With no search provider it is still `done`, and its text says so."""

    id: str
    workspace: str
    inquiry: Inquiry
    status: Literal["running", "done", "failed"] = "running"
    specification: Specification | None = None
    findings: Findings | None = None  # with only the citations that held
    refused: list[str] = []  # the pages and citations that did not, each with why
    reason: str | None = None  # why it failed
    forget_at: float | None = None

    def due(self) -> float | None:
        return self.forget_at


RESEARCH = Table("research", Research)  # by id


class ResearchFinished(Event, tag="research.finished", kw_only=True):
    research: str


START_RESEARCH = Endpoint("research.start", Inquiry, Research)
"""Served for each workspace, and answers at once. Read the outcome from `RESEARCH`."""
