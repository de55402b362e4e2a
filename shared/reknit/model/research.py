"""A request for research on a task, and the cited findings that come back."""

from typing import Literal

import msgspec

from reknit.model.events import Event
from reknit.model.places import Endpoint, Record, Table


class Inquiry(msgspec.Struct, kw_only=True):
    """Asking twice with one id starts one piece of research."""

    id: str
    task: str
    questions: list[str] = []  # if given, research only these: an ambiguity, or a gap that a build found
    cause: str | None = None
    refs: list[str] = []


class Source(msgspec.Struct, kw_only=True):
    url: str
    title: str = ""
    quote: str = ""  # words that the worker found on the page


class Claim(msgspec.Struct, kw_only=True):
    text: str
    sources: list[Source] = []  # none makes it an assumption; one leaves it unverified


class Specification(msgspec.Struct, kw_only=True):
    markdown: str  # the whole of SPECIFICATION.md
    tasks: list[str] = []  # for the plan, in order; with none, the builder takes them from the request
    criteria: list[str] = []  # its acceptance criteria
    claims: list[Claim] = []


class Research(Record, kw_only=True):
    """With no search provider it is `done` all the same, and its specification says so."""

    id: str
    workspace: str
    inquiry: Inquiry
    status: Literal["running", "done", "failed"] = "running"
    specification: Specification | None = None
    reason: str | None = None  # why it failed


RESEARCH = Table("research", Research)  # by id


class ResearchFinished(Event, tag="research.finished", kw_only=True):
    research: str


START_RESEARCH = Endpoint("research.start", Inquiry, Research)
"""Served for each workspace, and answers at once. Read the outcome from `RESEARCH`."""
