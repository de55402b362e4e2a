"""Calls a skill's entry with each input on stdin, and prints what came of each.

It runs as a script in the sandbox, under the skill's own interpreter, which may not have reknit.
"""

import asyncio
import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any


def load(entry: str) -> Callable[..., Any]:
    module, _, name = entry.partition(":")
    found: Any = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    while getattr(getattr(found, "__code__", None), "co_name", "") == "monitored":
        found = found.__wrapped__  # or its breaker would trip on the replays
    return found  # type: ignore[no-any-return]


async def settled(result: Any) -> Any:
    return [item async for item in result] if inspect.isasyncgen(result) else await result


def call(entry: str, arguments: dict[str, Any]) -> Any:
    result = load(entry)(**arguments)
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        return asyncio.run(settled(result))
    return list(result) if inspect.isgenerator(result) else result


def plain(value: Any) -> Any:
    return (
        sorted(map(repr, value))
        if isinstance(value, (set, frozenset))
        else getattr(value, "__dict__", repr(value))
    )


def spelled(value: Any) -> str:
    try:
        return json.dumps(value, sort_keys=True, default=plain)
    except (TypeError, ValueError):
        return repr(value)


def failure(error: BaseException) -> dict[str, Any]:
    """Describe an exception as the monitor does, less the frames of this script."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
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


def judged(result: Any) -> dict[str, Any]:
    """Return a result as an answer. One that reports an error is a failure, as it is to the monitor."""
    try:
        from reknit.client.error_results import failure_in
    except ImportError:
        return {"value": spelled(result)}
    if (found := failure_in(result)) is None:
        return {"value": spelled(result)}
    return {
        "error": dict(zip(("error_type", "error_message", "traceback"), found.error, strict=True), ok=False)
    }


def main() -> None:
    inputs = json.load(sys.stdin)
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # what the skill prints is no answer
        sys.path.insert(0, os.path.abspath(""))  # noqa: PTH100
        for arguments in inputs:
            try:
                answer = judged(call(sys.argv[1], arguments))
            except SystemExit as exit:
                answer = {"error": failure(exit)} if exit.code else {"value": "null"}
            except Exception as error:
                answer = {"error": failure(error)}
            print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)  # without waiting for the skill's threads


if __name__ == "__main__":
    main()
