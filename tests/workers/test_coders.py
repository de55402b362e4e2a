"""What a coder may read, and what it may spend. Programs are stood in for; tests/coders has the real ones."""

import json
import os

import pytest

from reknit.model.jobs import COMMISSION, JOBS, Commission
from reknit.util import paths
from reknit_services.common import sandbox
from support import models
from support.evolutions import put
from support.models import ScriptedModel
from support.projects import Coder, Project
from support.waiting import eventually

PRICES = {"input_price": 1000, "output_price": 0}


@pytest.fixture
def commission(fleet, workspace):
    async def commission(coder=None, id="job", base=None, **sections):
        if coder:
            await fleet.start("builder", coder=coder, **sections)
        wish = Commission(id=id, task="Edit", brief="Edit .claude/skills/a.py", base=base)
        await fleet.ask(COMMISSION.at(paths.workspace_id(workspace)), wish)

        async def ended():
            job = await fleet.record(JOBS, id)
            return job if job.ended else None

        return await eventually(ended, 90)

    return commission


@pytest.fixture
def program(tmp_path, monkeypatch):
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
