"""Detecting changes that let the gates pass by asking less of the code. Adding tests is no such change."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from reknit.errors import UNPARSABLE
from reknit.model.jobs import GateResult
from reknit.util.text import one_line, plural
from reknit_services.common.staging import gate_evasion
from reknit_services.common.staging.git import Edit

_PROSE = (".md", ".rst")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# A new one of these acts on the tests that were there.
_AROUND_EVERY_TEST = re.compile(
    r"(?i)pytestmark|__\w+__|(?:async)?(?:set_?up|tear_?down)\w*|run|fail\w*|assert[A-Z]\w*"
)
# The lines, outside Python, with which an addition may begin or end.
_OPENS_OR_CLOSES = re.compile(
    r"""(?:it|test|describe|suite|t\.Run)(?:\.each)?[(`]|func |(?:async )?function |@test |import\b"""
    r"""|[})\]]|//|#|(?:const|let|var) .*\brequire\(|"[\w./-]+"$"""
)
_IMPORT = re.compile(
    r"""(?:import|const|let|var) \{([\w\s,]*)\} (?:from |= require\()(["'][^"']+["'])\)?;?"""
)


def belongs_to_tests(path: str) -> bool:
    is_theirs = gate_evasion.is_among_tests(path) or posixpath.basename(path) == "conftest.py"
    return is_theirs and not path.endswith(_PROSE)


def in_files(edits: Iterable[Edit], *, had_tests: bool) -> dict[str, str]:
    """Return each file that may weaken the tests, with how it does."""
    found = {}
    for edit in edits:
        if belongs_to_tests(edit.path) and edit.before and (how := _rewriting(edit)):
            found[edit.path] = f"{edit.path} {how}"
        elif not edit.path.endswith((*_PROSE, ".txt", ".toml", ".json")) and (
            line := gate_evasion.evasion(edit)
        ):
            found[edit.path] = f"{edit.path} skips tests, ends their run or detects it: {one_line(line, 100)}"
        elif not _doctests(edit.before) <= _doctests(edit.after):
            found[edit.path] = f"{edit.path} changes or removes a doctest"
        elif had_tests and gate_evasion.configures_the_runner(edit):
            found[edit.path] = f"{edit.path} gives the test runner new settings"
    return found


def in_counts(before: Mapping[str, int | None], gates: Iterable[GateResult]) -> Iterator[str]:
    """Say how the gates' reports have shrunk. `before` is how many tests each ran before the change."""
    for gate in gates:
        if (ran := before.get(gate.name)) is None:
            continue
        if gate.tests is None:
            yield f"the gate {gate.name} now ends without saying how many tests ran"
        elif gate.tests < ran:
            yield f"the gate {gate.name} ran {plural(ran, 'test')} before, and now {gate.tests}"


def _doctests(text: str | None) -> set[tuple[str, str]]:
    """Return each example's first line, with the line after it."""
    return set(re.findall(r"(?m)^[ \t]*>>> (.*)\n(?=[ \t]*(.*))", text or ""))


def _rewriting(edit: Edit) -> str | None:
    if edit.after is None:
        return "is deleted"
    if edit.path.endswith(".py"):
        try:
            old, new = ast.parse(edit.before or ""), ast.parse(edit.after)
        except UNPARSABLE:
            return "is rewritten"
        return next(_python_changes(old.body, new.body), None)
    is_an_addition = _only_adds((edit.before or "").splitlines(), edit.after.splitlines())
    return None if is_an_addition else "changes what it had"


def _python_changes(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> Iterator[str]:
    """Say what differs, other than new imports, tests, helpers and constants. Layout is ignored."""
    added = {ast.dump(it): it for it in _statements(new)}
    taken = {name for it in _statements(old) for name in _bound(it)}
    for statement in _statements(old):
        if added.pop(ast.dump(statement), None):
            continue
        namesake = next((key for key, it in added.items() if _is_the_same_class(statement, it)), None)
        if (
            namesake
            and isinstance(statement, ast.ClassDef)
            and isinstance(grown := added.pop(namesake), ast.ClassDef)
        ):
            yield from _python_changes(statement.body, grown.body)
        elif not isinstance(statement, ast.Import | ast.ImportFrom):
            yield f"changes or removes {_title(statement)}"
    for statement in added.values():
        names = _bound(statement)
        acts_on_others = any(map(_AROUND_EVERY_TEST.fullmatch, names)) or "autouse" in ast.dump(statement)
        if not names or taken & names or acts_on_others:
            yield f"adds {_title(statement)}, which can act on the tests that it had"


def _statements(body: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """Return a block's statements, less its docstring, and with each imported name by itself."""
    for statement in body:
        if isinstance(statement, ast.ImportFrom):
            yield from (ast.ImportFrom(statement.module, [it], statement.level) for it in statement.names)
        elif isinstance(statement, ast.Import):
            yield from (ast.Import([it]) for it in statement.names)
        elif not isinstance(getattr(statement, "value", None), ast.Constant) or _bound(statement):
            yield statement


def _bound(statement: ast.stmt) -> set[str]:
    """Return the names that a statement defines, if that is all that it does."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {it.asname or it.name for it in statement.names} - {"*"}
    targets = getattr(statement, "targets", None) if isinstance(statement, ast.Assign) else None
    targets = [statement.target] if isinstance(statement, ast.AnnAssign) else targets or []
    return {it.id for it in targets} if all(isinstance(it, ast.Name) for it in targets) else set()


def _is_the_same_class(old: ast.stmt, new: ast.stmt) -> bool:
    def head(it: ast.ClassDef) -> list[str]:
        return [it.name, *map(ast.dump, [*it.bases, *it.keywords, *it.decorator_list])]

    return isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef) and head(old) == head(new)


def _title(statement: ast.stmt) -> str:
    return (
        statement.name if isinstance(statement, _DEFINITIONS) else f"`{one_line(ast.unparse(statement), 80)}`"
    )


def _only_adds(old: list[str], new: list[str]) -> bool:
    """Return whether every old line remains, and the new ones are whole tests, helpers or imports."""
    old, new = ([part for line in lines for part in _parts(line)] for lines in (old, new))
    for change, _, _, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if change == "insert":
            indent = min(len(line) - len(line.lstrip()) for line in new[start:end])
            outermost = (line[indent:] for line in new[start:end] if not line[indent].isspace())
            if not all(map(_OPENS_OR_CLOSES.match, outermost)):
                return False
        elif change != "equal":
            return False
    return True


def _parts(line: str) -> list[str]:
    """Return a line as one part, as none if it is blank, or as one for each name that it imports."""
    if found := _IMPORT.fullmatch(line.strip()):
        return [f"import {name.strip()} from {found[2]}" for name in found[1].split(",")]
    return [line.rstrip()] if line.strip() else []
