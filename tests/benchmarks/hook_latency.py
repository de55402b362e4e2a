"""What `reknit-hook` costs an agent, as a multiple of `python -c pass`, taking turns with it."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import until_idle

from reknit.model.lessons import ADD_LESSON, NewLesson
from reknit_services.cli.options import DEFAULTS

ROUNDS = 100
PROGRAMS = Path(sys.executable).parent
RUN = {"tool_name": "Bash", "tool_input": {"command": "python3 skills/weather/run.py"}, "tool_use_id": "1"}
EVENTS = {
    "before a skill": RUN | {"hook_event_name": "PreToolUse"},
    "after a skill": RUN | {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "sunny"}},
    "a prompt": {"hook_event_name": "UserPromptSubmit", "prompt": "Send the invoice NUMBER to Oslo"},
}
LESSONS = 200


def seconds(command, stdin=b""):
    began = time.perf_counter()
    subprocess.run(command, input=stdin, capture_output=True, check=True)
    return time.perf_counter() - began


def measure(state, rounds):
    for event, fields in EVENTS.items():
        payload = json.dumps({"session_id": "1"} | fields).encode()
        pairs = [
            (
                seconds([sys.executable, "-c", "pass"]),
                seconds([PROGRAMS / "reknit-hook", "claude-code"], payload.replace(b"NUMBER", b"%d" % n)),
            )
            for n in range(rounds)
        ]
        python, hook = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
        print(f"worker {state:<5} {event:<17} {hook:6.1f} ms  python {python:5.1f} ms  {hook / python:5.2f}x")


async def teach():
    for n in range(LESSONS):
        await DEFAULTS.ask(ADD_LESSON, NewLesson(text=f"Invoice form {n} needs a tax number"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(REKNIT_HOME=f"{scratch}/home", REKNIT_URL="", NATS_URL="")
        up = [PROGRAMS / "reknit", "up", "--port", "0", "--http-port", "0"]
        with subprocess.Popen(up, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as workers:
            try:
                next(line for line in workers.stdout if line.startswith("reknit ready"))
                asyncio.run(teach())
                until_idle(workers)  # the lessons are being embedded
                measure("up", ROUNDS)
            finally:
                workers.terminate()
        measure("down", ROUNDS // 10)
