"""From a broken skill to a resolved ticket, and back again when a fix is bad."""

import json
from functools import partial

import pytest

from reknit.model.repairs import APPLY_REPAIR, REPAIRS, UNDO_REPAIR, OfRepair
from reknit.model.tickets import SHOW_TICKET, OfTicket
from support.bugs import WEATHER
from support.projects import UNITTEST, WORKERS, Coder, Project, writes
from support.waiting import eventually

UNATTENDED = {"auto": True, "mode": "apply", "apply_unchecked": True, "allow_unsandboxed": True}


async def test_a_broken_skill_is_mended_with_no_human_step(server, processes, workspace, tmp_path):
    project = Project(workspace, bugs=[WEATHER])
    coder = Coder(tmp_path / "coder", writes({WEATHER.file: WEATHER.fixed}))
    sections = {
        "coder": coder.settings,
        "gates": UNITTEST,
        "repair": UNATTENDED | {"deploy": "touch deployed"},
    }
    settings = "".join(
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in section.items())
        for name, section in sections.items()
    )
    project.commit({"reknit.toml": project.read("reknit.toml") + settings})
    await processes.start("run", *WORKERS, "workspace", "lessons", "reflection")
    await project.call((WEATHER, WEATHER.working + WEATHER.failing))

    await eventually(lambda: "KeyError" in project.read("memory/repair-tickets.md"))
    await eventually((workspace / "deployed").exists, timeout=120)
    (ticket,) = await processes.json("tickets")
    repair = await processes.json("repair", "show", ticket["ticket_id"], "--wait")
    assert (repair["status"], repair["verified"], ticket["priority"]) == ("applied", False, "CRITICAL")
    assert project.read(WEATHER.file) == WEATHER.fixed and '"current"' in repair["diff"]

    await project.call((WEATHER, WEATHER.failing))  # the first is the early probe
    await eventually(lambda: "No repair tickets pending" in project.read("memory/repair-tickets.md"))
    await eventually(lambda: "The fix was" in project.read("memory/lessons.md"))
    told = [event["type"] for event in await processes.json("why", ticket["ticket_id"])]
    course = [
        "circuit.opened",
        "repair.started",
        "job.ended",
        "repair.applied",
        "circuit.closed",
        "ticket.resolved",
    ]
    assert [kind for kind in told if kind in course] == course
    assert coder.runs == 1


@pytest.fixture
def mended(fleet, workspace, tmp_path):
    async def mended(fix=WEATHER.fixed, **settings):
        project = Project(workspace, bugs=[WEATHER])
        project.coder = Coder(tmp_path / "coder", writes({WEATHER.file: fix}))
        await fleet.start(
            *WORKERS,
            skills=project.skills,
            coder=project.coder.settings,
            gates=UNITTEST,
            repair=UNATTENDED | settings,
        )
        ticket = (await project.tickets(fleet))["weather"]
        return project, await project.settled(fleet, ticket)

    return mended


async def status_of(fleet, repair):
    return (await fleet.ask(SHOW_TICKET, OfTicket(repair.ticket_id))).status


async def test_a_bad_fix_is_rolled_back(mended, fleet):
    only_hot = WEATHER.broken.replace(
        '    reading = reply["data"]\n',
        '    if reply.get("current", {}).get("celsius", 0) > 0:\n'
        '        reply = {"data": reply["current"]}\n    reading = reply["data"]\n',
    )
    project, repair = await mended(only_hot, deploy='echo "$REKNIT_REPAIR" >> deploys')
    await project.call((WEATHER, WEATHER.failing))
    await project.settled(fleet, repair.ticket_id, lambda it: it.verified)
    assert await status_of(fleet, repair) == "resolved"

    await project.call((WEATHER, [{"reply": {"current": {"celsius": -5}}}]))
    repair = await project.settled(fleet, repair.ticket_id, lambda it: it.status == "reverted")
    assert "came back" in repair.reason and await status_of(fleet, repair) == "open"
    assert project.read(WEATHER.file) == WEATHER.broken
    assert project.git("diff", repair.base) == "" and project.read("deploys") == "applying\nreverting\n"
    assert len(await fleet.events("repair.started")) == 1


async def test_a_failed_deploy_is_rolled_back(mended):
    project, repair = await mended(deploy='[ "$REKNIT_REPAIR" = reverting ] || { echo no disk >&2; exit 1; }')
    assert repair.status == "reverted" and "no disk" in repair.reason
    assert project.read(WEATHER.file) == WEATHER.broken


async def test_a_waiting_fix_is_replaced_only_when_asked(mended, fleet, processes):
    project, waiting = await mended(mode="propose")
    refused = await processes.run("repair", waiting.ticket_id)
    assert refused.code == 1 and "--replace" in refused.err
    assert await project.settled(fleet, waiting.ticket_id) == waiting

    assert (await processes.json("repair", waiting.ticket_id, "--replace"))["id"] != waiting.id


async def test_apply_never_goes_over_the_users_work(mended, fleet, processes):
    project, repair = await mended(mode="propose")

    async def ask(endpoint):
        await fleet.ask(endpoint.at(project.id), OfRepair(repair.ticket_id))
        return await project.settled(fleet, repair.ticket_id)

    mine = WEATHER.broken.replace('reply["data"]', 'reply["mine"]')
    (project.folder / WEATHER.file).write_text(mine)
    refused = await processes.run("repair", "apply", repair.ticket_id)
    assert refused.code == 1 and "uncommitted work" in refused.err
    project.commit({WEATHER.file: mine})
    assert "conflicts" in (await ask(APPLY_REPAIR)).reason
    assert (project.read(WEATHER.file), project.git("status", "--porcelain")) == (mine, "")

    project.commit({WEATHER.file: WEATHER.broken, "notes.txt": "later work"})
    for endpoint, status, text in [
        (APPLY_REPAIR, "applied", WEATHER.fixed),
        (UNDO_REPAIR, "reverted", WEATHER.broken),
        (APPLY_REPAIR, "applied", WEATHER.fixed),
    ]:
        assert ((await ask(endpoint)).status, project.read(WEATHER.file)) == (status, text)
    assert (project.read("notes.txt"), project.git("status", "--porcelain")) == ("later work", "")


async def test_a_repair_survives_being_killed_at_each_step(fleet, workspace, tmp_path):
    project = Project(workspace, bugs=[WEATHER])
    coder = Coder(tmp_path / "coder", writes({WEATHER.file: WEATHER.fixed}))
    settings = {"skills": project.skills, "coder": coder.settings, "gates": UNITTEST, "repair": UNATTENDED}
    await fleet.start("ledger", "breaker", "tickets", "builder", **settings)
    ticket = (await project.tickets(fleet))["weather"]

    async def has_reached(steps):
        repair = await fleet.record(REPAIRS, (project.id, "weather", ticket))
        return repair and repair.step in steps

    steps = ["reproduce", "code", "judge", "merge", "deploy", None]
    for reached in range(len(steps) - 1):
        host = await fleet.start("repair", **settings)
        await eventually(partial(has_reached, steps[reached:]), timeout=90)
        await fleet.kill(host)
    await fleet.start("repair", **settings)
    assert (await project.settled(fleet, ticket)).status == "applied"
    assert (coder.runs, project.git("rev-list", "--count", "--merges", "HEAD")) == (1, "1\n")
    await eventually(lambda: fleet.events("repair.applied"))
    assert [len(await fleet.events(f"repair.{kind}")) for kind in ("started", "applied")] == [1, 1]
