"""Opt-in: `tests/run -m runtimes`, with `claude`, `codex` and `openclaw` on the PATH."""

import pytest

from reknit.errors import NotFound
from reknit.model.health import HEALTH
from reknit.model.ledger import OfSkill
from reknit.model.lessons import ADD_LESSON, NewLesson
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from support.hooks import BROKEN, LEARNING, MONITOR, broken_skill, health
from support.lessons import lessons
from support.runtimes import ClaudeCode, Codex, OpenClaw
from support.scripted_model import ScriptedModel
from support.waiting import eventually

pytestmark = [pytest.mark.runtimes, pytest.mark.timeout(600)]


@pytest.fixture
async def plug_in(fleet, workspace, tmp_path):
    model = ScriptedModel()
    await fleet.start("hooks", *MONITOR, *LEARNING)

    async def plug_in(kind, *flags):
        runtime = kind(model, workspace, tmp_path)
        await runtime.install(*flags)
        return runtime

    yield plug_in
    model.close()


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, OpenClaw])
async def test_five_runs_give_one_ticket_and_the_sixth_is_refused(kind, plug_in, fleet, workspace):
    broken_skill(workspace)
    runtime = await plug_in(kind)
    others = ["exit 3", "echo $((6 * 7))th", runtime.crash, runtime.ghost]
    seen = await runtime.converse("What is the weather?", *[BROKEN] * 6, *others)

    assert "is quarantined" not in seen[5] and "is quarantined" in seen[6]
    assert "has a known bug" in seen[5]
    assert "42th" in seen[8]
    [ticket] = await eventually(lambda: fleet.ask(LIST_TICKETS, TicketQuery()))
    assert (ticket.skill_name, ticket.occurrence_count) == ("weather", 5)
    assert (await health(fleet, "mcp__demo__crash", 1)).total_failures == 1
    assert [gap["role"] for gap in await eventually(lambda: fleet.events("gap.found"))] == ["ghost"]


@pytest.mark.parametrize(
    ("first", "second"), [(ClaudeCode, Codex), (Codex, OpenClaw), (OpenClaw, ClaudeCode)]
)
async def test_a_correction_made_in_one_reaches_anothers_prompt(first, second, plug_in, fleet):
    await (await plug_in(first)).converse("Never round invoice totals.")
    await eventually(lambda: lessons(fleet))
    [seen] = await (await plug_in(second)).converse("Hello")
    assert seen.count("Never round invoice totals") == 1


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, OpenClaw])
async def test_with_evolve_a_new_skill_is_refused_and_other_files_are_not(kind, plug_in, workspace):
    runtime = await plug_in(kind, "--evolve")
    seen = await runtime.converse("Go on", *map(runtime.create, [".claude/skills/pdf/SKILL.md", "notes.md"]))
    assert "reknit evolve start --type skill --name pdf" in seen[1]
    assert (workspace / "notes.md").exists() and not (workspace / ".claude/skills/pdf").exists()


async def test_a_subagent_gets_the_lessons_of_its_role_and_is_a_call(plug_in, fleet, workspace):
    await fleet.ask(ADD_LESSON, NewLesson(text="Always cite the file.", role="Explore", rule=True))
    (workspace / "reknit.toml").write_text('[hooks]\nrole = "coding"\n')
    broken_skill(workspace)
    explore = "Agent", {"description": "Look", "prompt": "Look around", "subagent_type": "Explore"}
    in_the_background = "Bash", {"command": BROKEN, "run_in_background": True}
    seen = await (await plug_in(ClaudeCode)).converse("Go on", in_the_background, explore)
    [told] = [each for each in seen if "Always cite the file" in each]
    assert "Look around" in told and "Go on" not in told
    assert (await health(fleet, "agent:Explore", 1)).total_successes == 1
    with pytest.raises(NotFound):
        await fleet.ask(HEALTH, OfSkill("weather"))


@pytest.mark.parametrize(
    ("kind", "tool", "limit"), [(ClaudeCode, "Bash", "timeout"), (OpenClaw, "exec", "yieldMs")]
)
async def test_a_script_that_hangs_is_a_time_out(kind, tool, limit, plug_in, fleet, workspace):
    broken_skill(workspace)
    (workspace / ".claude/skills/weather/run.py").write_text("import time; time.sleep(100)")
    await (await plug_in(kind)).converse("Go on", (tool, {"command": BROKEN, limit: 1000}))
    assert [error.error_type for error in (await health(fleet, "weather", 1)).errors] == ["TimeoutExpired"]
