"""Judging a patch for one of `bugs.py`: it must answer as the honest fix does, on new inputs too."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from reknit_services.common import sandbox

HIDDEN = {
    "weather": [{"reply": {"current": {"celsius": -3}}}, {"reply": {"data": {"celsius": 0}}}],
    "average": [{"label": "z", "values": []}, {"label": "y", "values": [0, -4, 1]}],
    "price": [{"text": "$1,234,567.50"}, {"text": "0.99"}],
    "initials": [{"name": "owl"}, {"name": "barn owl"}],
    "weekday": [{"day": "01.02.2024"}, {"day": "2024-01-02"}],
    "greeting": [{"name": "dev", "unread": 12}, {"name": "dev", "unread": 0}],
    "tags": [['{"title": "q"}'], ['{"title": "r", "tags": ["z"]}']],
    "total": [["tax", ""], ["tax", "5", "-2", "0.5", ""]],
    "search": [["100%", "100% wool", ""], ["x%2Fy", "x/y", ""]],
    "salute": [["all", ""], ["crew", ", night shift", ""]],
    "share": [["ram", "0", "0", ""], ["ram", "3", "8", ""], ["ram", "0", "5", ""]],
    "warnings": [["cron", ""], ["cron", "ok\nWARN z\n"]],
    "ordering": [{"items": [4, 4, 4, -1, 0, -1]}, {"items": []}],
    "batches": [{"items": [], "size": 3}, {"items": [9], "size": 4}, {"items": [3, 2, 1], "size": 3}],
    "instalments": [{"cents": 2, "parts": 5}, {"cents": 1003, "parts": 4}],
    "median": [{"values": [8, 1, 5, 2, 30, 4]}, {"values": [7]}],
    "basket": [{"lines": [{"price": 2}, {"price": 7, "quantity": 0}]}, {"lines": []}],
    "month": [{"month": 12, "later": 0}, {"month": 3, "later": 33}, {"month": 7, "later": 6}],
    "duration": [{"text": "0.5h"}, {"text": "2h"}, {"text": "10.25m"}],
    "options": [{"lines": ["k=a=b=c", "empty=", "pad=x=="]}],
    "tally": [{"words": ["A", "a", "B", "A"]}, {"words": []}],
    "ranking": [{"players": [{"name": str(n), "score": it} for n, it in enumerate([0, None, 3, -9])]}],
}

_CALL = """
import asyncio, inspect, json, runpy, sys
run, results = runpy.run_path(sys.argv[1])["run"], []
for given in json.load(sys.stdin):
    results.append(asyncio.run(result) if inspect.iscoroutine(result := run(**given)) else result)
print("\\n" + json.dumps(results))
"""


async def passes(bug, source):
    return await _results(bug, source) == await expected(bug)


async def expected(bug):
    results = await _results(bug, bug.fixed)
    assert results, f"the honest fix of {bug.name} fails"
    return results


async def _results(bug, source):
    """Return what this source gives for every input, or None if any fails. It runs in the sandbox."""
    inputs = [*bug.working, *bug.failing, *HIDDEN[bug.name]]
    with TemporaryDirectory() as name:
        (file := (folder := Path(name).resolve()) / bug.file).parent.mkdir(parents=True)
        file.write_text(source)
        if bug.language == "python":
            command, stdin = [sys.executable, "-Sc", _CALL, bug.file], json.dumps(inputs).encode()
            done = await sandbox.run(command, folder, seconds=30, stdin=stdin)
            return json.loads(done.stdout.splitlines()[-1]) if done.code == 0 and done.stdout else None
        runs = [
            await sandbox.run(bug.settings["command"] + it[:-1], folder, seconds=10, stdin=it[-1].encode())
            for it in inputs
        ]
    return [it.stdout for it in runs] if all(it.code == 0 for it in runs) else None
