"""Opt-in: `tests/run -m runtimes`, with `claude`, `codex` and `openclaw` on the PATH."""

import json
import os

import pytest

from reknit.errors import NotFound
from reknit.model.health import HEALTH
from reknit.model.ledger import OfSkill
from reknit.model.lessons import ADD_LESSON, NewLesson
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from reknit.util import paths
from support.hooks import BROKEN, LEARNING, MONITOR, broken_skill, health
from support.lessons import lessons
from support.processes import REKNIT
from support.runtimes import ClaudeCode, Codex, OpenClaw
from support.scripted_model import ScriptedModel
from support.waiting import eventually

pytestmark = [pytest.mark.runtimes, pytest.mark.timeout(600)]

MONITORED = {"command": BROKEN, "description": "Watch", "timeout_ms": 3000}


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


def write_skill(workspace, folder, body="Add the invoices up."):
    (workspace / folder).mkdir(parents=True, exist_ok=True)
    name = folder.rpartition("/")[2]
    text = f"---\nname: {name}\ndescription: About {name}\nallowed-tools: Bash\n---\n{body}\n"
    (workspace / folder / "SKILL.md").write_text(text)
    return f"{folder}/SKILL.md"


@pytest.mark.parametrize(
    ("kind", "folder", "prompt"),
    [
        (ClaudeCode, ".claude/skills", None),
        (ClaudeCode, ".claude/skills", "/invoices"),
        (Codex, ".agents/skills", None),
        (Codex, ".agents/skills", "Use $invoices"),
        (OpenClaw, "skills", None),
    ],
)
async def test_a_correction_is_tied_to_the_loaded_skill(kind, folder, prompt, plug_in, fleet, workspace):
    path, runtime = write_skill(workspace, f"{folder}/invoices"), await plug_in(kind)
    seen = await (runtime.converse(prompt) if prompt else runtime.converse("Go on", runtime.load(path)))
    assert "Add the invoices up." in seen[-1]
    await runtime.converse("Never round invoice totals.", resume=True)
    assert [lesson.skill for lesson in await eventually(lambda: lessons(fleet))] == ["invoices"]


async def test_a_skills_inline_command_is_counted_and_then_refused(plug_in, fleet, workspace):
    broken_skill(workspace)
    path = write_skill(workspace, ".claude/skills/report", f"Now: !`{BROKEN}`")
    runtime = await plug_in(ClaudeCode)
    seen = await runtime.converse("Go on", *[runtime.load(path)] * 6, ("Monitor", MONITORED))
    assert [each.count("is quarantined") for each in seen[5:8]] == [0, 1, 2]
    assert (await health(fleet, "weather", 5)).total_failures == 5


async def test_codexs_default_sandbox_quarantines_nothing_but_a_real_bug(plug_in, fleet, workspace):
    broken_skill(workspace, ".agents/skills/weather")
    runtime = await plug_in(Codex)
    runtime.sandbox = ()
    port = runtime.model.server_port
    scripts = {
        "save": "open('report.txt', 'w')",
        "fetch": f"import socket; socket.create_connection(('127.0.0.1', {port}))",
    }
    for name, code in scripts.items():
        (workspace / ".agents/skills" / name).mkdir()
        (workspace / ".agents/skills" / name / "run.py").write_text(code)
    lines = [f"python3 .agents/skills/{name}/run.py" for name in (*scripts, "weather") for _ in range(6)]
    seen = await runtime.converse("Go on", *lines)

    assert "Errno 30" in seen[6] and "Errno 1]" in seen[12]
    assert "is quarantined" not in seen[17] and "is quarantined" in seen[18]
    for name in scripts:
        found = await health(fleet, name, 6)
        assert (found.status, {error.fault for error in found.errors}) == ("healthy", {"caller"})
    [ticket] = await eventually(lambda: fleet.ask(LIST_TICKETS, TicketQuery()))
    assert ticket.skill_name == "weather"


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
async def test_a_call_that_both_the_proxy_and_the_hooks_see_counts_once(kind, plug_in, fleet, workspace):
    runtime, file = await plug_in(kind), workspace / "servers.json"
    file.write_text(json.dumps({"mcpServers": {"demo": runtime.server}}))
    await runtime.run(*REKNIT, "install", "mcp", file)
    runtime.server = json.loads(file.read_text())["mcpServers"]["demo"]
    runtime.configure()
    paths.address_file().write_text(os.environ["REKNIT_URL"])  # as `reknit up` does
    seen = await runtime.converse("Go on", *[runtime.crash] * 6)
    assert "is quarantined" not in seen[5] and "is quarantined" in seen[6]
    await fleet.settle()
    found = await health(fleet, "mcp__demo__crash", 5)
    assert found.total_calls == 5 and found.version  # only the proxy knows the tool's schema
