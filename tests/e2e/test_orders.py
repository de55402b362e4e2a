"""Real node processes and the real command line. The agents are scripts."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from support.nodes import Mesh
from support.waiting import eventually

# The payload says what each node does on each attempt; its last deed repeats.
AGENT = """
import json, os, sys, time
from reknit import Node, Refused, Result

def work(order):
    deeds = order.payload.get(sys.argv[1], ["ok"])
    match deeds[min(order.attempt, len(deeds)) - 1]:
        case "crash": raise KeyError(order.payload["case"])
        case "refuse": raise Refused("out of scope")
        case "hang": time.sleep(600)
        case "poor": return Result("poor", quality=30)
        case "die": os._exit(1)
    return f"done by {sys.argv[1]}"

Node(work, node=sys.argv[1], roles=sys.argv[2], pod=sys.argv[3], capacity=9).run(lambda: print("ready"))
"""


@pytest.fixture
async def mesh(fleet):
    async with Mesh(fleet) as mesh:
        yield mesh


async def test_each_detection_and_each_level(fleet, mesh, processes):
    await fleet.start(
        "dispatcher",
        "recovery",
        orders={"offline_seconds": 3},
        recovery={"retry_delay_seconds": 0.01, "min_success_rate": 0},
    )
    nodes = [("a", "coding", "implementation"), ("b", "coding", "implementation"), ("q", "review", "qa")]
    await asyncio.gather(*(processes.python(AGENT, *node).says("ready") for node in nodes))

    def story(order):
        return [(it.nodeId, it.level, it.detection) for it in order.attempts]

    async def run(case, node="a", seconds=None, **deeds):
        return story(await mesh.run({"case": case, **deeds}, node=node, deadline_seconds=seconds))

    crashes = [("a", 0, "crash"), ("a", 1, "crash"), ("a", 1, "crash")]
    assert await run("one", a=["crash", "ok"]) == [("a", 0, "crash"), ("a", 1, None)]
    assert await run("poor", a=["poor", "ok"]) == [("a", 0, "quality"), ("a", 1, None)]
    assert await run("two", a=["crash"]) == [*crashes, ("b", 2, None)]
    assert await run("three", a=["refuse"], b=["refuse"]) == [
        ("a", 0, "refusal"),
        ("b", 2, "refusal"),
        ("q", 3, None),
    ]
    hopeless = await mesh.run({"case": "four"} | dict.fromkeys("abq", ("crash",)), node="a")
    assert (story(hopeless), hopeless.status) == (
        [*crashes, ("b", 2, "crash"), ("q", 3, "crash")],
        "needs_human",
    )
    slow, unknown = await asyncio.gather(run("slow", seconds=2, a=["hang"]), run("who", node="nobody"))
    assert slow == [("a", 0, "timeout"), ("b", 2, None)]
    assert unknown in ([("nobody", 0, "invalid"), (rescuer, 2, None)] for rescuer in "ab")

    disliked = await mesh.run({"case": "disliked"}, node="a")
    await fleet.publish("reknit.feedback.a", {"orderId": disliked.orderId, "text": "No, this is wrong."})
    await fleet.settle()
    assert story(await mesh.wait(disliked.orderId)) == [("a", 0, "rejection"), ("a", 1, None)]

    assert await run("dies", a=["die"]) == [("a", 0, "node_lost"), ("b", 2, None)]


async def test_from_the_command_line_to_a_person_and_back(fleet, processes, workspace):
    await fleet.start("dispatcher", "recovery")
    script = 'grep euros || { echo "the requirement is unclear: which currency?" >&2; exit 1; }'
    await processes.start("node", "--id", "clerk", "--role", "billing", "--", "sh", "-c", script)

    submitted = await processes.run("order", "submit", "Bill them", "--role", "billing", "--wait", "--json")
    order = json.loads(submitted.out)
    assert (submitted.code, order["status"]) == (1, "needs_human")
    listed, report = await asyncio.gather(
        processes.json("incidents"), processes.run("incident", "show", order["incident"])
    )
    assert [(it["incident_id"], it["severity"]) for it in listed] == [(order["incident"], "P2")]
    assert "which currency?" in report.out

    assert (await processes.run("incident", "retry", order["incident"], "--note", "In euros.")).code == 0
    assert (await processes.json("order", "show", order["orderId"], "--wait"))[
        "result"
    ] == "Advice: In euros."
    stats, again = await asyncio.gather(
        processes.run("recovery", "stats"), processes.run("incident", "resolve", order["incident"])
    )
    assert "0 recovered, 1 needed a person" in stats.out
    assert (again.code, "does not need a person" in again.err) == (1, True)


async def test_a_command_that_exits_0_with_no_answer_has_failed(fleet, mesh, processes):
    await fleet.start("dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    script = 'case $REKNIT_ATTEMPT in 1) echo "API Error: 400 bad request";; 3) echo done;; esac'
    await processes.start("node", "--role", "coding", "--", "sh", "-c", script)
    order = await mesh.run()
    assert [(it.outcome, it.error) for it in order.attempts] == [
        ("failed", "API Error: 400 bad request"),
        ("failed", "the command exited with 0 and printed nothing"),
        ("completed", None),
    ]


async def test_a_cancelled_command_is_killed_with_what_it_started(fleet, mesh, processes, workspace):
    await fleet.start("dispatcher")
    os.mkfifo(workspace / "held")
    held = os.open(workspace / "held", os.O_RDONLY | os.O_NONBLOCK)
    script = "(echo started; sleep 600) > held & wait"
    await processes.start("node", "--role", "coding", "--", "sh", "-c", script)
    order = await mesh.orders.submit("task", role="coding")
    await eventually(lambda: os.read(held, 100) == b"started\n")
    assert (await processes.json("order", "cancel", order.orderId))["status"] == "cancelled"
    await eventually(lambda: os.read(held, 100) == b"")  # the end of the pipe: no process has it open
    os.close(held)


async def test_the_simulation_meets_its_targets(processes):
    script = Path(__file__).parents[1] / "benchmarks/recovery_mix.py"
    child = await processes.spawn(sys.executable, script, 500, 1).wait()
    assert child.code == 0, child.out + child.err
