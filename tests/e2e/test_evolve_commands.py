import json
import signal

import pytest

from reknit.artifacts import kinds
from reknit.model import evolution as api
from support.evolutions import NEED, RULE, SKILL, Driver, agent, draft, price_cases, put, tree
from support.waiting import eventually
from support.web import Web, pages_about

DYING_WORKER = """
    import os, signal, subprocess, sys
    from reknit_services.cli.main import main

    def die(*_, **__):
        os.killpg(0, signal.SIGKILL)

    setattr(subprocess.Popen, sys.argv[1], die)
    sys.argv[1:] = ["run", "evolve"]
    main()
"""


@pytest.fixture
def web():
    with Web(pages_about("ledger invoices")) as web:
        yield web


async def test_a_person_hands_in_each_phase(fleet, processes, web, workspace):
    await fleet.start("evolve", "research", research={"allow_private": ["127.0.0.1/32"]})
    start = ("evolve", "start", "--manual", "--type", "agent", "--need", NEED, "--category", "finance")
    blocked = await processes.run(*start, "--name", "LedgerReconciler")
    assert blocked.code == 1
    assert "resume --name ledger-reconciler" in blocked.out
    assert "submit obtain" in (await processes.run("evolve", "resume", "--name", "ledger-reconciler")).out

    put(workspace, "findings.json", json.dumps(web.findings()))
    waiting = await processes.json("evolve", "submit", "obtain", "findings.json")
    [staged] = workspace.glob(f"{kinds.DRAFTS}/{waiting['id']}/*")
    assert "## Memory Protocol" in staged.read_text()
    staged.write_bytes(draft("agent").replace("\n", "\r\n").encode("utf-8-sig"))
    path = ".claude/agents/finance/ledger-reconciler.md"
    assert f"enabled, at {path}" in (await processes.run("evolve", "submit", "lock")).out

    assert await processes.json("evolve", "check", path) == {"ok": True, "errors": [], "warnings": []}
    assert [(it["path"], it["registered"]) for it in await processes.json("catalog")] == [(path, True)]


async def test_a_person_revises_and_tries_a_skill(fleet, processes, workspace):
    put(workspace, "skills/prices/SKILL.md", SKILL)
    put(workspace, "skills/prices/trial-cases.yaml", price_cases())
    await fleet.start("evolve", "lessons", evolve={"trial_command": agent()})
    await processes.run("lessons", "add", "Name the currency", "--skill", "prices")
    staged = workspace / kinds.DRAFTS / (await processes.json("evolve", "revise", "prices", "--manual"))["id"]
    assert "Name the currency" in (staged / "EVIDENCE.md").read_text()
    (staged / "SKILL.md").write_text(SKILL + RULE)
    said = (await processes.run("evolve", "submit", "lock")).out
    assert f"+{RULE}" in said and "enabled, at skills/prices/SKILL.md (better)" in said
    tried = (await processes.run("evolve", "trial", "prices")).out
    assert "prices is better: passes went from 0 to 9 of 9" in tried


async def test_the_catalog_takes_a_folder_and_says_where_it_looked(processes, workspace):
    put(workspace, "plugins/shop/skills/prices/SKILL.md", SKILL)
    put(workspace, "plugins/shop/agents/seller.md", draft("agent"))
    assert ".agents/skills" in (await processes.run("catalog")).out
    assert [it["type"] for it in await processes.json("catalog", "plugins")] == ["agent", "skill"]


@pytest.mark.parametrize(("moment", "changed"), [("__init__", False), ("communicate", True)])
async def test_enable_is_whole_under_kill_9(fleet, processes, web, workspace, moment, changed):
    """The worker is killed just before the renames begin, or just after."""
    await fleet.start("research", research=web.settings)
    worker = await processes.python(DYING_WORKER, moment).says("reknit ready")
    evolve = Driver(fleet)
    evolution = await evolve.to_lock(web, "agent")
    place = evolution.request.place
    five = {place.path, kinds.ROUTING, kinds.CATALOG, kinds.LEARNINGS, kinds.DECISIONS}
    await evolve.ask(api.SUBMIT_PHASE, content=draft("agent"))
    assert (await worker.wait()).code == -signal.SIGKILL
    await eventually(lambda: five & tree(workspace).keys() == (five if changed else set()))

    await fleet.start("evolve")
    assert (await evolve.settled(evolution.id)).success
    assert tree(workspace).keys() == five | {place.report}
    assert (workspace / kinds.ROUTING).read_text().count(place.path) == 1
    assert len(await eventually(lambda: fleet.events("evolution.enabled"))) == 1
