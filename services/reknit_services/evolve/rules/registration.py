"""The lines by which an artifact is found and remembered, each in a marked section of its file."""

import re
from dataclasses import dataclass

from reknit import limits
from reknit.artifacts import kinds
from reknit.model.evolution import Evolution
from reknit.util import times
from reknit.util.text import markdown, plural
from reknit_services.common.artifacts import parser
from reknit_services.common.artifacts.catalog import UNTRIED
from reknit_services.common.markdown.sections import Section

_ROOM = 8 * limits.MIB
_COLUMNS = "| Use it for | Name | File |\n|---|---|---|"
_ROUTES = {
    "agent": Section("agents", "## Agent Routing", _ROOM),
    "workflow": Section("workflows", "## Workflow Table", _ROOM),
}
_LEARNED = Section("evolved", "## Evolutions", _ROOM)
_DECIDED = Section("evolved", "## Evolution Decisions", _ROOM)


@dataclass(frozen=True)
class Registration:
    file: str
    section: Section
    mark: str  # by which its lines are told from other artifacts'
    lines: list[str]
    head: str | None = None

    def applied(self, data: bytes, *, present: bool) -> bytes:
        """Return the file with these lines or without them. Doing it twice changes nothing."""
        ours = (self.section.heading, *(self.head or "").splitlines(), "")
        lines = [
            line for line in self.section.lines_in(data) if line not in ours and not line.endswith(self.mark)
        ]
        lines += [line + self.mark for line in self.lines if present]
        return self.section.spliced(data, [self.head, *lines] if self.head and lines else lines)


def updated(data: bytes, place: kinds.Place, text: str | None, *, tried: bool) -> bytes:
    """Return a register in which an artifact's row, if it has one, describes `text` and may lose its mark."""
    name, mark, file = (
        re.escape(it.encode()) for it in (f" | `{place.name}`", UNTRIED, f" | `{place.path}` |")
    )
    purpose = markdown(parser.read(place.type, text).description, 300).encode() if text else None

    def row(found: re.Match[bytes]) -> bytes:
        return b"| " + (purpose or found[1]) + found[2] + (b"" if tried else found[3] or b"") + found[4]

    return re.sub(rb"(?m)^\| (.*)(%b)(%b)?(%b)" % (name, mark, file), row, data)


def registrations(evolution: Evolution) -> list[Registration]:
    assert evolution.draft and evolution.findings
    request, findings = evolution.request, evolution.findings
    purpose = markdown(parser.read(request.type, evolution.draft).description, 300)
    untried = "" if evolution.trial else UNTRIED
    row, file = f"| {purpose} | `{request.name}`{untried} ", f"| `{request.place.path}` |"
    tables = [(kinds.CATALOG, Section(f"{request.type}s", f"## {request.type.title()}s", _ROOM))]
    tables += [(kinds.ROUTING, _ROUTES[request.type])] if request.type in _ROUTES else []
    lead, mark = (
        f"- {times.date(request.created)}, {request.type} `{request.name}`:",
        f" ({evolution.id})",
    )
    sources = plural(len(findings.pages), "source")
    learned = f"{lead} {purpose} It rests on {sources}; see `{request.place.report}`."
    decided = [
        f'{lead} "{markdown(it.text, 400)}" Why: {markdown(it.rationale)}' for it in findings.decisions
    ]
    if request.overrule:
        decided.append(
            f"{lead} {markdown(request.by or 'the operator')} overruled: {markdown(request.overrule)}"
        )
    return [
        *(Registration(path, section, file, [row], _COLUMNS) for path, section in tables),
        Registration(kinds.LEARNINGS, _LEARNED, mark, [learned]),
        Registration(kinds.DECISIONS, _DECIDED, mark, decided),
    ]
