"""Telling a cure from an error that is merely hidden. It goes by the code and by what the code now gives."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from reknit.staging.git import Edit
from reknit_services.repair.rules.inputs import Answer, Baseline

Handler = Literal["gives up", "returns a constant", "catches", "mutes"]

_NOTHING = {"", "null", "undefined", "None", "NaN", '""', "{}"}
_AN_ERROR = re.compile(r'^\W*error\b|"error": *"', re.IGNORECASE)
_BROAD = re.compile(r"\b(?:Base)?Exception\b")
_CATCH = re.compile(r"\bcatch\b|uncaughtException|unhandledRejection|\brecover\(\)|\brescue\b")
_MUTE = re.compile(r"\|\|\s*(?:true|:|exit 0)|2>\s*/dev/null|\bset \+e|\btrap\b.*\b(?:ERR|exit 0)")


def objection(edits: Sequence[Edit], answers: Sequence[Answer], baseline: Baseline) -> str | None:
    """`answers` are those of the inputs that used to fail."""
    added = {handler: edit.path for edit in edits for handler in _new_handlers(edit)}
    if path := added.get("gives up"):
        return f"{path} now catches it and gives up"
    if len(answers) < 2 and (path := added.get("returns a constant")):  # too few results to compare
        return f"{path} now catches it and returns a constant"
    if not answers:
        return None
    last_words = baseline.traceback.strip().rpartition("\n")[2].rpartition(": ")[2]
    usual = [sample.answer for sample in baseline.samples]
    if (
        last_words
        and all(last_words in it.stderr for it in answers)
        and not any(last_words in it.stderr for it in usual)
    ):
        return "the skill still prints it, and only its exit code has changed"
    is_empty, is_alike = all(map(_is_empty, answers)), len({it.digest for it in answers}) == 1 < len(answers)
    if usual and all(map(_is_empty, usual)):  # a skill that never has anything to say
        return None
    if is_empty and (added or usual):
        return "the inputs that failed now give no result"
    if is_alike and (path := added.get("catches")):
        return f"{path} now catches it, and gives one result for every input that failed"
    return None


def _is_empty(answer: Answer) -> bool:
    value = (answer.value or "").strip()
    return value in _NOTHING or bool(_AN_ERROR.search(value))


def _new_handlers(edit: Edit) -> Iterator[Handler]:
    if edit.path.endswith(".py"):
        yield from Counter(_python_handlers(edit.after)) - Counter(_python_handlers(edit.before))
        return
    signs: dict[Handler, re.Pattern[str]] = {"catches": _CATCH, "mutes": _MUTE}
    for handler, sign in signs.items():
        if len(sign.findall(edit.after or "")) > len(sign.findall(edit.before or "")):
            yield handler


def _python_handlers(source: str | None) -> Iterator[Handler]:
    try:
        tree = ast.parse(source or "")
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("suppress"):
            yield "gives up" if _BROAD.search(ast.unparse(node)) else "catches"
        elif isinstance(node, ast.ExceptHandler) and not any(
            isinstance(it, ast.Raise) for it in ast.walk(node)
        ):
            yield "catches"
            if _tries_another_way(node):
                continue
            if node.type is None or _BROAD.search(ast.unparse(node.type)):
                yield "gives up"
            elif isinstance(node.body[-1], ast.Return):
                yield "returns a constant"


def _tries_another_way(handler: ast.ExceptHandler) -> bool:
    """It works a value out of something other than constants and the error."""
    values = [it.value for it in ast.walk(handler) if isinstance(it, ast.Return | ast.Assign) and it.value]
    names = {it.id for value in values for it in ast.walk(value) if isinstance(it, ast.Name)}
    return bool(names - {handler.name, "str", "repr", "dict", "list", "type"})
