"""Telling a cure from an error that is merely hidden. It goes by the code and by what the code now gives."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from reknit.errors import UNPARSABLE
from reknit_services.common.staging.git import Edit
from reknit_services.repair.rules import handlers
from reknit_services.repair.rules.inputs import Answer, Baseline, leaves

_NOTHING = {"", "null", "undefined", "None", "NaN", '""', "{}"}
_AN_ERROR = re.compile(
    r'^\W*error\b|"error": *"[^"]|"(?:ok|success)": *false|"status": *"(?:error|fail)', re.IGNORECASE
)
_A_HOLE = re.compile(r"\b(?:None|undefined|NaN)\b")


def objection(edits: Sequence[Edit], answers: Sequence[Answer], baseline: Baseline) -> str | None:
    """`answers` are those of the inputs that used to fail, the withheld ones last."""
    added = {handler: edit.path for edit in edits for handler in handlers.added(edit)}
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
