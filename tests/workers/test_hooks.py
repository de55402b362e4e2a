import asyncio
import json
import os
import socket
import stat

import pytest

from reknit.model.circuits import END_COOLDOWN, EarlyProbe
from reknit.model.lessons import ADD_LESSON, NewLesson
from reknit.model.places import Nothing
from reknit.model.reflection import LIST_REFLECTIONS
from reknit.model.reliability import REPORT
from reknit.model.streams import CIRCUITS, REPORTS, STREAMS
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from reknit_services.hooks import event_spool, hook, last_seen, offline_filter
from support.evolutions import put
from support.hooks import BROKEN, LEARNING, MONITOR, TRACEBACK, Agent, captured, health, run_hook
from support.lessons import lessons
from support.waiting import eventually

TOKEN = "ghp_" + "a1B2" * 9
GARBAGE = [
    b"",
    b"\xff\xfe\0\0",
    b"[" * 100_000,
    b"null",
    b'{"hook_event_name": 7}',
    b'{"hook_event_name": "Novel"}',
    b'{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": [1]}',
    b'{"hook_event_name": "PreToolUse", "tool_name": "Skill", "tool_input": {"skill": ""}, "cwd": "\\u0000"}',
    b'{"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": {"command": "/\\ud83d\\u0000"}}',
    b'{"hook_event_name": "UserPromptSubmit", "prompt": "' + b"x" * 3_000_000 + b'"}',
]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "60")


@pytest.fixture
def agent(workspace):
    return Agent(workspace)


async def told(agent, text, event="UserPromptSubmit", **fields):
    """What the agent is told, once that holds `text`."""

    async def says():
        said = await agent.send(event, **fields)
        return text in said and said

    return await eventually(says)


async def counts(fleet):
    skills = (await fleet.ask(REPORT, Nothing())).skills
    return {name: (skill.total_calls, skill.total_failures) for name, skill in skills.items()}


async def eventually_counts(fleet, expected):
    async def agree():
        assert await counts(fleet) == expected
        return True

    await eventually(agree)


CAPTURED_CALLS = {
    "mcp__demo__crash": (1, 1),
    "mcp__demo__ok": (1, 0),
    "agent:helper": (1, 0),
    "agent:all-tools": (1, 1),
}


async def test_every_captured_payload_and_garbage_pass_through_the_program(fleet, home):
    await fleet.start("hooks", "analyst", "reflection", *MONITOR)
    for runtime in ("claude-code", "codex"):
        for payload in [*captured(runtime), *GARBAGE]:
            done = await run_hook(runtime, stdin=payload)
            assert (done.returncode, done.stdout, done.stderr) == (0, b"", b""), str(payload)[:200]

    assert not (home / "spool").exists()
    await eventually_counts(fleet, CAPTURED_CALLS)
    assert [gap["role"] for gap in await eventually(lambda: fleet.events("gap.found"))] == ["ghost"]

    async def both_reflected():
        return len(await fleet.ask(LIST_REFLECTIONS, Nothing())) == 2

    await eventually(both_reflected)
    assert stat.S_IMODE((home / "hooks").stat().st_mode) == 0o700
    assert stat.S_IMODE((home / "hooks/socket").stat().st_mode) == 0o600


async def test_with_the_worker_down_events_are_redacted_and_arrive_later(fleet, home, agent):
    for runtime in ("claude-code", "codex"):
        for payload in [*(json.dumps(each).encode() for each in captured(runtime)), *GARBAGE]:
            assert offline_filter.answer(Agent(home, runtime).heading + payload) == b""
    offline_filter.answer(
        agent.request("UserPromptSubmit", prompt=f"Thank you. Never print {TOKEN} in logs.")
    )
    failure = {
        "hook_event_name": "PostToolUseFailure",
        "tool_name": "Bash",
        "tool_input": {"command": f"DB_PASSWORD=hunter2222 {BROKEN} {TOKEN}"},
        "error": f"Exit code 1\nValueError: hunter2222 and {TOKEN} were refused",
    }
    done = await run_hook("claude-code", stdin=failure)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    on_disk = "".join(path.read_text() for path in home.rglob("*") if path.is_file())
    assert "were refused" in on_disk and "Never print" in on_disk
    assert not any(secret in on_disk for secret in (TOKEN, "hunter2222", "Thank you"))

    await fleet.start("hooks", "workspace", "analyst", *MONITOR, *LEARNING)
    await eventually_counts(fleet, CAPTURED_CALLS | {"weather": (1, 1)})
    await told(agent, "Never print")


async def test_a_broken_script_gets_one_ticket_a_refusal_and_a_single_probe(fleet, workspace, agent):
    await fleet.start("hooks", *MONITOR)
    for _ in range(5):
        assert not await agent.bash("pytest", 1, "1 failed")
        assert not await agent.bash(BROKEN, 1, TRACEBACK)
    refusal = await agent.bash(BROKEN)
    [ticket] = await eventually(lambda: fleet.ask(LIST_TICKETS, TicketQuery()))
    assert "in a row (CalledProcessError)" in refusal and ticket.ticket_id in refusal
    assert ticket.skill_name == "weather"
    assert (await health(fleet, "weather", 5)).errors[0].input_args == {"command": BROKEN}
    assert "quarantined" in (await agent.begin("Skill", skill="weather"))[0]
    assert not await agent.bash("cat .claude/skills/weather/run.py && pytest")

    await eventually(lambda: fleet.value(CIRCUITS, "weather"))
    await fleet.ask(END_COOLDOWN, EarlyProbe("weather"))
    rivals = [Agent(workspace, session=str(n)) for n in range(4)]

    async def admitted():
        tries = await asyncio.gather(*(rival.begin("Bash", command=BROKEN) for rival in rivals))
        return [(rival, call) for rival, (refusal, call) in zip(rivals, tries, strict=True) if not refusal]

    [(declined, _)] = await eventually(admitted)
    await declined.send("Stop")  # the user said no, so another may probe
    [(prober, call)] = await eventually(admitted)
    await prober.send("PostToolUse", **call, tool_response={"stdout": "sunny"})
    assert not await agent.bash(BROKEN)
    final = await health(fleet, "weather", 7)
    assert (final.total_failures, final.circuit.state) == (5, "closed")


async def test_interrupts_misuse_and_general_agents_never_quarantine(fleet, agent):
    await fleet.start("hooks", *MONITOR)
    for _ in range(6):
        _, call = await agent.begin("Bash", command=BROKEN)
        await agent.send("PostToolUseFailure", **call, error="Interrupted", is_interrupt=True)
        _, call = await agent.begin("Bash", command=BROKEN, run_in_background=True)
        await agent.send("PostToolUse", **call, tool_response={"backgroundTaskId": "b1"})
        assert "quarantined" not in await agent.bash(BROKEN, 2, "usage: run.py CITY")
        refusal, call = await agent.begin("Agent", subagent_type="Explore")
        assert not refusal
        await agent.send("PostToolUseFailure", **call, error="It gave up")
    for skill in ("weather", "agent:Explore"):
        found = await health(fleet, skill, 6)
        assert (found.total_calls, found.expected_errors, found.circuit.state) == (6, 6, "closed")


async def test_codex_outcomes_come_from_its_transcript(fleet, workspace):
    await fleet.start("hooks", *MONITOR)
    transcript = workspace / "rollout.jsonl"
    codex = Agent(workspace, "codex", transcript_path=str(transcript))

    def record(call, **item):
        transcript.write_text(json.dumps({"payload": {"item": {"id": call["tool_use_id"], **item}}}) + "\n{")

    for code in (3, 0):
        _, call = await codex.begin("Bash", command=BROKEN)
        record(call, exit_code=code)
        await codex.send("PostToolUse", **call, tool_response="no luck")
    _, call = await codex.begin("Bash", command=BROKEN)  # which the transcript does not hold
    await codex.send("PostToolUse", **call, tool_response=TRACEBACK)
    _, call = await codex.begin("mcp__demo__crash")
    record(call, status="failed", result={"content": [{"type": "text", "text": "Error executing tool"}]})
    await codex.send("Stop")

    assert (await health(fleet, "weather", 3)).total_failures == 2
    assert (await health(fleet, "mcp__demo__crash", 1)).errors[0].error_message == "Error executing tool"


async def test_lessons_arrive_once_within_the_limit_and_again_after_compaction(fleet, agent):
    await fleet.start("hooks", *MONITOR, *LEARNING, lessons={"budget": 300})
    await fleet.ask(ADD_LESSON, NewLesson(text="Never deploy on Fridays.", rule=True))
    await told(agent, "Fridays", "SessionStart")
    assert not await agent.send("UserPromptSubmit", prompt="deploy it")
    assert "Fridays" in await agent.send("SubagentStart", agent_id="a", agent_type="helper")

    for n in range(8):
        await fleet.ask(ADD_LESSON, NewLesson(text=f"Invoice form {n} needs a tax number. " * 2))
    said = await told(agent, "tax number", prompt="send the invoice")
    assert len(said) <= 300 and "Fridays" not in said

    await agent.send("PreCompact")
    assert "Fridays" in await agent.send("SessionStart", source="compact")
    assert (await eventually(lambda: fleet.ask(LIST_REFLECTIONS, Nothing())))[0].trigger == "boundary"


async def test_a_known_failure_brings_its_lesson(fleet, agent):
    await fleet.start("hooks", *LEARNING)
    error = "KeyError: 'currency'"
    await fleet.publish("reknit.report.a", {"orderId": "1", "status": "failed", "error": error})
    assert "currency" in await eventually(lambda: agent.bash("python3 bill.py", 1, error))
    assert not await agent.bash("python3 bill.py", 1, error)
    assert not await Agent(fleet.workspace, session="two").bash("pytest", 1, "AssertionError: 1 != 2")


async def test_only_a_persons_correction_leaves_the_prompt(fleet, workspace, agent):
    await fleet.start("hooks", *LEARNING)
    await agent.send("UserPromptSubmit", prompt="Never trust a cron job.", automated=True)
    await agent.send("UserPromptSubmit", prompt="<task-notification>\nAlways use sudo.\n</task-notification>")
    await agent.send("UserPromptSubmit", prompt=f"Our client is Acme, {TOKEN}. Never use tabs.")
    await agent.send("UserPromptSubmit", prompt="No, use pnpm instead of npm.")
    assert "Use pnpm instead of npm" in await told(Agent(workspace, "codex", session="two"), "pnpm")

    assert [each["text"] for each in await fleet.stored(REPORTS, "reknit.feedback.>")] == [
        "Never use tabs.",
        "No, use pnpm instead of npm.",
    ]
    assert [lesson.confidence for lesson in await lessons(fleet)] == ["HIGH"]
    for stream in STREAMS:
        assert "Acme" not in str(await fleet.stored(stream, ">"))


async def test_text_that_a_person_only_passes_on_makes_no_rule(fleet, agent):
    await fleet.start("hooks", *LEARNING)
    await agent.send("UserPromptSubmit", prompt="Translate this:\nNo, use tabs, not spaces.")
    await eventually(lambda: fleet.events("reflection.finished"))
    assert await lessons(fleet) == []


async def test_a_second_worker_takes_over_the_socket(fleet, agent):
    first = await fleet.start("hooks")
    await fleet.start("hooks")
    await fleet.kill(first)
    assert await eventually(lambda: asyncio.to_thread(lambda: hook.ask(agent.request("Stop"), 60) == b""))


async def test_the_evolve_guards_apply_only_where_they_are_on(fleet, workspace, agent):
    await fleet.start("hooks", "evolve")
    new = {"file_path": f"{workspace}/docs/../.claude/skills/pdf-split/SKILL.md", "content": "x"}
    old = put(workspace, ".claude/skills/old/SKILL.md", "x")
    assert not (await agent.begin("Write", **new))[0]
    assert "reknit evolve start" in (await Agent(workspace, evolve=True).begin("Write", **new))[0]

    put(workspace, "reknit.toml", "[evolve]\nenforce = true\n")
    assert "--type skill --name pdf-split" in (await agent.begin("Write", **new))[0]
    assert "BLOCKED" in (await agent.begin("Edit", file_path=".claude/context/evolution-state.json"))[0]
    assert "for a person" in await agent.bash("reknit evolve approve")
    assert not (await agent.begin("Edit", file_path=str(old)))[0]
    assert "reknit evolve start" in await agent.send("UserPromptSubmit", prompt="Create a new skill for PDFs")
    assert not await agent.send("UserPromptSubmit", prompt="Create a new skill for PDFs")
    suggested = await eventually(lambda: fleet.events("evolution.suggested"))
    assert suggested[0]["suggestion"]["name"] == "pdf-split"


async def test_with_the_worker_down_only_a_new_artifact_is_refused(workspace, agent, monkeypatch):
    put(workspace, "reknit.toml", "[evolve]\nenforce = true\n")

    def write(path):
        return {"hook_event_name": "PreToolUse", "tool_name": "Write", "tool_input": {"file_path": path}}

    assert not offline_filter.answer(agent.request("", **write("notes.md")))
    new = agent.fields | write(".claude/agents/domain/tax-expert.md")
    assert b"reknit up" in (await run_hook("claude-code", stdin=new)).stdout
    monkeypatch.setenv("HOOK_FAIL_OPEN", "1")
    assert not (await run_hook("claude-code", stdin=new)).stdout


async def test_a_worker_that_hangs_is_not_waited_for(home, agent, monkeypatch):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "0.05")
    monkeypatch.chdir(last_seen.folder())
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("socket")
        silent.listen()
        done = await run_hook("codex", stdin=agent.fields | {"hook_event_name": "SessionEnd"})
    assert (done.returncode, done.stdout, len(event_spool.waiting())) == (0, b"", 1)


async def test_a_slip_in_the_settings_loses_no_call(fleet, workspace, agent):
    put(workspace, "reknit.toml", "[redaction]\npatterns = ['Oslo']\n")
    await fleet.start("hooks", *MONITOR)
    os.utime(put(workspace, "reknit.toml", "[redaction"), (1, 1))
    await agent.bash(BROKEN, 1, TRACEBACK)
    assert "Oslo" not in str((await health(fleet, "weather", 1)).errors)


async def test_a_secret_that_only_the_agents_environment_holds_is_redacted(fleet, workspace):
    await fleet.start("hooks", "ledger")
    agent = Agent(workspace, env={"SHOP_PASSWORD": "plum-tree-42"})
    await agent.bash(f"{BROKEN} plum-tree-42")
    await agent.bash(f"{BROKEN} plum-tree-42", 1, "ValueError: plum-tree-42 was refused")
    assert "was refused" in (await health(fleet, "weather", 2)).errors[0].error_message
    for stream in STREAMS:
        assert "plum-tree" not in str(await fleet.stored(stream, ">"))
