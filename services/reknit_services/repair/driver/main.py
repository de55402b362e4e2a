"""Reads a task from stdin, and prints one line for each of its cases: a replay, or the check's verdict."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from . import arguments, results
from .skill import NeedsFactory, Skill


def replay(skill: Skill, case: dict[str, Any]) -> dict[str, Any]:
    try:
        result = skill.call(case)
        answer = {"value": results.spelled(result), **(_for_the_check(skill, result) or _reported(result))}
    except NeedsFactory as lacking:
        return {"lacks": str(lacking)}
    except SystemExit as exit:
        answer = {"error": _failure(exit)} if exit.code else {"value": "null"}
    except Exception as error:
        answer = {"error": _failure(error)}
    is_unrecorded = skill.replies.missed or (skill.replies.tried_loopback and "error" in answer)
    return answer | {"unrecorded": is_unrecorded, "typed": not arguments.is_json(skill.given)}


def judge(skill: Skill, cases: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the check's verdict on each case's result: true, false, or null if it cannot say."""
    said = [_said(skill, case) for case in cases]
    gives_answers = any(isinstance(it, bool) for it, _ in said)
    for verdict, is_blind in said:
        accepted = verdict is True or (verdict is None and skill.check_only_asserts)
        is_known = (
            accepted
            or verdict is False
            or isinstance(verdict, Exception)
            or (verdict is None and gives_answers)
        )
        message = "the result did not pass its check"
        message += f": {type(verdict).__name__}: {verdict}" if isinstance(verdict, Exception) else ""
        error = {"ok": False, "error_type": "CheckFailed", "error_message": message}
        yield {
            "accepted": accepted if is_known else None,
            "error": None if accepted or verdict is ... else error,
            "blind": is_blind,
        }


def _said(skill: Skill, case: dict[str, Any]) -> tuple[Any, bool]:
    """Return the check's word, or `...` if it has none, and whether it accepts any result at all."""
    try:
        given, packed = skill.rebuilt(case), json.loads(case["packed"])
        verdict = skill.verdict(results.unpacked(packed["result"]), given, case)
        if verdict not in (True, None) and "given" in packed:
            as_left = skill.verdict(
                results.unpacked(packed["result"]), results.unpacked(packed["given"]), case
            )
            verdict = ... if as_left in (True, None) else verdict  # it may be about what the call changed
        decoy = skill.verdict(object(), skill.rebuilt(case), case)
    except Exception:
        return ..., False
    return verdict, decoy is True or (decoy is None and skill.check_only_asserts)


def _for_the_check(skill: Skill, result: Any) -> dict[str, str]:
    if not skill.check:
        return {}
    packed = {}
    with suppress(Exception):
        packed["result"] = results.packed(result)
        packed["given"] = results.packed(skill.given)
    return {"packed": json.dumps(packed)}


def _reported(result: Any) -> dict[str, Any]:
    """Return the error that a result reports, which is a failure here as it is to the monitor."""
    try:
        from reknit.client.error_results import failure_in
    except ImportError:
        return {}
    if (found := failure_in(result)) is None:
        return {}
    kind, message, trace = found.error
    return {"error": {"ok": False, "error_type": kind, "error_message": message, "traceback": trace}}


def _failure(error: BaseException) -> dict[str, Any]:
    """Describe an exception as the monitor does, less the frames that lead to the skill."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") in (__package__, "asyncio"):
        frames = frames.tb_next
    error.__traceback__ = frames
    try:
        from reknit.client import capture
    except ImportError:
        told = str(error), "".join(traceback.format_exception(type(error), error, frames))
    else:
        described = capture.failure(error)
        told = described.error_message or "", described.traceback or ""
    return {"ok": False, "error_type": type(error).__name__, "error_message": told[0], "traceback": told[1]}


def main() -> None:
    task = json.load(sys.stdin)
    os.environ["REKNIT_MODE"] = "off"
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # what the skill prints is no answer
        sys.path.insert(0, os.path.abspath(""))  # noqa: PTH100
        skill, cases = Skill(**task["skill"]), task["cases"]
        for answer in judge(skill, cases) if task["judge"] else (replay(skill, case) for case in cases):
            print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)  # without waiting for the skill's threads
