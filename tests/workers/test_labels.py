"""Projects and environments keep their circuits, tickets, inputs and lessons to themselves."""

import asyncio
import subprocess

import pytest

from reknit import Lessons, Node, SkillMonitor, SkillQuarantined, monitor_skill
from reknit.errors import Rejected, ReknitError
from reknit.model.health import HEALTH
from reknit.model.ledger import WhichSkill
from reknit.model.nodes import NODES
from reknit.model.outcomes import BRIEF, BriefingRequest
from reknit.model.reflection import (
    APPROVE_PROPOSAL,
    LIST_PROPOSALS,
    REFLECT,
    Approval,
    Bug,
    Experience,
    GateFailure,
    ProposalQuery,
)
from reknit.model.repairs import REPAIRS, START_REPAIR, StartRepair
from reknit.model.streams import CIRCUITS, MEMORY
from reknit.runtime import fleet_settings
from reknit.settings import Settings, labels
from reknit.store.table import Store
from reknit.testing import OfflineMonitor
from reknit_services.common.skill_queries import unquarantined
from support.calls import MONITOR, bug, health, ok, send, tickets
from support.hooks import BROKEN, TRACEBACK, Agent
from support.lessons import lessons
from support.waiting import eventually


def git(folder, *arguments):
    subprocess.run(
        ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@t", *arguments],
        check=True,
        capture_output=True,
    )


@pytest.fixture
def repository(tmp_path):
    def make(name):
        (folder := tmp_path / name).mkdir()
        git(folder, "init")
        for message in (name, "more"):
            git(folder, "commit", "--allow-empty", "-m", message)
        return folder

    return make


def run(reply):
    return reply["data"]


def crash(monitor, secret="x"):
    for _ in range(5):
        with pytest.raises(KeyError):
            monitor.execute("parse", run, [{"customer": secret}])
    monitor.flush()


async def monitor_in(folder):
    return await asyncio.to_thread(SkillMonitor, workspace=folder)


def test_a_repository_has_one_identity_in_every_clone(repository, tmp_path):
    shop, other = repository("shop"), repository("other")
    git(tmp_path, "clone", "shop", "full")
    git(tmp_path, "clone", "--depth=1", f"file://{shop}", "shallow")
    git(shop, "worktree", "add", tmp_path / "linked")
    (shop / "inner").mkdir()
    found = {
        labels.repository_id(tmp_path / name) for name in ("shop", "shop/inner", "full", "shallow", "linked")
    }
    assert len(found) == 1 and labels.repository_id(other) not in {*found, None}

    remote = set()
    for url in (
        "git@example.com:acme/Shop.git",
        "https://me:token@example.com/acme/shop",
        "ssh://git@example.com:22/acme/shop/",
    ):
        git(tmp_path / "full", "remote", "set-url", "origin", url)
        remote.add(labels.repository_id(tmp_path / "full"))
    assert [name[:5] for name in remote] == ["shop-"]


def test_a_variable_wins_over_the_file_which_wins_over_git(repository, monkeypatch):
    shop = repository("shop")
    assert labels.here(shop, "named") == ("named", None)
    monkeypatch.setenv("REKNIT_PROJECT", "given")
    monkeypatch.setenv("REKNIT_ENV", "staging")
    assert labels.here(shop, "named") == ("given", "staging")
    monkeypatch.setenv("REKNIT_ENV", "x" * 100)
    with pytest.raises(ReknitError, match="at most 64"):
        SkillMonitor(workspace=shop)


async def test_staging_refuses_neither_production_nor_a_plain_reader(
    fleet, workspace, monkeypatch, processes
):
    await fleet.start(*MONITOR)
    monitors = {}
    for env in ("staging", "production", ""):
        monkeypatch.setenv("REKNIT_ENV", env)
        monitors[env] = [await monitor_in(workspace) for _ in range(2)]
    await asyncio.to_thread(crash, monitors["staging"][0])
    await eventually(lambda: monitors["staging"][1].is_quarantined("parse"))
    assert [monitors[env][0].execute("parse", run, [{"data": 1}]) for env in ("production", "")] == [1, 1]
    assert await fleet.value(CIRCUITS, "parse") is None
    assert (await fleet.value(CIRCUITS, "parse@/staging"))["state"] == "open"
    found = [await asyncio.to_thread(monitors[env][0].get_skill_health, "parse") for env in monitors]
    assert [(it.env, it.total_calls) for it in found] == [("staging", 5), ("production", 1), (None, 1)]

    assert len((await processes.json("status"))["skills"]) == 3
    assert (await processes.json("status", "--env", "staging"))["skills"]["parse"]["status"] == "quarantined"
    assert await processes.json("tickets", "--env", "production") == []
    assert [(it["skill_name"], it["env"]) for it in await processes.json("tickets")] == [("parse", "staging")]
    assert (await processes.run("reset", "parse", "--env", "staging")).code == 0
    await eventually(lambda: not monitors["staging"][0].is_quarantined("parse"))


@pytest.mark.parametrize("broken", [0, 1])
async def test_another_repositorys_skill_of_the_same_name_is_another_skill(fleet, repository, broken):
    folders = [repository("first"), repository("second")]
    await fleet.start(*MONITOR, "lessons")
    for folder in folders:
        await fleet.start("workspace", workspace=folder)
        monitor = await monitor_in(folder)
        monitor.execute("parse", run, [{"data": 1}])
        assert (await asyncio.to_thread(monitor.get_skill_health, "parse")).total_calls == 1
    mine, theirs = folders[broken], folders[1 - broken]
    await asyncio.to_thread(crash, await monitor_in(mine), "customer-42")
    [ticket] = await tickets(fleet)

    same, other = await monitor_in(mine), await monitor_in(theirs)
    with pytest.raises(SkillQuarantined, match=ticket.ticket_id):
        await eventually(lambda: same.is_quarantined("parse"))
        same.execute("parse", run, [{"data": 1}])
    assert other.execute("parse", run, [{"data": 1}]) == 1
    assert [len(await asyncio.to_thread(it.export_for_evolution)) for it in (same, other)] == [1, 0]
    assert bool(await fleet.value(CIRCUITS, "parse")) == (
        broken == 0
    )  # the first to call keeps the plain key

    def files(folder):
        return "".join(path.read_text() for path in folder.glob("memory/*.*"))

    await eventually(lambda: "customer-42" in files(mine) and "known bug" in files(mine))
    await eventually(lambda: '"total_calls": 2' in files(theirs))
    assert "customer-42" not in files(theirs) and "known bug" not in files(theirs)
    told = [
        await asyncio.to_thread(lambda it=it: Lessons(workspace=it, wait=30).context("parse"))
        for it in (mine, theirs)
    ]
    assert 'The skill "parse" has a known bug' in told[0] and told[1] == ""
    await fleet.settle()
    assert bool(await fleet.value(MEMORY, ("lessons", "recent"))) == (broken == 0)


async def test_one_message_is_shared_out_and_unlabelled_history_stays_with_the_first_project(fleet):
    await fleet.start(*MONITOR)
    await send(fleet, *[bug()] * 3)
    [before] = await tickets(fleet)
    await send(fleet, bug(project="a"), ok(project="b"), ok(), ok(project="a", env="x"), ok(project="b"))

    async def calls(**where):
        return (await fleet.ask(HEALTH, WhichSkill("parse", **where))).total_calls

    assert [await calls(), await calls(project="a"), await calls(project="b"), await calls(env="x")] == [
        5,
        5,
        2,
        1,
    ]
    assert [(it.ticket_id, it.project) for it in await tickets(fleet)] == [(before.ticket_id, "a")]
    with pytest.raises(Rejected, match="name one of parse, parse@a/x, parse@b/"):
        await calls(project="c")


async def test_a_coder_gets_only_its_own_workspaces_tickets(fleet, repository):
    shop = repository("shop")
    (shop / "parse.py").write_text("")
    own = labels.repository_id(shop)
    settings = {
        "skills": {"parse": {"path": "parse.py"}},
        "coder": {"command": ["true"]},
        "repair": {"auto": True},
    }
    host = await fleet.start(*MONITOR, "repair", workspace=shop, **settings)
    for where in ({"project": "other"}, {"project": own, "env": "production"}, {"project": own}):
        await send(fleet, *[bug(**where)] * 5)
    found = {(it.project, it.env): it.ticket_id for it in await tickets(fleet)}
    repairs = await eventually(Store(await fleet.bus(), REPAIRS).scan)
    assert [it.ticket_id for it in repairs] == [found.pop((own, None))]
    for ticket in found.values():
        with pytest.raises(Rejected, match="belongs to"):
            await fleet.ask(START_REPAIR.at(host.context_of("repair").workspace_id), StartRepair(ticket))


async def test_nodes_are_placed_and_briefed_by_their_own_labels(fleet, monkeypatch):
    host = await fleet.start(*MONITOR, "dispatcher", "lessons")
    await send(fleet, *[bug(env="staging")] * 5)
    serving = []
    for env in ("staging", "production"):
        monkeypatch.setenv("REKNIT_ENV", env)
        node = Node(str, roles="writer", node=env, workspace=fleet.workspace)
        serving.append(asyncio.create_task(node.serve()))
        await node.ready.wait()
    await fleet.settle()
    nodes = await Store(await fleet.bus(), NODES).scan()
    assert [it.nodeId for it in await unquarantined(host.context_of("dispatcher"), nodes, ["parse"])] == [
        "production"
    ]
    for env, is_told in (("staging", True), ("production", False)):
        briefing = await fleet.ask(
            BRIEF, BriefingRequest(orderId="1", role="writer", nodeId=env, task="parse")
        )
        assert ("known bug" in briefing.text) == is_told
    for each in serving:
        each.cancel()


async def test_hooks_go_by_the_agents_own_repository_and_environment(fleet, repository, monkeypatch):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "60")
    await fleet.start(*MONITOR, "hooks")
    first, second = repository("first"), repository("second")
    for _ in range(5):
        await Agent(first).bash(BROKEN, 1, TRACEBACK)
    await eventually(lambda: fleet.events("circuit.opened"))
    refusals = [
        await agent.bash(BROKEN)
        for agent in (Agent(first), Agent(second), Agent(first, env={"REKNIT_ENV": "staging"}))
    ]
    assert ["quarantined" in it for it in refusals] == [True, False, False]


def test_a_methods_name_has_its_class_and_two_functions_cannot_share_a_name(workspace):
    monitor = OfflineMonitor(workspace=workspace)

    class Weather:
        @monitor_skill(monitor)
        def run(self): ...

    class Search:
        @monitor_skill(monitor)
        def run(self): ...

    Weather().run(), Search().run()
    for _ in range(2):  # the same function again, as a factory makes it
        monitor_skill(monitor)(run)({"data": 1})
    assert [call.skill for call in monitor.calls()] == ["Weather.run", "Search.run", "run", "run"]

    def clash():
        def run(): ...

        return run

    with pytest.raises(ValueError, match=r"both be the skill 'run'.*test_labels.py, line"):
        monitor_skill(monitor)(clash())
    monitor_skill(monitor, "other")(clash())


async def test_a_workspace_that_joins_adds_its_privacy_and_changes_nothing_else(fleet, tmp_path):
    host = await fleet.start(*MONITOR)
    (second := tmp_path / "second").mkdir()
    private = {"redaction": {"patterns": ["ACME-[0-9]+"]}, "skills": {"private": {"capture_inputs": False}}}
    await fleet.start("workspace", workspace=second, monitor={"fail_threshold": 2}, **private)
    await eventually(lambda: host.context_of("ledger").settings.redaction.patterns)
    for skill in ("parse", "private"):
        await send(fleet, *[bug("ACME-42", input_args={"id": 7})] * 2, skill=skill)
    found = [await health(fleet, skill) for skill in ("parse", "private")]
    assert [(it.circuit.state, it.errors[0].input_args) for it in found] == [
        ("closed", {"id": 7}),
        ("closed", None),
    ]
    assert "ACME-42" not in found[0].errors[0].error_message

    published = Settings.model_validate({"monitor": {"fail_threshold": 3}})
    await fleet_settings.offer(await fleet.bus(), published, "third", insist=True)
    await eventually(lambda: host.context_of("ledger").settings.monitor.fail_threshold == 3)
    assert host.context_of("ledger").settings.redaction.patterns == ("ACME-[0-9]+",)


async def test_a_restart_of_the_server_does_not_undo_what_was_published(fleet, server):
    host = await fleet.start("ledger")
    host.owns_bus = True
    published = Settings.model_validate({"monitor": {"fail_threshold": 3}})
    await fleet_settings.offer(await fleet.bus(), published, "other", insist=True)
    await server.stop()
    await eventually(lambda: not host.ready.is_set())
    await server.start()
    await host.ready.wait()
    assert host.context_of("ledger").settings.monitor.fail_threshold == 3


async def test_why_a_repair_was_blocked_is_told_only_to_its_project(fleet):
    await fleet.start(*MONITOR, "lessons", "reflection")
    for project in ("shop", "blog"):
        await send(fleet, ok(project=project))
        await fleet.settle()
    for project, key in (("shop", "parse"), ("blog", "parse@blog/")):
        experience = Experience(
            bug=Bug(ticket=f"T-{project}", skill=key, error="KeyError: 'a'"),
            gate_failures=[GateFailure(gate="repair", output=f"ValueError: bad order '{project}'", count=3)],
            gaps=[f"The fix to {key} was rolled back"],
        )
        await fleet.ask(REFLECT, experience)
    for proposal in await fleet.ask(LIST_PROPOSALS, ProposalQuery()):
        await fleet.ask(APPROVE_PROPOSAL, Approval(id=proposal.id))
    found = await lessons(fleet)
    assert sorted(it.project or "" for it in found) == ["blog", "blog", "shop", "shop"]
    assert all(f"'{it.project}'" in it.text for it in found if "bad order" in it.text)
