"""Loading a skill, as each runtime shows it: the correction that follows, and the commands inside it."""

import asyncio
import json
import shutil
import subprocess
from importlib.resources import files

import pytest

from reknit_services.hooks import offline_filter
from support.hooks import BROKEN, HOOK, LEARNING, MONITOR, TRACEBACK, Agent, health
from support.lessons import lessons
from support.waiting import eventually

CLAUDE, CODEX = ".claude/skills/invoices/SKILL.md", ".agents/skills/invoices/SKILL.md"
NOTIFICATION = (
    "UserPromptSubmit",
    {"prompt": "<task-notification>\n<status>failed</status>\n</task-notification>"},
)
FAILED = f'Shell command failed for pattern "!`{BROKEN}`": [stderr]\n{TRACEBACK}'
OPENCLAW = """
const [plugin, hook, cwd, steps] = process.argv.slice(1);
const handlers = {}, ctx = { sessionKey: "s", workspaceDir: cwd, trigger: "user" };
(await import(plugin)).default.register({
  pluginConfig: { command: [hook, "openclaw"] },
  on: (name, handler) => (handlers[name] = handler),
});
for (const [toolCallId, step] of Object.entries(JSON.parse(steps))) {
  if (typeof step === "string") {
    await handlers.before_prompt_build({ prompt: step }, ctx);
    await handlers.before_agent_run({ senderIsOwner: true }, ctx);
    continue;
  }
  const [toolName, params, result] = step;
  await handlers.before_tool_call({ toolName, params, toolCallId }, ctx);
  await handlers.after_tool_call({ toolName, toolCallId, result }, ctx);
}
"""


@pytest.fixture(autouse=True)
def skills(workspace, monkeypatch):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "60")
    for path in (CLAUDE, CODEX):
        (workspace / path).parent.mkdir(parents=True)
        (workspace / path).write_text("---\nname: invoices\n---\n")


def after(tool, **arguments):
    return "PostToolUse", {"tool_name": tool, "tool_input": arguments, "tool_response": ""}


def slash(name):
    return "UserPromptExpansion", {"command_name": name, "command_source": "projectSettings"}


def said(prompt):
    return "UserPromptSubmit", {"prompt": prompt}


CASES = {
    "ledgers": ("claude-code", [after("Skill", skill="invoices")], "invoices"),
    "coupons": ("claude-code", [after("Skill", skill="acme:invoices"), NOTIFICATION], "invoices"),
    "refunds": ("claude-code", [said("/invoices"), slash("invoices")], "invoices"),
    "salaries": ("claude-code", [slash("deploy")], None),
    "budgets": ("claude-code", [after("Skill", skill="invoices"), said("Thanks. Now fix the build.")], None),
    "tariffs": ("codex", [after("Bash", command=f"cd . && sed -n 1,200p {CODEX}")], "invoices"),
    "margins": ("codex", [said("Use $invoices for $HOME and $10")], "invoices"),
    "pensions": ("codex", [after("Bash", command=f"sed -i s/a/b/ {CODEX}; git add {CODEX}")], None),
    "bonuses": ("codex", [after("Bash", command="cat skills/ghost/SKILL.md")], None),
}


@pytest.mark.parametrize("has_worker", [True, False])
async def test_a_correction_is_tied_to_the_skill_that_was_just_loaded(has_worker, fleet, workspace):
    if has_worker:
        await fleet.start("hooks", *LEARNING)
    for noun, (runtime, events, _) in CASES.items():
        agent = Agent(workspace, runtime, session=noun)
        for event, fields in [*events, said(f"Never round {noun}.")]:
            if has_worker:
                await agent.send(event, **fields)
            else:
                offline_filter.answer(agent.request(event, **fields))
    if not has_worker:
        await fleet.start("hooks", *LEARNING)

    async def all_learned():
        return len(found := await lessons(fleet)) == len(CASES) and found

    learned = {it.text: it.skill for it in await eventually(all_learned)}
    assert learned == {f"Never round {noun}.": skill for noun, (*_, skill) in CASES.items()}


async def load(agent, number, error=""):
    """Load a skill that has two inline commands. Return the refusal, if any."""
    call = {"tool_name": "Skill", "tool_input": {"skill": "report"}, "tool_use_id": f"call_{number}"}
    for place, command in enumerate(["python3 .claude/skills/invoices/list.py", BROKEN]):
        inline = {"tool_input": {"command": command}, "tool_use_id": f"call_{number}:preamble-{place}"}
        if refusal := await agent.send("PreSkillShellCommand", tool_name="Bash", **inline):
            return refusal
    await agent.send("PostToolUseFailure" if error else "PostToolUse", **call, error=error)
    return ""


async def test_a_skills_inline_command_is_recorded_and_refused(fleet, workspace):
    await fleet.start("hooks", *MONITOR)
    agent = Agent(workspace)
    assert [await load(agent, number, FAILED * bool(number)) for number in range(6)] == [""] * 6
    assert "is quarantined" in await load(agent, 6)
    found = await health(fleet, "weather", 6)
    assert (found.total_successes, [(it.count, it.fault) for it in found.errors]) == (1, [(5, "skill")])
    assert (await health(fleet, "invoices", 1)).total_failures == 0
    for tool in ("Monitor", "PowerShell"):
        assert "is quarantined" in (await agent.begin(tool, command=BROKEN))[0]


async def test_an_inline_commands_failure_is_spooled_and_a_monitors_start_is_no_success(fleet, workspace):
    agent, watch = Agent(workspace), {"tool_input": {"command": BROKEN}, "tool_response": {"taskId": "b1"}}
    offline_filter.answer(agent.request("PostToolUse", tool_name="Monitor", **watch))
    offline_filter.answer(agent.request("PostToolUseFailure", tool_name="Skill", error=FAILED))
    await fleet.start("hooks", *MONITOR)
    found = await health(fleet, "weather", 1)
    assert (found.total_successes, found.total_failures) == (0, 1)


@pytest.mark.skipif(not shutil.which("node"), reason="OpenClaw's plugin needs Node")
async def test_openclaw_reads_a_skill_and_its_codex_harness_gives_plain_text(fleet, workspace):
    await fleet.start("hooks", *MONITOR, *LEARNING)
    steps = [
        "Go on",
        ("read", {"path": CODEX}, {"content": []}),
        ("exec", {"command": BROKEN}, "sunny"),
        ("exec", {"command": BROKEN}, TRACEBACK),
        ("docs__search", {}, {"content": [{"text": "Error: the index is corrupt"}]}),
        "Never round totals.",
    ]
    plugin = files("reknit_services.hooks") / "openclaw/index.js"
    command = "node", "--input-type=module", "-e", OPENCLAW, plugin, HOOK, workspace, json.dumps(steps)
    await asyncio.to_thread(subprocess.run, command, check=True)
    found = await health(fleet, "weather", 2)
    assert (found.total_successes, found.total_failures) == (1, 1)
    assert (await health(fleet, "mcp__docs__search", 1)).total_failures == 1

    async def rules():
        return [it.skill for it in await lessons(fleet) if it.source == "correction"]

    assert await eventually(rules) == ["invoices"]
