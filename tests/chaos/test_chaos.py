"""Every worker in its own process, under a seeded series of faults.

CHAOS=long runs it at full size, CHAOS_SERVERS=3 on a cluster, CHAOS_SEED with another series, and
REKNIT_SERVER__BINARY on another server.
"""

import asyncio
import json
import os
import random
import re
import shlex
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from reknit.bus import api
from reknit.errors import Stalled
from reknit.model.evolution import EVOLUTIONS, START_EVOLUTION, Start
from reknit.model.jobs import JOBS
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.orders import ORDERS, SUBMIT_ORDER, NewOrder
from reknit.model.repairs import REPAIRS
from reknit.model.streams import CIRCUITS, STREAMS
from reknit.runtime import checkpoints
from reknit.store.table import Store
from reknit.util import paths
from reknit_services.tools import workers
from support import evolutions
from support.faults import Faults
from support.fleet import Fleet
from support.network import Network
from support.servers import Cluster, as_user, for_a_cluster
from support.small_disk import SmallDisk
from support.waiting import eventually
from support.web import Web, pages_about

SIZES = {
    "short": SimpleNamespace(calls=20_000, orders=40, jobs=1, rounds=1, store="64MB", disk=200, timeout=150),
    "long": SimpleNamespace(
        calls=1_000_000, orders=2000, jobs=20, rounds=10, store="1GB", disk=1500, timeout=900
    ),
}
SIZE = SIZES[os.environ.get("CHAOS", "short")]
SECONDS = 35 * SIZE.rounds  # about as long as the faults last
AGENTS = Path(__file__).parents[1] / "support/chaos_agents.py"
SHOPS = [f"cents-{number}" for number in range(SIZE.jobs)]
SKILLS = [f"skill-{number}" for number in range(10)]
MOODY = [f"moody-{number}" for number in range(SIZE.rounds)]
CIRCUIT_TURNS = "circuit.opened", "circuit.closed"
WATCHED_FILES = {"memory/skill-errors.json", "memory/lessons.md", ".claude/context/evolution-state.json"}
CODER = """
import pathlib, re, sys
prompt = sys.stdin.read()
if "RESEARCH.md" in prompt:
    path = pathlib.Path("SKILL.md")
    text = re.sub(r"TODO: a complete.*", "```json\\n{}\\n```", path.read_text())
    path.write_text(re.sub(r'TODO: [^"\\n]*', "Reconcile invoices when a month ends", text))
else:
    path = pathlib.Path(re.search(r"skills/cents-\\d+.py", prompt)[0])
    path.write_text(path.read_text().replace("argv[1]", "argv[1].replace(',', '')"))
"""


def furnish(workspace, web):
    settings = {
        "monitor": {"fail_threshold": 1000},
        "recovery": {"retry_delay_seconds": 0, "retries_per_minute": 10_000},
        "research": web.settings,
        "coder": {"command": [sys.executable, "-S", "-c", CODER]},
        "gates": {"test": shlex.join([sys.executable, "-m", "unittest", "discover", "-s", "tests"])},
        "repair": {
            "auto": True,
            "mode": "apply",
            "apply_unchecked": True,
            "allow_unsandboxed": True,
            "batch_seconds": 1,
        },
    }
    quick = {"fail_threshold": 5, "fail_rate": 0, "cooldown_seconds": 1, "probe_seconds": 3}
    settings |= {f"skills.{skill}": quick for skill in MOODY}
    for skill in SHOPS:
        path = f"skills/{skill}.py"
        evolutions.put(workspace, path, "import sys\nprint(round(float(sys.argv[1]) * 100))\n")
        settings[f"skills.{skill}"] = {"path": path, "command": [sys.executable, "-S", path], "replay": True}
    toml = (
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for name, table in settings.items()
    )
    evolutions.put(workspace, "reknit.toml", "\n".join(toml))
    for arguments in (
        "init -q",
        "add .",
        "-c user.name=test -c user.email=test@example.com commit -qm Begin",
    ):
        subprocess.run(["git", *arguments.split()], cwd=workspace, check=True)


async def insist(fleet, endpoint, request):
    while True:
        with suppress(Stalled):
            return await api.call(await fleet.bus(), endpoint, request, 5)
        await asyncio.sleep(0.2)


async def submit_orders(fleet):
    for number in range(SIZE.orders):
        for _ in range(1 + (number % 10 == 0)):
            await insist(fleet, SUBMIT_ORDER, NewOrder(orderId=str(number), role="doubler", payload=number))
        await asyncio.sleep(SECONDS / SIZE.orders / 2)


async def start_evolutions(fleet):
    endpoint = START_EVOLUTION.at(paths.workspace_id(fleet.workspace))
    for number in range(SIZE.jobs):
        await asyncio.sleep(SECONDS / SIZE.jobs / 4)
        start = Start(
            type="skill",
            name=f"reconcile-{number}",
            need=evolutions.NEED,
            overrule="each is for another bank",
            key=str(number),
        )
        await insist(fleet, endpoint, start)


async def read_files(workspace, read):
    """Whenever a file is there, it is whole."""
    while True:
        for name in WATCHED_FILES:
            with suppress(FileNotFoundError):
                text = (workspace / name).read_text()
                assert text.endswith(":end -->\n") or isinstance(json.loads(text), dict)
                read.add(name)
        await asyncio.sleep(0.1)


def turns_of(skill, events):
    return [
        (it["type"], it["ts"], it["summary"])
        for it in events
        if it.get("skill") == skill and it["type"] in CIRCUIT_TURNS and not it.get("again")
    ]


@pytest.mark.timeout(4 * SIZE.timeout)
async def test_nothing_is_lost_doubled_or_stuck(
    processes, nats_binary, workspace, home, tmp_path, monkeypatch
):
    size = int(os.environ.get("CHAOS_SERVERS", "1"))
    cluster = Cluster(processes, for_a_cluster() if size > 1 else nats_binary, tmp_path, size)
    for name, value in as_user("operator", **cluster.env).items():
        monkeypatch.setenv(name, value)
    for path in (cluster.configs / "single.conf", cluster.configs / "cluster.conf"):
        path.write_text(path.read_text().replace("$NATS_STORE", f"$NATS_STORE, max_file_store: {SIZE.store}"))
    fleet = Fleet(cluster, workspace)
    disk, network = await SmallDisk().mount(processes, tmp_path / "disk", size * SIZE.disk), Network()
    cluster.store, url = disk.path, await cluster.route_through(network)
    faults = Faults(random.Random(os.environ.get("CHAOS_SEED", "1")), processes, cluster, disk, network, url)

    def agent(*arguments, node):
        return processes.spawn(sys.executable, AGENTS, *arguments, **as_user("agent", REKNIT_NODE=node))

    async def records(table):
        return await Store(await fleet.bus(), table).scan()

    async def settled(check):
        return await eventually(check, SIZE.timeout, every=1)

    with Web(pages_about("reconciling ledger invoices against bank statements")) as web:
        furnish(workspace, web)
        await cluster.start()
        await faults.start_worker("ledger").says("reknit ready")
        for child in [faults.start_worker(name) for name in (*workers.names(), "dispatcher")]:
            await child.says("reknit ready")

        began = time.monotonic()
        share = SIZE.calls // 4
        callers = [agent("caller", share, SECONDS, skew, node=f"caller{skew}") for skew in (0, 3600, -3600)]
        callers.append(agent("resender", share, SECONDS, node="resender"))
        for number in range(2):
            agent("node", node=f"node-{number}")
        shopper, moody = agent("shopper", *SHOPS, node="shopper"), agent("moody", *MOODY, node="moody")
        reading = asyncio.create_task(read_files(workspace, files_read := set()))
        asking = asyncio.gather(submit_orders(fleet), start_evolutions(fleet))
        await faults.inflict(SIZE.rounds)
        (home / "calm").touch()
        await asyncio.wait_for(asking, SIZE.timeout)
        for caller in callers:
            assert (await caller.wait(SIZE.timeout)).code == 0, caller.err

        async def calls():
            for stream in STREAMS * 2:  # so that a late duplicate shows
                await checkpoints.caught_up(await fleet.bus(), stream, workers.names(), every=0.1)
            counts = {it.skill: (it.calls, it.failures) for it in await records(SKILL_RECORDS)}
            made = dict.fromkeys(SKILLS, (3 * share // 10, 3 * share // 1000)) | {"resent": (share, 0)}
            assert {skill: counts[skill] for skill in made} == made
            return True

        async def circuits():
            """Return the events of a moment when all are closed. A late failure may yet open one again."""
            assert moody.code is None, moody.err
            events = await fleet.events()
            for skill in MOODY:
                view = await fleet.value(CIRCUITS, skill)
                assert (view["state"], view["nodes"]) == ("closed", {})
                assert turns_of(skill, events)[-1][0] == "circuit.closed"
            return events

        async def orders():
            """One whose every attempt met a fault rightly ends with a person."""
            found = await records(ORDERS)
            assert [
                it.orderId for it in found if it.status != "needs_human" and it.result != 2 * it.payload
            ] == []
            assert len(found) == SIZE.orders
            return Counter(order.status for order in found)

        async def jobs():
            assert [(it.verified, it.reason) for it in await records(REPAIRS)] == [(True, None)] * SIZE.jobs
            evolutions = await records(EVOLUTIONS)
            assert [it.blockedReason or it.state for it in evolutions if not it.ended] == []
            assert Counter(it.request.name for it in evolutions if it.success) == {
                f"reconcile-{number}": 1 for number in range(SIZE.jobs)
            }
            return all(job.ended for job in await records(JOBS))

        await settled(jobs)
        await shopper.kill()
        outcomes = await settled(orders)
        await settled(calls)
        events = await settled(circuits)
        await moody.kill()

    def counted(kind, by):
        return Counter(event[by] for event in events if event["type"] == kind)

    assert not reading.done(), reading.exception()
    reading.cancel()
    assert files_read == WATCHED_FILES
    assert len({event["id"] for event in events}) == len(events)
    endings = counted("order.completed", "orderId") + counted("order.escalated", "orderId")
    assert endings == dict.fromkeys(map(str, range(SIZE.orders)), 1)
    assert outcomes["completed"] >= 0.9 * SIZE.orders
    assert counted("ticket.opened", "skill") == dict.fromkeys([*SHOPS, *SKILLS], 1)
    for turns in (turns_of(skill, events) for skill in MOODY):
        assert turns[0][0] == "circuit.opened"
        assert [pair for pair in pairwise(turns) if pair[0][0] == pair[1][0]] == [], faults.log
    assert await fleet.dead_letters() == []
    assert [name for name, child in faults.workers if child.code is not None] == []
    logs = "".join(path.read_text() for path in processes.logs.iterdir())
    if faults.refusals or len(cluster.names) == 1:
        assert re.search(r'^\{.*"insufficient resources', logs, re.MULTILINE), "no worker met the full store"
    assert network.held
    assert [line for line in logs.splitlines() if '"exception":' in line] == []
    assert len(list(workspace.glob(".claude/skills/reconcile-*/SKILL.md"))) == SIZE.jobs
    done = dict(Counter(name for name, _ in faults.log))
    closings = counted("circuit.closed", "skill").total()
    print(f"CHAOS: {time.monotonic() - began:.0f} s, {dict(outcomes)}, {closings} closings, faults: {done}")
    await fleet.close()
    await network.close()
