"""What a coder's words ask for, and what its changes show."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reknit.model.jobs import Criterion
from reknit.settings.builder import Gate
from reknit.util.text import one_line
from reknit_services.builder.rules import documents
from reknit_services.common.staging import gate_evasion
from reknit_services.common.staging.git import Edit

_MOST = 5


class Remarks(NamedTuple):
    person: str | None  # why it wants one
    gaps: list[str]
    questions: list[str]


def remarks(said: str) -> Remarks:
    def marked(mark: str) -> list[str]:
        found = re.findall(rf"^[\s*#>-]*(?:{mark})\b[:.*, \t]*(.*)", said, re.MULTILINE | re.IGNORECASE)
        return [one_line(text, 500) for text in found[:_MOST]]

    pleas = [why or "it gave no reason" for why in marked("(?:this )?needs[ _](?:a[ _])?(?:person|human)")]
    return Remarks(next(iter(pleas), None), marked("SPEC GAP(?=:)"), marked("NEEDS RESEARCH(?=:)"))


def forbidden_edit(edits: Iterable[Edit], gates: Sequence[Gate]) -> str | None:
    for edit in edits:
        if edit.path in (documents.SPECIFICATION, documents.PROGRESS):
            return f"it changed {edit.path}, which only reknit writes"
        if edit.path.startswith("../"):
            return f"it changed {edit.path}, which is outside the workspace"
        if gate_evasion.changes_a_gate(edit, gates, may_add=True):
            return f"it changed {edit.path}, which configures a gate"
    return None


def check_criteria(criteria: Sequence[Criterion], edits: Sequence[Edit]) -> list[Criterion]:
    """Mark each criterion as met if a test that the build wrote names it. The gates must have passed."""

    def evidence(number: int, criterion: Criterion) -> str | None:
        if criterion.text == documents.GATES_PASS:
            return "the last run of the gates"
        named = re.compile(rf"(?<![a-z])AC[-_]?{number}(?!\d)", re.IGNORECASE)
        tests = (edit for edit in edits if gate_evasion.is_test(edit.path))
        return next((f"named in {it.path}" for it in tests if any(map(named.search, it.added_lines))), None)

    return [Criterion(it.text, evidence(number, it)) for number, it in enumerate(criteria, start=1)]
