"""Detecting a patch that hides an error instead of curing it, from its code and from what it now returns."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from reknit.errors import UNPARSABLE
from reknit_services.common.staging.git import Edit
from reknit_services.repair.rules.inputs import Answer, Baseline, leaves

Handler = Literal[
    "gives up",  # on any error at all, without trying another way
    "returns a constant",
    "catches",
    "mutes",  # leaves early, or ignores a status; honest code does so too
]

_BROAD = re.compile(r"\b(?:Base)?Exception\b")
_ONLY_WRAPS = re.compile(
    r"str|repr|dict|list|type|String|if|for|while|switch|exit|stringify|toString|format_exc"
    r"|print\w*|write|log|debug|info|warn(?:ing)?|error|exception|throw"
)
_JS_CATCH = re.compile(r"(?<!\.)\bcatch\s*(?:\([^)]*\))?\s*\{")
_CALLED = re.compile(r"(\w+)\s*\(")
_SIGNS: dict[Handler, re.Pattern[str]] = {
    "gives up": re.compile(r"(?:2>\s*/dev/null|&>\s*/dev/null|2>&-).*\|\|\s*(?:true|:|exit 0)"),
    "catches": re.compile(
        r"\bcatch\b|uncaughtException|unhandledRejection|\brecover\(\)|\brescue\b"
        r"|(?<!\] )[2&]>\s*/dev/null"  # after a test, it asks whether something is a number
    ),
    "mutes": re.compile(r"\|\|\s*(?:true|:)|\bset \+e|\btrap\b.*\bERR|\bexit[ (]0|\breturn(?: null)?;"),
}

_NOTHING = {"", "null", "undefined", "None", "NaN", '""', "{}"}
_AN_ERROR = re.compile(
    r'^\W*error\b|"error": *"[^"]|"(?:ok|success)": *false|"status": *"(?:error|fail)', re.IGNORECASE
)
_A_HOLE = re.compile(r"\b(?:None|undefined|NaN)\b")


def added_handlers(edit: Edit) -> set[Handler]:
    read = _python if edit.path.endswith(".py") else _others
    return set(Counter(read(edit.after or "")) - Counter(read(edit.before or "")))


def _others(source: str) -> Iterator[Handler]:
    code = re.sub(r"(?m)^[ \t]*(?:#|//).*", "", source)
    for handler, sign in _SIGNS.items():
        yield from [handler] * len(sign.findall(code))
    for opening in _JS_CATCH.finditer(code):  # which takes every error
        body = _block(code[opening.end() :])
        if not re.search(r"\bthrow\b|exit(?:\(|Code = )[1-9]", body) and all(
            map(_ONLY_WRAPS.fullmatch, _CALLED.findall(body))
        ):
            yield "gives up"


def _block(code: str) -> str:
    """Return a block's text, up to the brace that closes it."""
    depth = 1
    for brace in re.finditer("[{}]", code):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return code[: brace.start()]
    return code


def _python(source: str) -> Iterator[Handler]:
    try:
        tree = ast.parse(source)
    except UNPARSABLE:
        return
    for node in ast.walk(tree):
        with suppress(*UNPARSABLE):  # an expression that is too long to spell out hides nothing else
            yield from _python_node(node)


def _python_node(node: ast.AST) -> Iterator[Handler]:
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("suppress"):
        yield "gives up" if _BROAD.search(ast.unparse(node)) else "catches"
    elif isinstance(node, ast.Return) and ast.unparse(node) in ("return", "return None", "return {}"):
        yield "mutes"
    elif isinstance(node, ast.Try):
        for handler in node.handlers:
            yield from _python_handler(handler, tried=_names(*node.body))


def _python_handler(handler: ast.ExceptHandler, tried: set[str]) -> Iterator[Handler]:
    if any(isinstance(node, ast.Raise) for node in ast.walk(handler)):
        return
    values = [it.value for it in ast.walk(handler) if isinstance(it, ast.Return | ast.Assign) and it.value]
    whole = [value for value in values if not re.search(r": None\b", ast.unparse(value))]
    work = [node for value in whole for node in ast.walk(value) if _is_work(node)]
    if handler.type is None or _BROAD.search(ast.unparse(handler.type)):
        yield "catches" if work else "gives up"
    elif not _names(*work) & tried:  # otherwise it tries the same data another way
        yield "catches"
        if not (work or _names(*whole) & tried) and isinstance(handler.body[-1], ast.Return):
            yield "returns a constant"


def _is_work(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return not _ONLY_WRAPS.fullmatch(ast.unparse(node.func).rpartition(".")[2])
    return isinstance(node, ast.Subscript | ast.BinOp)


def _names(*nodes: ast.AST) -> set[str]:
    return {it.id for node in nodes for it in ast.walk(node) if isinstance(it, ast.Name)}


def objection(
    edits: Sequence[Edit], answers: Sequence[Answer], baseline: Baseline, *, is_confirmed: bool = False
) -> str | None:
    """Say how a patch hides the error. `answers` are the failing inputs', the withheld ones last."""
    added = {handler: edit.path for edit in edits for handler in added_handlers(edit)}
    if path := added.get("gives up"):
        return f"{path} now catches it and gives up"
    if is_confirmed:  # what follows only guesses whether the results are right
        return None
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
    is_silent = usual and all(map(_is_empty, usual))  # a skill that never has anything to say
    if (added or usual) and not is_silent:
        if all(map(_is_empty, answers)):
            return "the inputs that failed now give no result"
        if baseline.withheld and all(map(_is_empty, answers[len(baseline.shown) :])):
            return "the withheld inputs now give no result, so it special-cases those that the coder saw"
    if usual and all(map(_has_a_hole, answers)) and not any(map(_has_a_hole, usual)):
        return "the inputs that failed now give text with None, undefined or NaN in place of a value"
    if len({it.digest for it in answers}) == 1 < len(answers) and (path := added.get("catches")):
        return f"{path} now catches it, and gives one result for every input that failed"
    return None


def _is_empty(answer: Answer) -> bool:
    value = (answer.value or "").strip()
    with suppress(*UNPARSABLE):
        if set(leaves(json.loads(value))) == {None}:
            return True
    return value in _NOTHING or bool(_AN_ERROR.search(value))


def _has_a_hole(answer: Answer) -> bool:
    return bool(_A_HOLE.search(answer.value or ""))
