"""The real programs and library, against a scripted model on loopback.

Opt in with `tests/run -m coders`. A program that is not on PATH is skipped.
"""

import json
import os
import shutil

import pytest

from reknit.model.jobs import COMMISSION, JOBS, Commission
from reknit.util import paths
from support.evolutions import put
from support.models import ScriptedModel
from support.projects import Project
from support.waiting import eventually

pytestmark = pytest.mark.coders

FILE = ".claude/skills/greet/main.py"
PRICES = {"input_price": 1, "output_price": 10}


@pytest.fixture
def edit(fleet, workspace, tmp_path, monkeypatch):
    """The coder gets a scratch home and none of the user's keys, and all else it tries goes to the model."""

    async def edit(model, coder, env=None, base=None, /, **sections):
        if coder["use"] != "model" and not shutil.which(coder["use"]):
            pytest.skip(f"{coder['use']} is not installed")
        for name in [name for name in os.environ if name != "PATH" and not name.startswith("REKNIT_")]:
            monkeypatch.delenv(name)
        (tmp_path / "user").mkdir()
        proxies = {"HTTPS_PROXY": model.url, "HTTP_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
        for name, value in {"HOME": str(tmp_path / "user"), **proxies, **(env or {})}.items():
            monkeypatch.setenv(name, value)
        await fleet.start("builder", coder=coder, **sections)
        wish = Commission(id="edit", task="Edit", brief=f"Change hello in {FILE}", files={FILE: "hello\n"})
        wish.base = base
        await fleet.ask(COMMISSION.at(paths.workspace_id(workspace)), wish)

        async def ended():
            job = await fleet.record(JOBS, "edit")
            return job if job.ended else None

        job = await eventually(ended, 150)
        made = {} if base else {FILE: "goodbye\n"}
        assert (job.reason, job.files) == (None, made), (job.said, str(model.requests)[-1500:])
        return job

    return edit


async def test_claude(edit):
    path = FILE.replace(".claude", "dot-claude")
    change = {"file_path": path, "old_string": "hello", "new_string": "goodbye"}
    with ScriptedModel(("Read", {"file_path": path}), ("Edit", change), "Done.") as model:
        env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
        job = await edit(model, {"use": "claude"}, env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})
    assert job.said == "Done." and job.cost > 0


async def test_claude_keeps_to_the_projects_deny_rules(edit, workspace):
    secrets = dict.fromkeys(("secrets/a.txt", "ids.csv", "mine.txt", ".claude/keys.txt"), "a-secret")
    denied = ["Read(./secrets/**)", f"Read(/{workspace}/ids.csv)", "Read(/.claude/keys.txt)"]
    settings = {".claude/settings.json": json.dumps({"permissions": {"deny": denied}})}
    Project(workspace, {**secrets, **settings, "open.txt": "not denied", ".claude/CLAUDE.md": "Be brief."})
    put(workspace, ".claude/settings.local.json", '{"permissions": {"deny": ["Read(mine.txt)"]}}')
    paths = [name.replace(".claude", "dot-claude") for name in (*secrets, "open.txt")]
    turns = [("Read", {"file_path": path}) for path in paths]
    with ScriptedModel(*turns, ("Grep", {"pattern": "a-s", "output_mode": "content"}), "Done.") as model:
        env = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
        await edit(model, {"use": "claude"}, env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}, "HEAD")
    sent = str(model.requests)
    assert "a-secret" not in sent and "not denied" in sent and "Be brief." in sent


async def test_codex(edit):
    with ScriptedModel(("exec_command", {"cmd": f"echo goodbye > {FILE}"}), "Done.") as model:
        provider = f'model_providers.scripted={{name="scripted",base_url="{model.url}/v1"}}'
        args = ["-c", provider, "-c", "model_provider=scripted", "-m", "scripted"]
        job = await edit(model, {"use": "codex", "args": args, **PRICES})
    assert (job.said, job.cost) == ("Done.", pytest.approx(0.004))


async def test_aider(edit):
    with ScriptedModel(f"{FILE}\n```\ngoodbye\n```\n") as model:
        env = {"OPENAI_API_BASE": f"{model.url}/v1", "OPENAI_API_KEY": "scripted"}
        args = ["--model", "openai/gpt-4o", "--edit-format", "whole"]
        job = await edit(
            model, {"use": "aider", "args": args}, env | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        )
    assert job.cost > 0


async def test_mini(edit):
    commands = (f"echo goodbye > {FILE}", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    with ScriptedModel(*(("bash", {"command": command}) for command in commands)) as model:
        env = {"OPENAI_API_BASE": f"{model.url}/v1", "OPENAI_API_KEY": "scripted"}
        coder = {"use": "mini", "args": ["-m", "openai/gpt-4o"]}
        job = await edit(model, coder, env | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"})
    assert job.cost > 0


@pytest.mark.parametrize(("provider", "path"), [("anthropic", ""), ("openai", "/v1"), ("ollama", "/v1")])
async def test_the_built_in_coder(edit, provider, path):
    turns = [
        ("read_file", {"path": "../index"}),
        ("edit_file", {"path": FILE, "old": "hello", "new": "goodbye"}),
    ]
    with ScriptedModel(*turns, "Done.") as model:
        named = {"name": f"{provider}:scripted", "base_url": model.url + path}
        job = await edit(model, {"use": "model", **PRICES}, model=named)
    assert "outside the project" in str(model.requests[1]) and job.cost == pytest.approx(0.006)
