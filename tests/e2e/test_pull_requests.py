"""From a ticket to a pull request, a merge by somebody else, verification, and a revert."""

import json
import os
import re
import subprocess
import sys

import pytest

from reknit.model.tickets import SHOW_TICKET, OfTicket
from support.bugs import WEATHER
from support.projects import UNITTEST, WORKERS, Coder, Project, writes

STAND_IN = """#!{python}
import json, pathlib, sys
log = pathlib.Path({log!r})
if pathlib.Path({log!r} + ".down").exists():
    sys.exit("HTTP 401: Bad credentials")
if sys.argv[2] == "view":
    closed = pathlib.Path({log!r} + ".closed-" + sys.argv[3].rpartition("/")[2])
    print(json.dumps({{"state": closed.read_text() if closed.exists() else "OPEN"}}))
    sys.exit()
with log.open("a") as file:
    print(json.dumps([sys.argv[1:], sys.stdin.read()]), file=file)
print(f"https://forge.example/pull/{{len(log.read_text().splitlines())}}")
"""


@pytest.fixture
def team(fleet, workspace, tmp_path, monkeypatch):
    """A project with a bare remote, a colleague's clone, and stand-ins for `gh` and `glab`."""
    (programs := tmp_path / "bin").mkdir()
    for name in ("gh", "glab"):
        (programs / name).write_text(STAND_IN.format(python=sys.executable, log=str(tmp_path / "forge")))
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("REKNIT_PROJECT", "shop")

    async def team(**settings):
        project = Project(workspace, bugs=[WEATHER])
        project.git("init", "--quiet", "--bare", "--initial-branch=main", str(tmp_path / "remote"))
        project.git("remote", "add", "origin", str(tmp_path / "remote"))
        project.git("push", "--quiet", "origin", "main")
        project.git("clone", "--quiet", str(tmp_path / "remote"), str(tmp_path / "colleague"))
        project.colleague = lambda *words: project.git("-C", str(tmp_path / "colleague"), *words).strip()
        project.requests = lambda: list(map(json.loads, (tmp_path / "forge").read_text().splitlines()))
        coder = Coder(tmp_path / "coder", writes({WEATHER.file: WEATHER.fixed})).settings
        repair = {"mode": "pull-request", "poll_seconds": 1} | settings
        await fleet.start(
            *WORKERS, skills=project.skills, coder=coder, gates=UNITTEST, repair=repair, project="shop"
        )
        return project, (await project.tickets(fleet))["weather"]

    return team


def squash(project, branch):
    project.colleague("fetch", "--quiet")
    project.colleague("merge", "--squash", f"origin/{branch}")
    project.colleague("commit", "--quiet", "-m", "A message with no trailer")
    project.colleague("push", "--quiet")
    return project.colleague("rev-parse", "--short", "HEAD")


async def test_from_ticket_to_pull_request_to_verification_to_revert(
    team, fleet, processes, tmp_path, monkeypatch
):
    project, ticket = await team()
    project.commit({"private-notes.txt": "not pushed"})
    head = project.git("rev-parse", "HEAD")
    repair = await project.repair(fleet, ticket)
    assert (repair.status, repair.pull_request) == ("proposed", "https://forge.example/pull/1"), repair.reason
    ((words, text),) = project.requests()
    assert words[:6] == ["pr", "create", "--head", repair.branch, "--base", "main"]
    assert "Evidence: error_gone" in text and not re.search(r"\b7\d0\d\b", text)
    refused = await processes.run("repair", "apply", ticket)
    assert refused.code == 1 and "pull/1" in refused.err

    merged = squash(project, repair.branch)
    assert project.colleague("diff", "--name-only", "HEAD~") == WEATHER.file
    await project.settled(fleet, ticket, lambda it: it.status == "applied")

    async def call_from_a_container(source, version):
        (file := tmp_path / "container" / WEATHER.file).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{source}# built into an image\n")
        with monkeypatch.context() as there:
            there.setenv("REKNIT_VERSION", version)
            there.setattr(project, "folder", tmp_path / "container")
            await project.call((WEATHER, WEATHER.working * 2))
        await fleet.settle()

    await call_from_a_container(WEATHER.broken, repair.base)
    assert (await project.settled(fleet, ticket)).watch.successes == 0
    await call_from_a_container(WEATHER.fixed, merged)
    await project.settled(fleet, ticket, lambda it: it.verified, timeout=30)
    assert (await fleet.ask(SHOW_TICKET, OfTicket(ticket))).status == "resolved"

    undone = await processes.run("repair", "undo", ticket)
    assert undone.code == 0 and "https://forge.example/pull/2" in undone.out
    assert (await fleet.ask(SHOW_TICKET, OfTicket(ticket))).status == "open"
    squash(project, project.requests()[1][0][3])
    await project.settled(fleet, ticket, lambda it: it.status == "reverted")
    assert project.colleague("diff", repair.base) == ""
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (head, "")


async def test_a_failed_request_is_retried_and_commits_are_signed(team, fleet, processes, tmp_path):
    project, ticket = await team(pull_request="glab")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    signing = {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": str(tmp_path / "key")}
    for setting in (signing | {"user.name": "bot", "user.email": "bot@localhost"}).items():
        project.git("config", *setting)
    (tmp_path / "forge.down").touch()
    repair = await project.repair(fleet, ticket)
    assert (repair.status, repair.pull_request) == ("proposed", None) and "Bad credentials" in repair.reason
    commit = project.git("cat-file", "commit", repair.commit)
    assert "BEGIN SSH SIGNATURE" in commit and "committer bot <bot@localhost>" in commit

    (tmp_path / "forge.down").unlink()
    assert (await processes.json("repair", "apply", ticket))["pull_request"] == "https://forge.example/pull/1"
    assert project.requests()[0][0][:4] == ["mr", "create", "--source-branch", repair.branch]


@pytest.mark.parametrize(("program", "state"), [("gh", "CLOSED"), ("glab", "closed")])
async def test_a_request_that_is_closed_unmerged_is_noticed(team, fleet, processes, tmp_path, program, state):
    project, ticket = await team(pull_request=program)
    repair = await project.repair(fleet, ticket)
    (tmp_path / "forge.closed-1").write_text(state)
    declined = await project.settled(fleet, ticket, lambda it: not it.pull_request)
    assert declined.status == "proposed" and "pull/1 was closed without merging" in declined.reason

    await processes.run("repair", "apply", ticket)
    await project.settled(fleet, ticket, lambda it: it.pull_request == "https://forge.example/pull/2")
    squash(project, repair.branch)
    await project.settled(fleet, ticket, lambda it: it.status == "applied")
    (tmp_path / "forge.closed-3").write_text(state)
    await processes.run("repair", "undo", ticket)
    kept = await project.settled(fleet, ticket, lambda it: it.status == "applied")
    assert "pull/3 was closed without merging, so the fix is still in" in kept.reason


@pytest.mark.parametrize("how", ["merge", "cherry-pick"])
async def test_a_fix_that_a_person_merged_is_watched_but_not_taken_out_unasked(team, fleet, how):
    project, ticket = await team(mode="propose")
    repair = await project.repair(fleet, ticket)
    project.commit({WEATHER.file: "import os\n\n\n" + WEATHER.broken})
    project.git(how, "--no-edit", repair.branch)
    await project.settled(fleet, ticket, lambda it: it.status == "applied" and it.watch.probe_at is None)
    await project.call((WEATHER, WEATHER.failing))
    repair = await project.settled(fleet, ticket, lambda it: it.verified, timeout=30)

    head = project.git("rev-parse", "HEAD")
    await fleet.publish(
        "reknit.call.weather",
        {
            "ok": False,
            "error_type": "ZeroDivisionError",
            "error_message": "division by zero",
            "count": 20,
            "version": repair.version,
            "project": "shop",
        },
    )
    repair = await project.settled(fleet, ticket, lambda it: not it.watch, timeout=30)
    assert "a person merged it" in repair.reason and project.git("rev-parse", "HEAD") == head
