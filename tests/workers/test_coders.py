"""What a coder may read, and what it may spend. Programs are stood in for; tests/coders has the real ones."""

import json
import os
import shlex

import pytest

from reknit.model.jobs import COMMISSION, JOBS, Commission
from reknit.settings.lessons import ModelSettings
from reknit.util import paths
from reknit_services.common import llm, sandbox
from support import models
from support.evolutions import put
from support.models import ScriptedModel
from support.projects import Coder, Project
from support.waiting import eventually

PRICES = {"input_price": 1000, "output_price": 0}


@pytest.fixture
def commission(fleet, workspace):
    async def commission(coder=None, id="job", base=None, wish=None, **sections):
        if coder:
            await fleet.start("builder", coder=coder, **sections)
        wish = Commission(
            id=id, task="Edit", base=base, **{"brief": "Edit .claude/skills/a.py"} | (wish or {})
        )
        await fleet.ask(COMMISSION.at(paths.workspace_id(workspace)), wish)

        async def ended():
            job = await fleet.record(JOBS, id)
            return job if job.ended else None

        return await eventually(ended, 90)

    return commission


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")

    def program(name, script):
        put(tmp_path, f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    return program


async def test_claude_is_given_the_projects_deny_rules_and_no_other_setting(
    commission, program, workspace, tmp_path
):
    denied = ["Read(./secrets/**)", "Read(/.claude/keys.txt)", f"Read(/{workspace}/ids.csv)"]
    settings = json.dumps({"permissions": {"deny": denied, "allow": ["Bash"]}, "apiKeyHelper": "a-command"})
    files = {".claude/settings.json": settings, ".claude/CLAUDE.md": "Be brief.", ".claude/skills/a.py": ""}
    Project(workspace, files)
    put(workspace, ".claude/settings.local.json", '\ufeff{"permissions": {"ask": ["Read(mine.txt)"]}}')
    program(
        "claude", f"cp -r .claude {tmp_path}/seen; pwd > {tmp_path}/copy; echo 1 > dot-claude/skills/a.py"
    )
    job = await commission({"use": "claude"}, base="HEAD")
    assert (job.status, job.changed) == ("complete", [".claude/skills/a.py"])

    seen, copy = json.loads((tmp_path / "seen/settings.json").read_text()), (tmp_path / "copy").read_text()
    moved = [f"Read(/{copy.strip()}/{path})" for path in ("dot-claude/keys.txt", "ids.csv")]
    assert {*denied, *moved, "Read(mine.txt)"} <= set(seen["permissions"].pop("deny"))
    assert seen == {"permissions": {}} and (tmp_path / "seen/CLAUDE.md").read_text() == "Be brief."

    put(workspace, ".claude/settings.local.json", '{"permissions": {"deny": ["Read(mine.txt)",]}}')
    assert "settings.local.json, so mend it" in (await commission(id="again", base="HEAD")).reason


async def test_a_coder_that_needs_no_repository_still_cannot_read_the_workspaces_inputs(
    commission, workspace, tmp_path
):
    if not await sandbox.bubblewrap():
        pytest.skip("bubblewrap does not work here")
    Project(workspace, {"memory/tickets.md": "private", "readme": "public"})
    put(workspace, ".env.local", "private")
    look = f"cd {workspace}; cat readme memory/* .env.local; git log -p; touch stray; true"
    job = await commission(Coder(tmp_path / "coder", look).settings)
    assert job.said == "public" and not (workspace / "stray").exists()


@pytest.mark.parametrize(
    ("prices", "usage", "requests", "reason"),
    [
        ({}, 1000, 1, "no price is known for anthropic:unlisted"),
        ({"input_price": 1}, 1000, 1, "no price is known"),
        (PRICES, 0, 1, "does not say how many tokens"),
        (PRICES, 1000, 1, "reached the spending cap"),
        ({"input_price": 0, "output_price": 0}, 0, 3, None),
    ],
)
async def test_a_cap_that_cannot_be_measured_stops_the_job(
    commission, monkeypatch, prices, usage, requests, reason
):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(models, "USAGE", {"input_tokens": usage, "output_tokens": usage})
    with ScriptedModel(*[("list_files", {})] * 2, "Done.") as model:
        named = {"name": "anthropic:unlisted", "base_url": model.url}
        job = await commission({"use": "model", "max_cost": 1, **prices}, model=named)
    assert len(model.requests) == requests
    assert reason in job.reason if reason else job.status == "complete"
    if reason and not job.cost:
        assert job.hopeless and "`input_price` and `output_price`" in job.reason


@pytest.mark.parametrize("name", ["codex", "aider"])
async def test_a_program_that_reports_only_tokens_needs_prices(commission, program, name):
    program(name, "echo 'Tokens: 2.5k sent, 100 received.'")
    job = await commission({"use": name})
    assert job.hopeless and "`input_price` and `output_price`" in job.reason


async def test_aiders_tokens_are_priced(commission, program):
    program("aider", "echo 'Tokens: 2.5k sent, 100 received.'")
    assert (await commission({"use": "aider", **PRICES})).cost == 2.5


async def test_a_run_that_timed_out_counts_towards_the_days_cap(commission):
    coder = {"command": ["sleep", "600"], "iteration_minutes": 0.005, "max_cost": 2, "max_cost_per_day": 2}
    assert "timed out" in (await commission(coder)).reason
    assert "daily spending cap" in (await commission(id="next")).reason


def printing(*objects):
    return "\n".join(f"printf '%s\\n' {shlex.quote(json.dumps(it))}" for it in objects)


async def test_a_write_that_claude_was_refused_is_the_reason(commission, program):
    denial = {"tool_name": "Write", "tool_input": {"file_path": ".husky/pre-commit"}}
    result = printing({"type": "result", "result": "Done.", "permission_denials": [denial]})
    program("claude", result)
    assert "was not allowed to write .husky/pre-commit" in (await commission({"use": "claude"})).reason
    program("claude", f"echo 1 > other\n{result}")
    job = await commission(id="again")
    assert job.status == "complete" and ".husky/pre-commit" in job.said


async def test_codex_edits_agents_under_another_name_and_pays_less_for_cached_tokens(commission, program):
    usage = {"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 0}
    edit = "grep -q dot-agents/a.py && echo 2 > dot-agents/a.py\n"
    program("codex", edit + printing({"type": "turn.completed", "usage": usage}))
    wish = {"brief": "Edit .agents/a.py", "files": {".agents/a.py": "1\n"}}
    job = await commission({"use": "codex", "cached_input_price": 100, **PRICES}, wish=wish)
    assert (job.files, job.cost) == ({".agents/a.py": "2\n"}, pytest.approx(0.19))


async def test_a_failed_turn_of_codex_counts_towards_the_days_cap_if_it_did_any_work(commission, program):
    failed = {"type": "turn.failed", "error": {"message": "stream closed"}}
    program("codex", printing(failed))
    coder = {"use": "codex", "max_cost": 2, "max_cost_per_day": 2, **PRICES}
    assert "stream closed" in (await commission(coder)).reason
    program("codex", printing({"type": "item.completed", "item": {"type": "command_execution"}}, failed))
    assert "stream closed" in (await commission(id="second")).reason
    assert "daily spending cap" in (await commission(id="third")).reason


async def test_minis_words_are_read_from_its_trajectory(commission, program):
    messages = [{"role": "assistant", "content": "NEEDS A PERSON: no docs"}, {"role": "exit", "content": ""}]
    trajectory = {"info": {"exit_status": "Submitted", "submission": ""}, "messages": messages}
    program("mini", f'for last; do :; done\n{printing(trajectory)} > "$last"')
    assert "needs a person: no docs" in (await commission({"use": "mini"})).reason


async def test_aider_gets_no_browser_and_is_not_started_without_a_key(
    commission, program, monkeypatch, tmp_path
):
    program("aider", "echo $BROWSER")
    assert (await commission({"use": "aider"})).said == "true"
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [it for it in os.environ if "_API_" in it or it.startswith(("AIDER", "VERTEXAI"))]:
        monkeypatch.delenv(name)
    job = await commission(id="again")
    assert job.hopeless and "no model and no key" in job.reason


FREE = {"use": "model", "input_price": 0, "output_price": 0}
SHOWN = {"files": {"a.py": "def run():\n    return 1\n"}, "focus": ["a.py"]}
EDIT = "edit_file", {"path": "a.py", "old": "1", "new": "2"}


@pytest.mark.parametrize(
    ("turns", "requests"),
    [
        (["Try this:\n```python\ndef run():\n    return 2\n\nprint(run())\n```"], 1),
        (["It should return 2.", EDIT, "Done."], 3),
        (
            [
                ("edit_file", {"path": "a.py", "old": "1", "new": "(2"}),
                ("edit_file", EDIT[1] | {"old": "(2"}),
                "Done.",
            ],
            3,
        ),
        ([EDIT], 3),
    ],
    ids=["answers with code", "only talks", "breaks the syntax", "repeats itself"],
)
async def test_a_small_models_habits_still_end_in_an_edit(commission, monkeypatch, turns, requests):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ScriptedModel(*turns) as model:
        job = await commission(FREE, wish=SHOWN, model={"name": "openai:small", "base_url": model.url})
    assert (job.files, len(model.requests)) == ({"a.py": "def run():\n    return 2\n"}, requests), job.reason
    assert ("is now invalid" in str(model.requests)) == ("(2" in str(turns))


@pytest.mark.parametrize(
    ("named", "sent"),
    [
        ({"name": "openai:gpt-5.6", "api": "responses"}, {"store": False, "max_output_tokens": 20_192}),
        ({"name": "openai:small", "temperature": 0.2}, {"max_completion_tokens": 8192, "temperature": 0.2}),
        ({"name": "anthropic:unlisted", "thinking_tokens": 8}, {"max_tokens": 8200}),
    ],
)
async def test_what_each_provider_is_sent(commission, monkeypatch, named, sent):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ScriptedModel(EDIT, "Done.") as model:
        job = await commission(FREE, wish=SHOWN, model=named | {"base_url": model.url})
    assert job.changed == ["a.py"], job.reason
    assert {key: model.requests[1].get(key) for key in sent} == sent
    assert ("cache_control" in str(model.requests[1].get("messages"))) == ("anthropic" in named["name"])


async def test_openai_itself_is_asked_through_responses(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert type(await llm.model(ModelSettings(name="openai:gpt-6"))).__name__ == "OpenAIResponsesModel"


async def test_a_prompt_that_ollama_would_cut_stops_the_job(commission, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ScriptedModel("Done.") as model:
        model.loaded = [{"name": "small:latest", "context_length": 4096}]
        job = await commission(FREE, model={"name": "ollama:small", "base_url": f"{model.url}/v1"})
        assert job.status == "complete"
        job = await commission(id="long", wish={"brief": "word " * 5000})
    assert job.hopeless and "4,096 tokens" in job.reason and "OLLAMA_CONTEXT_LENGTH" in job.reason
