"""The shipped accounts: what an agent can and cannot do."""

import asyncio
import json
from contextlib import suppress

import nats
import pytest

from reknit.bus import Bus, buckets, streams
from reknit.errors import BusUnavailable
from reknit.model.streams import CALLS, CIRCUITS, EVENTS, MEMORY
from support import servers
from support.servers import PASSWORDS, as_user
from support.waiting import eventually

WORKERS = ("ledger", "breaker", "tickets", "analyst", "dispatcher", "recovery", "lessons", "reflection")

CLIENT = """
    import asyncio, time
    from reknit import Lessons, MonitorConfig, Node, Orders, SkillMonitor, SkillQuarantined

    def until(condition):
        while not condition():
            time.sleep(0.02)

    def outcome(monitor, function):
        try:
            return monitor.execute("parse", function)
        except (KeyError, SkillQuarantined) as error:
            return type(error).__name__

    failing, other = (SkillMonitor(MonitorConfig(cooldown_seconds=2), node=node) for node in "ab")
    for _ in range(5):
        outcome(failing, lambda: {}["data"])
    assert failing.get_skill_health("parse").circuit.state == "open"
    until(lambda: other._skills.recorder("parse").circuits.is_open(""))
    until(lambda: outcome(other, int) == 0)
    assert other.generate_reliability_report().quarantined == 0
    assert len(other.export_for_evolution()) == 1
    assert other.reset_circuit("parse") and other.prune_all() == 0

    async def work():
        node = Node(lambda order: "x" * 3_000_000 if order.attempt > 1 else {}["first"], roles="writer")
        serving = asyncio.create_task(node.serve())
        await node.ready.wait()
        async with Orders() as orders:
            assert len((await orders.run("write", role="writer")).result) == 3_000_000
        node.stop()
        await serving

    asyncio.run(work())
    lessons = Lessons("writer")
    until(lambda: "first" in lessons.context("write"))
    print("all worked")
"""


@pytest.fixture
async def url(processes, nats_binary, tmp_path, workspace):
    url = processes.env["REKNIT_URL"] = await servers.single(processes, nats_binary, tmp_path / "store")
    (workspace / "reknit.toml").write_text("[recovery]\nretry_delay_seconds = 0")
    await processes.start("run", *WORKERS, **as_user("worker"))
    return url


def connect(url, user, **options):
    return nats.connect(url, user=user, password=PASSWORDS[user], allow_reconnect=False, **options)


async def test_an_agent_can_use_the_whole_client_and_nothing_else(url, processes, monkeypatch):
    await processes.python(CLIENT, **as_user("agent")).says("all worked")
    for name, value in as_user("operator").items():
        monkeypatch.setenv(name, value)
    operator = await Bus.connect(url)
    assert await streams.last(operator, EVENTS.name, "reknit.event.circuit.probing.parse")

    agent = await connect(url, "agent", inbox_prefix="_INBOX.agent")
    circuits = await agent.jetstream().key_value("reknit-circuits")
    assert json.loads((await circuits.get("parse")).value)["state"] == "closed"
    assert (await (await circuits.watchall()).updates(10)).key == "parse"

    await agent.publish("reknit.feedback.a", b'{"text": "No, never use tabs; always indent with spaces."}')
    (proposal,) = await eventually(lambda: processes.json("proposals", "list"))
    overheard = []

    async def overhear(message):
        overheard.append(message.subject)

    for subject in ("reknit.>", "_INBOX.*.*", "_INBOX.*", "_INBOX.operator.>", "_INBOX.worker.>", "$KV.>"):
        await agent.subscribe(subject, cb=overhear)
    forbidden = {
        "$KV.reknit-circuits.forged": b"{}",
        "$KV.reknit-memory.forged": b"[]",
        "reknit.event.ticket.resolved.forged": b"{}",
        "reknit.internal.digest.forged": b"{}",
        "reknit.api.proposals.approve": json.dumps({"id": proposal["id"]}).encode(),
        "reknit.api.lessons.add": b'{"text": "forged", "rule": true}',
        "reknit.pause": b"pause",
        f"$JS.API.STREAM.DELETE.{CALLS.name}": b"",
        f"$JS.API.STREAM.DELETE.{CIRCUITS.stream}": b"",
        f"$JS.API.STREAM.PURGE.{CIRCUITS.stream}": b"",
        f"$JS.API.STREAM.MSG.GET.{CALLS.name}": b'{"seq": 1}',
    }

    async def attempt(subject, body):
        with pytest.raises((nats.errors.NoRespondersError, nats.errors.TimeoutError)):
            await agent.request(subject, body, timeout=0.5)
        for permitted in ("reknit.call.x", "reknit.api.node.list", f"$JS.API.STREAM.INFO.{CIRCUITS.stream}"):
            await agent.publish(permitted, b'{"ok": true}', reply=subject)
        push = {"stream_name": CIRCUITS.stream, "config": {"deliver_subject": subject, "ack_policy": "none"}}
        with suppress(nats.errors.Error):
            await agent.request(f"$JS.API.CONSUMER.CREATE.{CIRCUITS.stream}", json.dumps(push).encode(), 10)

    await asyncio.gather(*map(attempt, forbidden, forbidden.values()))
    assert (await processes.json("health", "x"))["total_calls"] == len(forbidden)
    assert (await processes.json("proposals", "list"))[0]["status"] == "pending"
    assert list(await buckets.scan(operator, CIRCUITS)) == ["parse"]
    assert not any(
        "forged" in key or b"forged" in value for key, value in (await buckets.scan(operator, MEMORY)).items()
    )
    for info in await streams.ours(operator):
        name = info["config"]["name"]
        assert not [subject for subject in await streams.subjects(operator, name, ">") if "forged" in subject]
    assert (await streams.extent(operator, CALLS.name)).first == 1
    own_echoes = {*forbidden, "reknit.call.x", "reknit.api.node.list"}
    assert [it for it in overheard if it not in own_echoes and not it.startswith("_INBOX.agent.")] == []
    await agent.close()
    await operator.close()


async def test_only_the_operator_can_delete_a_stream_and_nobody_gets_in_unnamed(url):
    with pytest.raises(BusUnavailable, match="Authorization"):
        await Bus.connect(url)
    worker = await connect(url, "worker")
    with pytest.raises(nats.errors.TimeoutError):
        await worker.request(f"$JS.API.STREAM.DELETE.{EVENTS.name}", timeout=0.5)
    await worker.close()
    address = url.replace("//", f"//operator:{PASSWORDS['operator']}@")
    async with await Bus.connect(address) as operator:
        assert (await operator.jetstream(f"STREAM.DELETE.{EVENTS.name}"))["success"]
