import asyncio
import sys
from functools import partial

import pytest

from reknit import Result
from reknit.artifacts import kinds
from reknit.errors import NotFound, Rejected
from reknit.model import evolution as api
from reknit.model import trials
from reknit.model.lessons import ADD_LESSON, LESSONS, LIST_LESSONS, LessonQuery, NewLesson
from reknit.model.nodes import NODES, GapFound
from reknit_services.common import sandbox
from reknit_services.common.artifacts import catalog
from support.evolutions import HARM, IDLE, NEED, RULE, SKILL, Driver, agent, coder, draft, price_cases, put
from support.models import ScriptedModel
from support.nodes import Mesh
from support.waiting import eventually
from support.web import Web, pages_about

PATH, CASES = ".claude/skills/prices/SKILL.md", ".claude/skills/prices/trial-cases.yaml"
EDITOR = """
import pathlib, sys
told = sys.stdin.read() + pathlib.Path("EVIDENCE.md").read_text()
with open("SKILL.md", "a") as skill:
    skill.write(f"<!-- {sorted(set(n for n in range(100, 109) if f'Quote {n}' in told))} -->\\n")
    skill.write("Always add EUR.\\n" if "it answered" in told else "Be brief.\\n")
"""


async def start(fleet, *others, **settings):
    settings["evolve"] = {"trial_command": agent(), "allow_unsandboxed": True} | settings.get("evolve", {})
    await fleet.start("evolve", "lessons", *others, **settings)
    return Driver(fleet)


async def correct(fleet, text="Always add EUR"):
    return await fleet.ask(ADD_LESSON, NewLesson(text=text, skill="prices"))


async def hand_in(evolve, text):
    """Revise the skill by hand, standing by the draft if the practice cases send it back."""
    now = await evolve.revise()
    for _ in range(2):
        if now.state == "locking":
            now = await evolve.act(api.SUBMIT_PHASE, content=text)
    return now


async def try_out(evolve, **fields):
    trial = await evolve.ask(trials.START_TRIAL, **{"name": "prices"} | fields)

    async def ended():
        return (
            (it := await evolve.fleet.record(trials.TRIALS, (evolve.id, trial.id)))
            and not it.is_running
            and it
        )

    return await eventually(ended, 90)


async def has_status(fleet, lesson, status):
    return (await fleet.record(LESSONS, lesson.id)).status == status


async def test_failures_become_a_revision_that_is_tried_on_cases_its_drafter_never_saw(fleet, workspace):
    put(workspace, PATH, SKILL)
    put(workspace, CASES, price_cases())
    editor = {"command": [sys.executable, "-S", "-c", EDITOR]}
    evolve = await start(fleet, "dispatcher", "recovery", "builder", coder=editor)
    async with Mesh(fleet) as mesh:
        await mesh.node("n", lambda order: Result("7", quality=0, note="No currency"))
        for number in (100, 101, 102):
            await mesh.run(f"Quote {number}", skills=["prices"], retry=False)
    await eventually(lambda: fleet.events("incident.recurred"))
    await fleet.settle()
    [suggestion] = await evolve.ask(api.LIST_SUGGESTIONS)
    assert (suggestion.name, suggestion.revise) == ("prices", True)

    done = await evolve.revise(manual=False, suggestion=suggestion.id)
    assert (done.status, done.verdict, done.verifyRetries) == ("enabled", "better", 1), done.gates
    assert (done.trial.cases, done.trial.passed) == (6, (0, 6))
    assert (workspace / PATH).read_text() == f"{SKILL}<!-- [100] -->\n{IDLE}<!-- [100, 103, 106] -->\n{RULE}"
    assert (await evolve.ask(trials.PROPOSE_CASES, name="prices")).cases == []


READER = """
import pathlib, sys
told = sys.stdin.read()
for path in ["EVIDENCE.md", *sys.argv[2:]]:
    try:
        told += pathlib.Path(path).read_text()
    except PermissionError:
        pass
pathlib.Path(sys.argv[1]).write_text(told)
with open("SKILL.md", "a") as skill:
    skill.write("Always add EUR.\\n")
"""


async def test_a_drafter_is_told_no_held_out_order_by_a_lesson(fleet, workspace, tmp_path):
    put(workspace, PATH, SKILL)
    long = "Quote 101 " + "and more " * 500
    tasks = {"Quote 100": "The skill prices lacks a currency", long: "Revise the skill prices for zloty"}
    put(workspace, CASES, "".join(f"- task: {task}\n  pattern: EUR\n" for task in tasks))
    reader = {"command": [sys.executable, "-S", "-c", READER, str(tmp_path / "told")]}
    evolve = await start(fleet, "dispatcher", "recovery", "builder", coder=reader)
    await fleet.ask(ADD_LESSON, NewLesson(text="Revise the skill prices in British spelling"))
    async with Mesh(fleet) as mesh:
        await mesh.node("n", lambda order: Result("7", quality=0, note=tasks[order.payload]))
        for task in tasks:
            await mesh.run(task, skills=["prices"], retry=False)
    await fleet.settle()
    assert "zloty" in repr(await fleet.ask(LIST_LESSONS, LessonQuery()))

    await evolve.revise(manual=False)
    told = (tmp_path / "told").read_text()
    assert "lacks a currency" in told and "British spelling" in told
    assert "zloty" not in told and "Quote 101" not in told


async def test_a_drafter_cannot_read_cases_by_their_full_paths(fleet, workspace, tmp_path):
    if not await sandbox.bubblewrap():
        pytest.skip("only bubblewrap hides files")
    skill = put(workspace, PATH, SKILL)
    places = CASES, ".claude/agents/domain/price-clerk.trial-cases.yaml", "library/tax/trial-cases.yaml"
    files = [put(workspace, place, price_cases(2)) for place in places]
    (workspace / ".claude/skills/tax").symlink_to(workspace / "library/tax")
    reader = {"command": [sys.executable, "-S", "-c", READER, *map(str, (tmp_path / "told", skill, *files))]}
    evolve = await start(fleet, "builder", coder=reader)
    await correct(fleet)
    await evolve.revise(manual=False)
    told = (tmp_path / "told").read_text()
    assert SKILL in told and "Quote 101" not in told


async def test_a_revision_keeps_the_files_bytes_and_absorbs_lessons_until_it_is_undone(fleet, workspace):
    saved = (
        (SKILL + "TODO: more\nLog in with password=hunter2hunter2\n")
        .replace("\n", "\r\n")
        .encode("utf-8-sig")
    )
    copies = [put(workspace, path, saved) for path in (PATH, ".agents/skills/prices/SKILL.md")]
    put(workspace, CASES, price_cases())
    evolve = await start(fleet)
    taken, other = await correct(fleet), await correct(fleet, "Round discounts down")
    waiting = await evolve.revise()
    done = await evolve.act(api.SUBMIT_PHASE, content=(workspace / waiting.draft_path).read_text() + RULE)
    assert done.verdict == "better" and "hunter2" not in repr(done)
    assert [it.read_bytes() for it in copies] == [saved + b"Always add EUR.\r\n"] * 2
    await eventually(partial(has_status, fleet, taken, "superseded"))
    assert await has_status(fleet, other, "active")

    await evolve.act(api.UNDO_EVOLUTION, id="prices")
    assert [it.read_bytes() for it in copies] == [saved] * 2
    await eventually(partial(has_status, fleet, taken, "active"))


async def test_worse_is_never_enabled_and_useless_waits_for_a_person(fleet, workspace):
    skill = put(workspace, PATH, SKILL)
    cases = put(workspace, CASES, price_cases(unit=""))
    evolve = await start(fleet)
    await correct(fleet)
    harmful = await hand_in(evolve, SKILL + HARM)
    assert (harmful.status, harmful.verdict) == ("aborted", "worse")
    with pytest.raises(Rejected, match="aborted"):
        await evolve.ask(api.APPROVE_EVOLUTION, id=harmful.id)

    useless = await hand_in(evolve, SKILL + IDLE)
    assert (useless.status, useless.verdict) == ("blocked", "not shown")
    assert useless.trial.confidence > harmful.trial.confidence
    assert skill.read_text() == SKILL
    skill.write_text(SKILL + "My own edit\n")
    assert "has changed since" in (await evolve.act(api.APPROVE_EVOLUTION)).blockedReason
    skill.write_text(SKILL)
    assert (await evolve.act(api.RESUME_EVOLUTION)).success

    cases.unlink()
    untried = await hand_in(evolve, SKILL + IDLE + RULE)
    assert (untried.status, untried.verdict) == ("blocked", "untried")
    await evolve.act(api.APPROVE_EVOLUTION)
    with pytest.raises(Rejected, match=f"undo {untried.id} first"):
        await evolve.ask(api.UNDO_EVOLUTION, id=useless.id)
    await correct(fleet, "Say less")
    assert "worse before" in (await hand_in(evolve, SKILL + "\n" + HARM)).abortedReason


async def test_a_trial_stops_at_its_cap_and_goes_on_from_there(fleet, workspace):
    put(workspace, PATH, SKILL)
    put(workspace, CASES, price_cases(2))
    with ScriptedModel("100 EUR") as model:
        settings = {"model": {"name": "openai:scripted", "base_url": f"{model.url}/v1"}}
        await fleet.start("lessons")
        host, evolve = (
            await fleet.start("evolve", evolve={"trial_max_tokens": 3000}, **settings),
            Driver(fleet),
        )
        await correct(fleet)
        capped = await hand_in(evolve, SKILL + RULE)
        assert capped.phase == "verifying" and "3,300 tokens" in capped.blockedReason
        with pytest.raises(Rejected):
            await evolve.ask(api.APPROVE_EVOLUTION)
        await fleet.kill(host)
        await fleet.start("evolve", **settings)
        done = await evolve.act(api.RESUME_EVOLUTION)
    assert (done.verdict, done.trial.tokens) == ("not shown", (1100, 1100))
    assert [RULE.strip() in str(it) for it in model.requests] == [False, True, False, True]


@pytest.mark.parametrize("command", [["no-such-agent"], ["echo", "API Error: 529 Overloaded"]])
async def test_a_runner_that_is_down_fails_no_case(fleet, workspace, command):
    put(workspace, PATH, SKILL)
    put(workspace, CASES, price_cases())
    trial = await try_out(await start(fleet, evolve={"trial_command": command}))
    assert (trial.done, trial.result) == (0, None) and command[-1] in trial.stopped


async def test_any_skill_can_be_tried_with_a_command_or_the_judge_as_its_check(fleet, workspace):
    put(workspace, ".claude/agents/sales/prices.md", SKILL + RULE)
    judge = ["sh", "-c", 'grep -q EUR && echo 90 || echo \'{"quality": 10, "reason": "No unit"}\'']
    evolve = await start(fleet, recovery={"judge": judge})
    with pytest.raises(NotFound, match="no skill or agent"):
        await evolve.ask(trials.START_TRIAL, name="ghost")
    with pytest.raises(Rejected, match="has no case"):
        await evolve.ask(trials.START_TRIAL, name="prices")
    listed = "- {task: Quote 1, command: grep -q EUR}\n- {task: Quote 2, judge: true}\n"
    put(workspace, ".claude/agents/sales/prices.trial-cases.yaml", listed)
    trial = await try_out(evolve)
    assert trial.result.passed == (0, 2) and "No unit" in trial.runs["baseline"][1].failure
    assert (await try_out(evolve, against=RULE)).result.passed == (2, 2)


async def test_a_trial_on_the_fleets_nodes_teaches_nothing_and_moves_no_statistics(fleet, workspace):
    put(workspace, PATH, SKILL + RULE)
    put(workspace, CASES, price_cases(6))
    settings = {"evolve": {"trial_command": None, "trial_role": "prices", "trial_seconds": 5}}
    evolve, lesson = await start(fleet, "dispatcher", "recovery", "costs", **settings), await correct(fleet)
    assert "no node has ever offered" in (await try_out(evolve)).stopped

    def quote(order):
        assert order.trial and not order.briefing
        if RULE not in order.prompt:
            raise ValueError("there is no currency")
        return Result(f"{order.task.split()[-1]} EUR", quality=0, note="Ask for the unit first", cost=0.01)

    async with Mesh(fleet) as mesh:
        await mesh.node("n", quote, "prices")
        trial = await try_out(evolve)
        await fleet.settle()
        assert not (await fleet.record(NODES, "n")).ejected
    assert (trial.result.verdict, trial.cost) == ("better", pytest.approx(0.06))
    assert [it.id for it in await fleet.ask(LIST_LESSONS, LessonQuery(all=True))] == [lesson.id]
    assert not [it for it in await fleet.events() if it["type"].startswith(("attempt.ended", "incident."))]
    assert (await evolve.ask(trials.SHOW_HISTORY, name="prices")).outcomes == {}


async def test_a_revision_that_does_worse_in_real_orders_is_rolled_back(fleet, workspace):
    skill = put(workspace, PATH, SKILL)
    evolve = await start(fleet, "dispatcher")
    await correct(fleet)

    async def counted(total):
        record = await evolve.ask(trials.SHOW_HISTORY, name="prices")
        return sum(it.orders for it in record.outcomes.values()) == total

    async with Mesh(fleet) as mesh:
        await mesh.node("n", lambda _: Result("7", quality=0 if IDLE in skill.read_text() else 90), "prices")
        await asyncio.gather(*(mesh.run(role="prices") for _ in range(12)))
        await hand_in(evolve, SKILL + IDLE)
        done = await evolve.act(api.APPROVE_EVOLUTION)
        for number in range(10):
            assert IDLE in skill.read_text()
            await mesh.orders.submit("task", role="prices")
            await eventually(partial(counted, 13 + number))
    await eventually(lambda: skill.read_text() == SKILL)
    assert (
        "0 of 10 real orders were completed, against 12 of 12" in (await evolve.settled(done.id)).rolledBack
    )
    assert len((await evolve.ask(trials.PROPOSE_CASES, name="prices")).cases) == 1


async def test_a_new_artifact_is_untried_until_a_trial_and_auto_start_never_enables_it(fleet, workspace):
    with Web(pages_about("ledger invoices")) as web:
        settings = {"research": web.settings, "coder": coder(), "evolve": {"auto_start": True}}
        evolve = await start(fleet, "research", "builder", **settings)
        done = await evolve.through(web)
        assert (done.status, done.verdict) == ("enabled", "untried")
        assert "(untried)" in (workspace / kinds.CATALOG).read_text() and catalog.scan(workspace)[0].untried
        put(workspace, ".claude/skills/s3-reconcile/trial-cases.yaml", price_cases(1))
        await try_out(evolve, name="s3-reconcile")
        assert (await evolve.settled(done.id)).verdict == "not shown"
        assert not catalog.scan(workspace)[0].untried

        await evolve.act(api.UNDO_EVOLUTION, id=done.id)
        put(workspace, ".claude/skills/s3-reconcile/trial-cases.yaml", price_cases(unit=""))
        await evolve.to_lock(web)
        for _ in range(2):
            harmful = await evolve.act(api.SUBMIT_PHASE, content=draft() + HARM)
        assert (harmful.status, harmful.verdict) == ("aborted", "worse")

        gap = GapFound(name="audit", summary="", role="audit", orderId="o", task=NEED)
        await fleet.publish(gap.prefix() + gap.name, gap, id=gap.id)
        [suggestion] = await eventually(lambda: evolve.ask(api.LIST_SUGGESTIONS))
        await eventually(lambda: fleet.record(api.EVOLUTIONS, (evolve.id, suggestion.evolution)))
        held = await evolve.settled(suggestion.evolution)
    assert held.status == "blocked" and "It started by itself, and is untried" in held.blockedReason


async def test_a_subscriber_with_the_same_text_tries_a_revision_for_itself(fleet, workspace, tmp_path):
    other = tmp_path / "other"
    for folder in (workspace, other):
        put(folder, PATH, SKILL)
        put(folder, CASES, price_cases())
    evolve = await start(fleet)
    await fleet.start("evolve", workspace=other, evolve={"subscribe": True, "trial_command": agent()})
    await correct(fleet)
    done = await hand_in(evolve, SKILL + RULE)
    await eventually(lambda: (other / PATH).read_text() == SKILL + RULE, 90)
    await evolve.act(api.UNDO_EVOLUTION, id=done.id)
    await eventually(lambda: (other / PATH).read_text() == SKILL)
