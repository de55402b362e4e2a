import asyncio
import json
from itertools import pairwise

import pytest
import skills_ref

from reknit.artifacts import enforcement, kinds
from reknit.artifacts.file_writes import Write
from reknit.errors import Rejected
from reknit.model import evolution as api
from reknit.model.evolution import PHASES, ArtifactRefused
from reknit.model.incidents import IncidentRecurred
from reknit.model.nodes import GapFound
from reknit.model.reflection import PatternFound
from reknit_services.common import event_log, sandbox
from reknit_services.common.artifacts import catalog
from support.evolutions import NAMES, NEED, Driver, coder, draft, put, tree
from support.waiting import eventually
from support.web import Web, pages_about

RULES = b"\xef\xbb\xbf# Our rules\r\n\r\nBe kind.\r\n"


@pytest.fixture
def web():
    with Web(pages_about("ledger invoices")) as web:
        yield web


@pytest.fixture
async def evolve(fleet, web):
    await fleet.start("evolve", "research", research=web.settings, evolve={"allow_unsandboxed": True})
    return Driver(fleet)


def state(workspace):
    return json.loads((workspace / kinds.STATE_FILE).read_text())


async def announce(fleet, event):
    await fleet.publish(event.prefix() + event.name, event, id=event.id)


@pytest.mark.parametrize("kind", kinds.KINDS)
async def test_each_type_goes_from_need_to_registered_and_back(fleet, web, workspace, kind):
    put(workspace, kinds.ROUTING, RULES)
    for name in ("alpha", "beta", "gamma"):
        put(workspace, f".claude/skills/{name}/SKILL.md", f"---\ndescription: Paints {name} walls\n---\n")
    before = tree(workspace)
    settings = {"research": web.settings, "coder": coder(), "evolve": {"allow_unsandboxed": True}}
    await fleet.start("evolve", "research", "builder", "workspace", **settings)
    evolve, name = Driver(fleet), NAMES[kind]
    done = await evolve.start(kind, manual=False)
    place = done.request.place
    if kind == "hook":
        assert (done.state, done.phase) == ("blocked", "enabling")
        put(workspace, done.draft_path, "// harmless")
        with pytest.raises(Rejected, match="no longer the text"):
            await evolve.ask(api.APPROVE_EVOLUTION)
        assert (await evolve.act(api.RESUME_EVOLUTION)).state == "blocked"
        assert not (workspace / place.path).exists()
        done = await evolve.act(api.APPROVE_EVOLUTION, by="ops")

    assert done.success, done.gates
    assert done.verifyRetries == 1
    assert [entry.path for entry in catalog.scan(workspace) if entry.registered] == [place.path]
    for register in (kinds.CATALOG, kinds.LEARNINGS, kinds.DECISIONS):
        assert name in (workspace / register).read_text()
    assert (name in (workspace / kinds.ROUTING).read_text()) == (kind in ("agent", "workflow"))
    assert (workspace / place.report).read_text().count("### Similar Artifact") == 2
    assert (workspace / f".claude/schemas/{kind}-schema.json").exists()
    if kind == "skill":
        assert skills_ref.validate((workspace / place.path).parent) == []
    [past] = await eventually(lambda: state(workspace)["evolutions"])
    assert (past["success"], past["researchSources"], past["filesCreated"][0]) == (True, 3, place.path)
    trail = [event for event in await fleet.events() if event["type"].startswith("evolution.")]
    assert all((b["cause"], b["before"]) == (a["id"], a["state"]) for a, b in pairwise(trail))
    assert {event["state"] for event in trail} >= set(PHASES)

    await evolve.act(api.UNDO_EVOLUTION, id=name)
    assert tree(workspace) == before


async def test_law_1_no_evolution_without_evaluation(evolve, web, workspace):
    text = (
        "---\nname: books\ndescription: Use when reconciling invoices in a ledger with bank statements\n---\n"
    )
    put(workspace, ".claude/agents/books.md", text)
    refused = await evolve.start()
    assert (refused.state, refused.phase) == ("aborted", "evaluating")
    assert ".claude/agents/books.md" in refused.recommendedAction
    with pytest.raises(Rejected, match="aborted"):
        await evolve.ask(api.SUBMIT_PHASE, findings=web.findings())

    overruled = await evolve.through(web, overrule="Ours must work offline", by="ops")
    assert "Overruled by ops: Ours must work offline" in overruled.gates[0].notes
    assert "must work offline" in (workspace / kinds.DECISIONS).read_text()


async def test_law_2_no_artifact_without_research(fleet):
    await fleet.start("evolve", "research")
    evolve = Driver(fleet)
    blocked = await evolve.start(manual=False)
    assert (blocked.state, blocked.phase) == ("blocked", "obtaining")
    assert "No search provider" in blocked.blockedReason
    for endpoint, fields in ((api.SUBMIT_PHASE, {"content": draft()}), (api.APPROVE_EVOLUTION, {})):
        with pytest.raises(Rejected, match="at Obtain"):
            await evolve.ask(endpoint, **fields)
    assert (await evolve.act(api.RESUME_EVOLUTION)).state == "blocked"


@pytest.mark.parametrize("register", [kinds.ROUTING, kinds.CATALOG], ids=["law 3", "law 6"])
async def test_laws_3_and_6_no_artifact_without_routing_and_catalog(evolve, web, workspace, register):
    damaged = put(workspace, register, "\n<!-- reknit:agents:end -->\n")
    blocked = await evolve.through(web, "agent")
    assert (blocked.state, blocked.phase) == ("blocked", "enabling")
    assert set(tree(workspace)) == {register, blocked.request.place.report}
    damaged.unlink()
    assert (await evolve.act(api.RESUME_EVOLUTION)).success


async def test_law_4_sources_must_be_real_and_distinct(evolve, web, workspace):
    await evolve.start()
    put(workspace, "notes.md", web.pages["/docs/manual"])
    real = web.findings()["claims"][2]["sources"][0]
    cheats = [
        real | {"quote": "Nobody ever wrote these words on this page"},
        real | {"url": f"{web.url}/invented"},
        real | {"url": (workspace / "notes.md").as_uri()},
        {"url": f"{web.url}/guide?copy=2", "quote": web.pages["/guide"]},
    ]
    for cheat in cheats:
        findings = web.findings()
        findings["claims"][2]["sources"] = [cheat]
        blocked = await evolve.act(api.SUBMIT_PHASE, findings=findings)
        assert "2 of 3 confirmed sources" in blocked.blockedReason
    thin = web.findings() | {"queries": ["one", "One ", "two"], "risks": [], "decisions": [{"text": "Guess"}]}
    reason = (await evolve.act(api.SUBMIT_PHASE, findings=thin)).blockedReason
    assert all(words in reason for words in ("2 of 3 queries", "decisions", "risks"))
    assert (await evolve.act(api.SUBMIT_PHASE, findings=web.findings())).state == "locking"


async def test_files_of_the_workspace_are_sources_unless_private_or_outside_it(evolve, workspace, tmp_path):
    words = {name: f"Our {name} says that invoices are reconciled on the first day" for name in "abc"}
    sources = [{"url": f"docs/{name}.md", "quote": quote} for name, quote in words.items()]
    for source in sources:
        put(workspace, source["url"], f"# Policy\r\n\r\n{source['quote']}.\r\n".encode("utf-8-sig"))
    outside = put(tmp_path, "outside.md", words["c"])
    (workspace / "link.md").symlink_to(outside)
    for private in (".env", "memory/c.md", ".reknit/evolve/c.md"):
        put(workspace, private, words["c"])

    async def cite(**last):
        cited = [sources[2] | last]
        decisions = [{"text": "d", "rationale": "r", "sources": cited}]
        risks = [{"text": "r", "mitigation": "m", "sources": cited}]
        findings = {"queries": list(words), "decisions": decisions, "risks": risks}
        return await evolve.act(api.SUBMIT_PHASE, findings=findings)

    await evolve.start()
    for url in (str(outside), "link.md", ".env", "memory/c.md", ".reknit/evolve/c.md", "docs", "none.md"):
        assert "0 of 3 confirmed sources" in (await cite(url=url)).blockedReason
    assert "not on the page" in (await cite(quote="These words stand in none of the files")).blockedReason
    assert "docs/c.md" in (await cite(url="./docs/c.md:3")).report


@pytest.mark.parametrize("signs", [["AGENTS.md"], ["IDENTITY.md", "CLAUDE.md"]], ids=["Codex", "two"])
async def test_a_skill_goes_where_the_runtimes_load_it_without_house_rules(evolve, web, workspace, signs):
    for sign in signs:
        put(workspace, sign, "Ours")
    before, waiting = tree(workspace), await evolve.to_lock(web)
    assert "TaskUpdate" not in (workspace / waiting.draft_path).read_text()
    assert (await evolve.act(api.SUBMIT_PHASE, content=draft(house_rules=False))).success
    folders = {path.parts[-4] for path in workspace.glob(".*/skills/*/SKILL.md")}
    assert folders == ({".agents", ".claude"} if "CLAUDE.md" in signs else {".agents"})
    assert len(catalog.scan(workspace)) == 1
    await evolve.act(api.UNDO_EVOLUTION, id=waiting.id)
    assert tree(workspace) == before


async def test_law_5_every_artifact_meets_its_schema(evolve, web, workspace):
    put(workspace, ".claude/schemas/agent-schema.json", "{}")  # a lax schema on disk changes nothing
    await evolve.to_lock(web, "agent")
    for expected in ("locking", "locking", "locking", "aborted"):
        now = await evolve.act(api.SUBMIT_PHASE, content=draft("agent").replace("description:", "about:"))
        assert now.state == expected
    assert "'description' is a required property" in now.abortedReason
    assert (workspace / ".claude/schemas/agent-schema.json").read_text() == "{}"
    assert not (workspace / now.request.place.path).exists()


async def test_verify_runs_examples_and_gives_up_after_five_retries(evolve, web):
    await evolve.to_lock(web)
    flaws = {
        "```python run\nraise ValueError('no')\n```": "ValueError: no",
        "```bash\nif true; then\n```": "syntax error",
        "```js\nconst = 1\n```": "SyntaxError",
        "```json\n{broken\n```": "does not parse",
        'Call Skill({ skill: "ghost" }).': "no skill named ghost",
        "Log in with password=hunter2hunter2": "secret",
    }
    for example, complaint in flaws.items():
        now = await evolve.act(api.SUBMIT_PHASE, content=draft(example=example))
        assert complaint in " ".join(now.gates[-1].notes)
    assert (now.state, now.verifyRetries) == ("aborted", 5)
    assert "hunter2" not in repr(now)


@pytest.mark.parametrize(
    ("kind", "broken", "complaint"),
    [
        ("hook", draft("hook") + "payload.absent.field;\n", "TypeError"),
        ("schema", draft("schema").replace('"examples": []', '"examples": [7]'), "not of type 'object'"),
    ],
    ids=["hook", "schema"],
)
async def test_hooks_and_schemas_are_tried(evolve, web, kind, broken, complaint):
    await evolve.to_lock(web, kind)
    assert complaint in (await evolve.act(api.SUBMIT_PHASE, content=broken)).gates[-1].notes[0]


async def test_code_is_not_run_without_a_sandbox(fleet, web, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "bubblewrap", lambda: asyncio.sleep(0))
    await fleet.start("evolve", "research", research=web.settings)
    evolve = Driver(fleet)
    await evolve.to_lock(web)
    blocked = await evolve.act(
        api.SUBMIT_PHASE, content=draft(example=f"```sh run\ntouch {tmp_path}/ran\n```")
    )
    assert "bubblewrap" in blocked.blockedReason
    assert not (tmp_path / "ran").exists()


async def test_a_restart_finds_its_job_again_and_abort_cancels_it(fleet, web):
    settings = {"research": web.settings, "coder": {"command": ["sleep", "120"]}}
    await fleet.start("research", "builder", **settings)
    first, evolve = await fleet.start("evolve", **settings), Driver(fleet)
    await evolve.ask(api.START_EVOLUTION, type="skill", name="reconcile", need=NEED)
    await eventually(lambda: fleet.events("job.queued"))
    await fleet.kill(first)
    await fleet.start("evolve", **settings)
    assert (await evolve.act(api.ABORT_EVOLUTION)).phase == "locking"
    assert [job["status"] for job in await eventually(lambda: fleet.events("job.ended"))] == ["cancelled"]
    assert len(await fleet.events("job.queued")) == len(await fleet.events("research.finished")) == 1


async def test_a_name_conflict_blocks_and_holds_the_queue(evolve, workspace):
    put(workspace, ".claude/templates/s3-reconcile.md", "Paints walls")
    first = await evolve.start()
    assert "--name s3-reconcile-2" in first.recommendedAction
    second = await evolve.ask(
        api.START_EVOLUTION, type="skill", name="prune", need="Prune roses", manual=True
    )
    assert (second.state, second.started) == ("idle", None)
    assert (await evolve.act(api.RESUME_EVOLUTION, name="s3-reconcile-2")).state == "obtaining"
    assert (await evolve.act(api.ABORT_EVOLUTION)).id == first.id
    assert (await evolve.settled(second.id)).state == "obtaining"


async def test_a_name_taken_meanwhile_rolls_enable_back(evolve, web, workspace):
    await evolve.to_lock(web, "agent")
    put(workspace, ".claude/agents/other/ledger-reconciler.md", "Mine")
    before = tree(workspace)
    assert "taken" in (await evolve.act(api.SUBMIT_PHASE, content=draft("agent"))).blockedReason
    assert tree(workspace) == before
    await evolve.act(api.ABORT_EVOLUTION)
    assert tree(workspace) == before


async def test_subscribers_receive_an_artifact_and_lose_it_on_undo(fleet, evolve, web, tmp_path):
    folders = {name: tmp_path / name for name in ("keen", "deaf")}
    for name, folder in folders.items():
        folder.mkdir()
        await fleet.start(
            "evolve", workspace=folder, evolve={"subscribe": ["skill" if name == "keen" else "hook"]}
        )
    done = await evolve.through(web)
    copy = folders["keen"] / done.request.place.path
    received = await Driver(fleet, folders["keen"]).settled(done.request.name)
    assert [gate.phase for gate in received.gates] == list(PHASES)
    assert copy.read_text() == draft()
    copy.write_text("My edits")
    await evolve.act(api.UNDO_EVOLUTION, id=done.id)
    await eventually(lambda: not tree(folders["keen"]))
    assert [path.read_text() for path in folders["keen"].glob(".reknit/evolve/kept/*")] == ["My edits"]
    assert not tree(folders["deaf"])


async def test_triggers_stay_suggestions_until_someone_takes_one_up(fleet, workspace):
    await fleet.start("evolve", "workspace")
    evolve = Driver(fleet)
    refusal = enforcement.decide(Write(".claude/skills/tidy/SKILL.md", False), enforcement.Situation())
    gap = GapFound(name="audit", summary="A gap", role="audit", orderId="o1", task=NEED)
    for event in (
        ArtifactRefused.of(refusal.trigger, "elsewhere"),
        ArtifactRefused.of(refusal.trigger, evolve.id),
        gap,
    ):
        await announce(fleet, event)
    listed = await eventually(lambda: len(found := state(workspace)["suggestions"]) == 2 and found)
    assert [(it["name"], it["count"]) for it in listed] == [("tidy", 1), ("audit-agent", 1)]
    assert await evolve.ask(api.LIST_EVOLUTIONS) == []

    started = await evolve.start(suggestion=listed[1]["id"])
    assert (await event_log.causal_chain(await fleet.bus(), started.id))[0].id == gap.id
    await eventually(
        lambda: (
            enforcement.Current.of(state(workspace)) == (started.id, "skill", NAMES["skill"], "obtaining", 0)
        )
    )


async def test_patterns_and_recurring_incidents_become_suggestions(fleet):
    await fleet.start("evolve")
    told = {"name": "n", "summary": "", "task": NEED}
    await announce(
        fleet, PatternFound(pattern="Bisect flaky tests, password=hunter2hunter2", key="k", **told)
    )
    recurred = {"pattern": "p", "kind": "quality", "description": "It scored low", "incidents": []}
    bug = recurred | {"kind": "logic", "description": "KeyError: 'currency'"}
    await announce(fleet, IncidentRecurred(incident="h", orderId="o", role="billing", **bug, **told))
    await announce(fleet, IncidentRecurred(incident="i", orderId="o", role="r", **recurred, **told))

    async def both():
        return len(found := await Driver(fleet).ask(api.LIST_SUGGESTIONS)) == 2 and found

    listed = await eventually(both)
    assert {(it.source, it.type) for it in listed} == {("pattern", "skill"), ("incidents", "skill")}
    assert listed[1].name == "r-guide"
    assert "hunter2" not in repr(listed) and not any(it.evolution for it in listed)


async def test_the_rate_limit_holds_across_replicas(fleet, monkeypatch):
    monkeypatch.setenv("EVOLVE_AUTO_START", "true")
    first = await fleet.start("evolve")
    await fleet.start("evolve", "research")
    for number in range(6):
        await announce(fleet, GapFound(name="r", summary="", role=f"role{number}", orderId="o", task=NEED))
        if number == 1:
            await fleet.kill(first)
    evolve = Driver(fleet)

    async def all_noted():
        return len(found := await evolve.ask(api.LIST_SUGGESTIONS)) == 6 and found

    assert [bool(it.evolution) for it in await eventually(all_noted, 60)] == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("kind", "old", "new", "reason"),
    [
        (
            "agent",
            "tools:",
            "hooks: {Stop: [{hooks: [{type: command, command: date}]}]}\ntools:",
            "sets hooks",
        ),
        ("skill", "## Why\n", "## Why\n\nToday is !`date`.\n", "runs a command as it loads: !`date`"),
    ],
    ids=["front matter", "inline command"],
)
async def test_what_can_run_code_waits_for_a_person(evolve, web, workspace, kind, old, new, reason):
    await evolve.to_lock(web, kind)
    held = await evolve.act(api.SUBMIT_PHASE, content=draft(kind).replace(old, new, 1))
    assert (held.state, held.phase) == ("blocked", "enabling") and reason in held.blockedReason
    assert (await evolve.act(api.RESUME_EVOLUTION)).state == "blocked"
    assert not (workspace / held.request.place.path).exists()
    assert (await evolve.act(api.APPROVE_EVOLUTION, by="ops")).success
