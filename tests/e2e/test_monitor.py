"""Real agent processes on a real server."""

import asyncio
import json
import random
import signal
import sys
import time
from textwrap import dedent

import nats
import pytest

from reknit import MonitorConfig, SkillMonitor
from reknit.model.circuits import END_COOLDOWN, EarlyProbe
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.streams import CIRCUITS
from support.calls import MONITOR, bug, health, ok, send, tickets
from support.waiting import eventually

AGENT = """
    import sys, time
    from reknit import SkillMonitor, SkillQuarantined, monitor_skill

    monitor = SkillMonitor()

    @monitor_skill(monitor)
    def parse(order):
        if order == "hang":
            print("hanging")
            time.sleep(600)
        return {"fine": "worked"}[order]

    print("ready")
    for number, line in enumerate(sys.stdin):
        try:
            outcome = parse(line.strip())
        except (KeyError, SkillQuarantined) as error:
            outcome = repr(error)
        print(f"<{number}>{outcome}")
"""


async def start_agent(processes, node):
    return await processes.python(AGENT, REKNIT_NODE=node).says("ready")


async def call(agent, order):
    mark = f"<{agent.out.count(chr(10) + '<')}>"
    agent.tell(order)
    await agent.says(mark)
    return await eventually(lambda: agent.out.partition(mark)[2].strip())


async def until(agent, order, outcome):
    async def attempt():
        return outcome in await call(agent, order)

    await eventually(attempt)


async def state_is(fleet, state):
    async def check():
        return (await fleet.value(CIRCUITS, "parse") or {}).get("state") == state

    await eventually(check)


async def calls_reach(fleet, total, skill="parse"):
    async def check():
        return (await health(fleet, skill)).total_calls >= total

    await eventually(check, timeout=90)
    assert (await health(fleet, skill)).total_calls == total


async def test_four_processes_of_200_calls_count_800(fleet, processes):
    await fleet.start(*MONITOR)
    script = """
        from reknit import SkillMonitor
        monitor = SkillMonitor()
        for n in range(200):
            try:
                monitor.execute("parse", lambda n: 1 / (n % 20), (n,))
            except ZeroDivisionError:
                pass
    """
    for agent in [processes.spawn(sys.executable, "-c", dedent(script)) for _ in range(4)]:
        assert ((await agent.wait()).code, agent.err) == (0, "")
    await calls_reach(fleet, 800)
    assert (await health(fleet)).total_failures == 40
    assert [ticket.occurrence_count for ticket in await tickets(fleet)] == [40]


async def test_a_quarantine_reaches_running_and_new_processes_and_a_reset_ends_it(fleet, processes):
    await fleet.start(*MONITOR)
    failing, bystander = await asyncio.gather(start_agent(processes, "a"), start_agent(processes, "b"))
    assert [await call(failing, "bad") for _ in range(5)] == ["KeyError('bad')"] * 5
    assert "SkillQuarantined" in await call(failing, "fine")
    await state_is(fleet, "open")

    (ticket,) = await tickets(fleet)
    await until(bystander, "bad", ticket.ticket_id)
    refused = await processes.run("exec", "parse", "--", "echo", "ran")
    assert (refused.code, refused.out) == (1, "") and ticket.ticket_id in refused.err

    assert (await processes.run("reset", "parse")).code == 0
    for agent in (failing, bystander):
        await until(agent, "fine", "worked")


async def test_twenty_processes_send_one_probe(fleet, processes):
    await fleet.start(*MONITOR)
    await send(fleet, *[bug()] * 5)
    await state_is(fleet, "open")
    herd = processes.python("""
        import os, time
        from reknit import SkillMonitor, SkillQuarantined

        def say(word):
            os.write(1, f"{word}\\n".encode())

        def probe():
            say("probing")
            while not os.path.exists("finish"):
                time.sleep(0.02)

        monitor = SkillMonitor()
        for _ in range(20):
            if os.fork() == 0:
                monitor.flush()
                monitor.get_skill_health("parse")
                say("ready")
                outcome = None
                while outcome is None:
                    try:
                        outcome = monitor.execute("parse", probe) or "passed"
                    except SkillQuarantined as refusal:
                        if refusal.retry_at - time.time() < 100 and os.path.exists("count"):
                            outcome = "refused"
                        time.sleep(0.02)
                say(outcome)
                break
        else:
            for _ in range(20):
                os.wait()
    """)
    await eventually(lambda: herd.out.count("ready") == 20, timeout=90)
    await fleet.ask(END_COOLDOWN, EarlyProbe("parse"))
    await state_is(fleet, "half_open")
    (processes.workspace / "count").touch()
    await eventually(lambda: herd.out.count("refused") + herd.out.count("probing") == 20)
    (processes.workspace / "finish").touch()
    await herd.wait()
    assert (herd.out.count("probing"), herd.err) == (1, "")
    await state_is(fleet, "closed")


async def test_a_probe_that_dies_loses_its_lease(fleet, processes):
    await fleet.start(*MONITOR, monitor={"cooldown_seconds": 0, "probe_seconds": 1})
    doomed, other = await asyncio.gather(start_agent(processes, "a"), start_agent(processes, "b"))
    await send(fleet, *[bug()] * 5)
    await state_is(fleet, "open")
    await until(doomed, "bad", "KeyError")
    await eventually(lambda: doomed.tell("hang") or "hanging" in doomed.out)
    await doomed.kill()
    await eventually(lambda: fleet.events("circuit.cooled"))
    await until(other, "fine", "worked")
    await state_is(fleet, "closed")


async def test_counts_stay_exact_while_ledger_replicas_are_killed(fleet, processes):
    await fleet.start("tickets", "breaker", monitor={"fail_threshold": 1000})
    replicas = list(await asyncio.gather(*(processes.start("run", "ledger") for _ in range(2))))
    skills, rounds, chance = [f"skill-{number}" for number in range(8)], 0, random.Random(7)

    async def publish():
        nonlocal rounds
        while not finished.is_set():
            for skill in skills:
                await send(fleet, *[ok()] * 9, bug(), skill=skill)
            rounds += 1
            await asyncio.sleep(0.01)

    finished = asyncio.Event()
    publishing = asyncio.create_task(publish())
    for _ in range(4):
        await replicas.pop(chance.randrange(2)).kill()
        replicas.append(await processes.start("run", "ledger"))
    finished.set()
    await publishing

    for skill in skills:

        async def counted(skill=skill):
            return (await fleet.record(SKILL_RECORDS, skill)).calls >= 10 * rounds

        await eventually(lambda skill=skill: fleet.record(SKILL_RECORDS, skill))
        await eventually(counted, timeout=60)
    await fleet.settle()
    accounts = [await fleet.record(SKILL_RECORDS, skill) for skill in skills]
    assert {(account.successes, account.failures) for account in accounts} == {(9 * rounds, rounds)}
    assert len(await eventually(lambda: fleet.events("ticket.opened"))) <= len(skills)


async def test_calls_made_with_the_server_down_arrive(fleet, server, processes):
    await fleet.start(*MONITOR)
    patient = await start_agent(processes, "a")
    await server.stop()
    assert [await call(patient, order) for order in ("fine", "bad")] == ["worked", "KeyError('bad')"]
    gone = await processes.run("exec", "gone", "--", "sh", "-c", "echo out; echo err >&2; exit 3")
    assert (gone.code, gone.out, gone.err) == (3, "out\n", "err\n")

    await server.start()
    await calls_reach(fleet, 2)
    await calls_reach(fleet, 1, "gone")


async def test_the_workspace_worker_sends_what_a_finished_process_spooled(fleet, server, processes):
    await server.stop()
    await processes.run("exec", "parse", "--", "true")
    await server.start()
    await fleet.start("ledger", "workspace")
    await calls_reach(fleet, 1)


async def test_a_frozen_server_costs_no_call_and_counts_none_twice(fleet, server, processes, home):
    await fleet.start(*MONITOR)
    agent = await start_agent(processes, "a")
    server.process.send_signal(signal.SIGSTOP)
    try:
        assert await call(agent, "bad") == "KeyError('bad')"
        await eventually(lambda: list(home.glob("spool/*.calls")))
    finally:
        server.process.send_signal(signal.SIGCONT)
    await eventually(lambda: [path.name for path in (home / "spool").iterdir()] == ["lock"])
    await calls_reach(fleet, 1)


async def test_forked_children_report_their_own_calls_only(fleet, processes):
    await fleet.start("ledger")
    parent = await processes.python("""
        import multiprocessing
        from reknit import SkillMonitor, monitor_skill

        parse = monitor_skill(SkillMonitor(), "parse")(lambda: None)

        def work():
            for _ in range(50):
                parse()

        work()
        children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join()
        work()
    """).wait()
    assert (parent.code, parent.err) == (0, "")
    await calls_reach(fleet, 250)


async def test_a_monitors_queries_see_its_own_calls(fleet, workspace):
    await fleet.start(*MONITOR)

    def use():
        monitor = SkillMonitor(MonitorConfig(fail_threshold=3), workspace)
        assert monitor.get_skill_health("parse") is None
        assert "No repair tickets pending" in monitor.export_evolution_payload()
        monitor.execute("parse", lambda reply: reply["data"], ({"data": 1},))
        for _ in range(3):
            with pytest.raises(KeyError):
                monitor.execute("parse", lambda reply: reply["data"], ({},))
        entry = monitor.get_skill_health("parse")
        assert (entry.total_calls, entry["circuit"]["state"]) == (4, "open")
        assert monitor.generate_reliability_report().quarantined == 1
        assert [found.argument for found in monitor.get_argument_correlation("parse")] == ["reply"]
        assert monitor.export_for_evolution()[0].ticket_id in monitor.export_evolution_payload()
        assert (monitor.prune_all(), monitor.reset_circuit("parse")) == (0, True)
        assert monitor.execute("parse", int) == 0

    await asyncio.to_thread(use)


async def test_a_plain_client_publishes_calls_and_reads_what_follows(fleet, server):
    await fleet.start(*MONITOR)
    client = await nats.connect(server.url)
    events = await client.subscribe("reknit.event.*.opened.plugin=3Apdf")
    for _ in range(5):
        await client.publish("reknit.call.plugin=3Apdf", b'{"ok": false, "error_type": "TypeError"}')

    heard = [json.loads((await events.next_msg(30)).data) for _ in range(2)]
    assert {event["type"] for event in heard} == {"circuit.opened", "ticket.opened"}
    assert all(event["id"] and event["cause"] and "plugin:pdf" in event["summary"] for event in heard)
    circuit = json.loads(
        (await (await client.jetstream().key_value("reknit-circuits")).get("plugin=3Apdf")).value
    )
    assert (circuit["state"], circuit["nodes"]) == ("open", {}) and circuit["retry_at"] > time.time()
    reply = await client.request("reknit.api.skill.health", b'{"skill": "plugin:pdf"}', 30)
    assert json.loads(reply.data)["total_failures"] == 5
    await client.close()
