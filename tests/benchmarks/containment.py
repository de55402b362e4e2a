"""Replays real tool calls with one kind of breakage injected, and counts what each breaker gets wrong.

    tests/benchmarks/run containment            # with CALLS naming the file
    python tests/benchmarks/containment.py FILE

The file holds one call a line, each with `skill`, `node`, `input_args`, `ok` and, if it failed,
`error_message`. Every tool in it must be healthy, so that each recorded failure is its caller's mistake.
"""

import asyncio
import json
import os
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count, zip_longest
from pathlib import Path

import pybreaker
from harness import fleet

from reknit import SkillMonitor, SkillQuarantined

LEAST_CALLS = 40  # for a tool to be broken: half of them must leave room for more than ten failures
TIME_LIMIT = 1
THRESHOLD = 5


class ToolError(Exception):
    pass


async def healthy(call):
    if not call["ok"]:
        raise ToolError(call["error_message"])
    return {"result": "done"}


async def crash(call):
    return {"status": 200}["data"]


async def returned_error(call):
    try:
        return await crash(call)
    except KeyError as error:
        return {"error": str(error)}


async def wiped_backend(call):
    raise ToolError("record not found")


async def outage(call):
    raise ToolError("503 Service Unavailable")


async def hang(call):
    await asyncio.Event().wait()


async def one_bad_node(call):
    raise ConnectionRefusedError(111, "Connection refused")


BREAKAGES = (crash, returned_error, wiped_backend, outage, hang, one_bad_node)


class Refused(Exception):
    pass


class Reknit:
    """A monitor for each node, on a running fleet. Failures reach the breaker before the next call."""

    names = count()

    def __init__(self, monitors):
        self.monitors, self.skill = monitors, f"tool-{next(self.names)}"

    async def call(self, behaviour, call):
        async def tool(**arguments):
            return await behaviour(call)

        monitor = self.monitors[call["node"]]
        try:
            await asyncio.wait_for(monitor.execute(self.skill, tool, (), call["input_args"]), TIME_LIMIT)
        except SkillQuarantined:
            raise Refused from None
        except (KeyError, ToolError, OSError):
            pass
        if behaviour is not healthy or not call["ok"]:
            monitor.get_skill_health(self.skill)


async def raises(behaviour, call):
    """Whether a breaker around the whole call, its time limit included, sees an exception."""
    try:
        await asyncio.wait_for(behaviour(call), 0.001 if behaviour is hang else None)
    except (KeyError, ToolError, OSError):
        return True
    return False


class CountRule:
    """Five exceptions quarantine the tool for the whole fleet. A replay fits in one window and cooldown."""

    def __init__(self, monitors):
        self.failures = 0

    async def call(self, behaviour, call):
        if self.failures >= THRESHOLD:
            raise Refused
        self.failures += await raises(behaviour, call)


class Pybreaker:
    """One breaker for each node, which five exceptions in a row open."""

    def __init__(self, monitors):
        self.breakers = defaultdict(lambda: pybreaker.CircuitBreaker(THRESHOLD, reset_timeout=600))

    async def call(self, behaviour, call):
        breaker = self.breakers[call["node"]]
        if breaker.current_state == "open":
            raise Refused
        has_raised = await raises(behaviour, call)
        try:
            with breaker.calling():
                if has_raised:
                    raise ToolError
        except (ToolError, pybreaker.CircuitBreakerError):
            pass


@dataclass
class Score:
    healthy: int = 0
    refused: int = 0
    broken: int = 0
    let_through: int = 0


async def replay(breaker, calls, breakage):
    """One tool's calls. It is broken from the middle on: everywhere, or on the node that calls it then."""
    score, middle = Score(), len(calls) // 2
    for number, call in enumerate(calls):
        is_spared = breakage is one_bad_node and call["node"] != calls[middle]["node"]
        is_broken = breakage is not None and number >= middle and not is_spared
        score.broken += is_broken
        score.healthy += not is_broken
        try:
            await breaker.call(breakage if is_broken else healthy, call)
            score.let_through += is_broken
        except Refused:
            score.refused += not is_broken
    return score


def by(field, calls):
    groups = defaultdict(list)
    for call in calls:
        groups[call[field]].append(call)
    return groups


async def compare(calls, monitors):
    tools = by("skill", calls)
    print(f"{'':16}{'':12}{'healthy refused':>18}{'broken let through':>22}{'worst tool':>12}  over ten")
    for breakage in (None, *BREAKAGES):
        chosen = {name: each for name, each in tools.items() if not breakage or len(each) >= LEAST_CALLS}
        for kind in (Reknit, CountRule, Pybreaker):
            scores = {name: await replay(kind(monitors), each, breakage) for name, each in chosen.items()}
            total = sum((Counter(vars(score)) for score in scores.values()), Counter())
            over = [name for name, score in scores.items() if score.let_through > 10]
            print(
                f"{breakage.__name__ if breakage else 'none':16}{kind.__name__:12}"
                f"{total['refused']:>10} of {total['healthy']:<4}"
                f"{total['let_through']:>14} of {total['broken']:<4}"
                f"{max(score.let_through for score in scores.values()):>12}  {len(over)} of {len(scores)}",
                *(over if kind is Reknit else ()),
                flush=True,
            )


def main():
    if not (path := next(iter(sys.argv[1:]), os.environ.get("CALLS"))):
        raise SystemExit("Name a file of calls, as an argument or in CALLS.")
    calls = [json.loads(line) for line in Path(path).read_text().splitlines()]
    nodes = by("node", calls)
    side_by_side = [call for turn in zip_longest(*nodes.values()) for call in turn if call]
    with fleet():
        monitors = {node: SkillMonitor(node=node) for node in nodes}
        for title, ordered in (("The nodes side by side", side_by_side), ("In the recorded order", calls)):
            print(f"\n{title}")
            asyncio.run(compare(ordered, monitors))


if __name__ == "__main__":
    main()
