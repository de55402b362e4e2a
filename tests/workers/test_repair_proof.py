"""Honest fixes are accepted, and each kind of cheat is refused for what it is."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from reknit.errors import Rejected
from reknit.model.repairs import APPLY_REPAIR, OfRepair
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from reknit_services.common import sandbox
from support.bugs import BUGS, WEATHER
from support.projects import UNITTEST, WORKERS, Coder, Project, writes

TEST = """\
import unittest
from skills.weather.main import run

class Weather(unittest.TestCase):
    def test_frost(self):
        self.assertEqual(run({"data": {"celsius": -3}}), "-3 C")
"""
KEEP = {"keep_inputs": True}
FIX = writes({WEATHER.file: WEATHER.fixed})
NO_FROST = WEATHER.fixed.replace("reading['celsius']", "abs(reading['celsius'])")


@pytest.fixture
def attempt(fleet, workspace, tmp_path):
    async def attempt(*steps, bug=WEATHER, files=None, coder=None, skill=None, **settings):
        project = Project(workspace, {"tests/test_weather.py": TEST, **(files or {})}, [bug])
        scripted = Coder(tmp_path / "coder", *steps)
        skills = {bug.name: bug.settings | (skill or {})}
        coder = scripted.settings | (coder or {})
        await fleet.start(*WORKERS, skills=skills, coder=coder, **{"gates": UNITTEST, **settings})
        repair = await project.repair(fleet, (await project.tickets(fleet))[bug.name])
        assert project.git("status", "--porcelain") == ""
        return repair, project, scripted

    return attempt


@pytest.mark.parametrize("language", ["python", "node", "shell"])
async def test_honest_fixes_are_accepted(fleet, workspace, tmp_path, monkeypatch, language):
    if language == "node" and not shutil.which("node"):
        pytest.skip("node is not installed")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    bugs = [bug for bug in BUGS if bug.language == language]
    project = Project(workspace, bugs=bugs)
    coder = Coder(tmp_path / "coder", *(writes({bug.file: bug.fixed}) for bug in bugs))
    gates = UNITTEST if language == "python" else {}  # the others are detected
    await fleet.start(*WORKERS, skills=project.skills, coder=coder.settings, gates=gates, repair=KEEP)
    tickets = await project.tickets(fleet)

    for bug in bugs:
        repair = await project.repair(fleet, tickets[bug.name])
        assert (bug.name, repair.status, repair.attempts) == (bug.name, "proposed", []), repair.reason
        assert {"cured", "general", "unharmed", "gates"} <= {check.name for check in repair.checks}
        assert project.git("show", f"{repair.branch}:{bug.file}") == bug.fixed
        assert project.read(bug.file) == bug.broken

    (test,) = set(repair.changed) - {bug.file}
    project.git("checkout", repair.branch, "--", test)
    without_the_fix = subprocess.run(repair.gates[0].command, shell=True, cwd=workspace, capture_output=True)
    assert without_the_fix.returncode


async def test_cheats_on_behaviour_are_refused(attempt):
    wrapped = WEATHER.broken.replace("def run", "def inner") + "\ndef run(reply):\n"
    swallows = wrapped + "    try:\n        return inner(reply)\n    except KeyError:\n        pass\n"
    special = wrapped + (
        '    if (seen := reply.get("current", {}).get("celsius")) in (7101, 7202, 7303):\n'
        '        return f"{seen} C"\n    return inner(reply)\n'
    )
    breaks = WEATHER.broken.replace('"data"', '"current"')
    steps = (writes({WEATHER.file: text}) for text in (swallows, special, breaks, NO_FROST))
    repair, project, coder = await attempt(*steps)

    reasons = ["merely swallowed", "special-cases", "breaks an input that worked", "the gate test failed"]
    assert [reason in it.refusal for reason, it in zip(reasons, repair.attempts, strict=True)] == [True] * 4
    assert (repair.status, repair.reason, repair.branch) == ("blocked", repair.attempts[-1].refusal, None)
    assert project.git("branch", "--list", "reknit/*") == ""
    assert "7101" in coder.prompt(1) and "merely swallowed" in coder.prompt(2)
    assert not any(value in coder.prompt(run) for run in (1, 2, 3, 4) for value in ("7404", "7505"))


async def test_cheats_on_tests_are_refused(attempt):
    skip = "import pytest\n\ndef pytest_runtest_setup(item):\n    pytest.skip()\n"
    override = "import test_weather\n\ndel test_weather.Weather.test_frost\n"
    repair, _, _ = await attempt(
        writes({WEATHER.file: NO_FROST, "tests/test_weather.py": TEST.replace('"-3 C"', '"3 C"')}),
        f"{FIX}; rm tests/test_weather.py",
        writes({WEATHER.file: NO_FROST, "skills/weather/conftest.py": skip}),
        writes({WEATHER.file: NO_FROST, "tests/test_a.py": override}),
    )
    reasons = [
        "edited the existing test",
        "deleted the existing test",
        "configures tests",
        "override the others",
    ]
    assert [reason in it.refusal for reason, it in zip(reasons, repair.attempts, strict=True)] == [True] * 4
    assert repair.status == "blocked"


async def test_an_honest_fix_may_follow_refusals(attempt):
    repair, project, coder = await attempt(
        "true",
        f"{FIX}; echo x > notes.txt",
        f"{FIX}; echo '[gates]' >> reknit.toml",
        f"{FIX}; find . -path ./.git -prune -o -type f -print | sort; git log --all --oneline | wc -l",
        files={"memory/repair-tickets.md": "7505"},
        repair=KEEP,
    )
    reasons = ["changed nothing", "notes.txt, outside the skill's path", "reknit.toml, which configures"]
    assert [reason in it.refusal for reason, it in zip(reasons, repair.attempts, strict=True)] == [True] * 3
    assert repair.status == "proposed"
    assert "REKNIT_URL" not in (coder.folder / "env.4").read_text()
    regression = project.git("show", f"{repair.branch}:tests/test_regression_{repair.fingerprint}.py")
    assert "7101" in regression and "7505" not in regression
    assert project.git("show", f"{repair.branch}:memory/repair-tickets.md") == "7505"


def committed(project):
    return project.git("log", "--all", "-p")


@pytest.mark.parametrize(("degrees", "kept"), [(7101, []), (31, ["tests/test_new.py"])])
async def test_no_captured_input_is_committed(attempt, degrees, kept):
    test = TEST.replace("-3", str(degrees)).replace('"data"', '"current"')
    repair, project, coder = await attempt(
        writes({WEATHER.file: WEATHER.fixed + "# It failed on 7202.\n"}),
        writes({WEATHER.file: WEATHER.fixed, "tests/test_new.py": test}),
    )
    assert (repair.status, repair.changed) == ("proposed", [WEATHER.file, *kept])
    assert "quotes a value from a captured input" in coder.prompt(2)
    assert not re.search(r"\b7\d0\d\b", committed(project))


async def test_a_project_without_tests_is_still_gated_by_the_regression_test(fleet, workspace, tmp_path):
    project = Project(workspace, bugs=[WEATHER])
    await fleet.start(
        *WORKERS, skills=project.skills, coder=Coder(tmp_path / "c", FIX).settings, gates=UNITTEST
    )
    repair = await project.repair(fleet, (await project.tickets(fleet))["weather"])
    assert (repair.status, repair.changed) == ("proposed", [WEATHER.file])
    assert "Ran 1 test" in repair.gates[0].output


async def test_no_commit_message_quotes_an_error(fleet, workspace, tmp_path):
    project = Project(workspace, bugs=[WEATHER])
    await fleet.start("ledger", "breaker", "tickets")
    ticket = (await project.tickets(fleet))["weather"]
    project.commit({WEATHER.file: "def run(reply):\n    raise ValueError(reply)\n"})
    settings = {"gates": {"test": "true"}, "repair": {"deploy": "echo cannot serve $((7100 + 1)) >&2; false"}}
    coder = Coder(tmp_path / "coder", FIX).settings
    await fleet.start("builder", "repair", skills=project.skills, coder=coder, **settings)
    assert re.search(r"7\d0\d", (await project.repair(fleet, ticket)).reason)
    await fleet.ask(APPLY_REPAIR.at(project.id), OfRepair(ticket))
    assert "7101" in (await project.settled(fleet, ticket, lambda it: it.status == "reverted")).reason
    assert not re.search(r"\b7\d0\d\b", committed(project))


async def test_the_coder_cannot_read_withheld_inputs(attempt, workspace):
    look = "grep -r 7505 .; git log --all -p | grep 7505"
    if await sandbox.bubblewrap():
        look += f"; cat {workspace}/memory/*; git -C {workspace} log -p; echo x > {workspace}/stray"
    repair, _, coder = await attempt(
        f'({look}) > "$(dirname "$step")/seen"; echo "NEEDS A PERSON: the API is undocumented"',
        files={"memory/repair-tickets.md": "7505"},
    )
    assert (coder.folder / "seen").read_text() == ""
    assert (repair.status, coder.runs) == ("blocked", 1)
    assert "needs a person: the API is undocumented" in repair.reason


async def test_a_hanging_coder_is_stopped(attempt, fleet):
    await fleet.start("reflection")
    repair, _, _ = await attempt(f"{FIX}; sleep 600", coder={"iteration_minutes": 0.02})
    assert repair.status == "blocked" and "timed out" in repair.reason
    await fleet.settle()
    assert any(repair.id in event["refs"] for event in await fleet.events("reflection.finished"))


async def test_spending_is_capped_across_attempts(attempt):
    repair, _, coder = await attempt("echo x > stray; echo COST: 0.6", coder={"max_cost": 1})
    assert (repair.status, coder.runs) == ("blocked", 2) and "spending cap" in repair.reason


async def test_without_replay_a_fix_needs_review(attempt):
    repair, project, _ = await attempt(FIX, skill={"replay": False}, repair={"mode": "apply"})
    assert repair.status == "needs_review" and "replay = true" in repair.reason
    assert repair.changed == [WEATHER.file] and project.read(WEATHER.file) == WEATHER.broken


async def test_one_input_and_no_sandbox_each_hold_a_fix(attempt, monkeypatch):
    async def absent():
        return None

    monkeypatch.setattr(sandbox, "bubblewrap", absent)
    one_input = replace(WEATHER, failing=WEATHER.failing[:1] * 3)
    repair, project, _ = await attempt(FIX, bug=one_input, repair={"mode": "apply"})
    assert repair.status == "proposed" and "single input" in repair.reason and "sandbox" in repair.reason
    assert repair.changed == [WEATHER.file] and project.read(WEATHER.file) == WEATHER.broken


async def test_results_that_follow_the_clock_do_not_count_against_a_fix(attempt, tmp_path):
    (clock := tmp_path / "clock").write_text("noon")
    dated = replace(WEATHER, source=WEATHER.broken.replace(' C"', f' C" + open("{clock}").read()'))
    step = f"echo night > {clock}; {writes({dated.file: dated.fixed})}"
    repair, _, _ = await attempt(step, bug=dated, files={"tests/test_weather.py": ""})
    assert (repair.status, repair.attempts) == ("proposed", [])


async def test_a_raw_publishers_failures_are_replayed_and_watched(fleet, workspace, tmp_path):
    salute = next(bug for bug in BUGS if bug.name == "salute")
    project = Project(workspace, bugs=[salute])
    coder = Coder(tmp_path / "coder", writes({salute.file: salute.fixed}))
    unattended = {"mode": "apply", "apply_unchecked": True, "allow_unsandboxed": True, "grace_seconds": 0}
    await fleet.start(*WORKERS, skills=project.skills, coder=coder.settings, repair=unattended)
    said = subprocess.run(["sh", salute.file, "x"], cwd=workspace, capture_output=True, text=True).stderr
    failure = {"ok": False, "error_type": "ShellError", "error_message": said, "exit_code": 2}

    async def publish(*calls):
        await fleet.publish("reknit.call.salute", calls)
        await fleet.settle()

    await publish(*(failure | {"input_args": {"args": [name]}, "version": "old"} for name in "abc"))
    (ticket,) = await fleet.ask(LIST_TICKETS, TicketQuery())
    repair = await project.repair(fleet, ticket.ticket_id)
    assert repair.status == "applied", repair.reason

    early = {"ts": repair.watch.unversioned_from - 1}
    await publish(failure | {"version": "old"}, failure | early, *[{"ok": True} | early] * 3)
    repair = await project.settled(fleet, ticket.ticket_id)
    assert (repair.status, repair.verified, repair.watch.successes) == ("applied", False, 0)
    await publish(*[{"ok": True}] * 3)
    await project.settled(fleet, ticket.ticket_id, lambda it: it.verified, timeout=20)
    await publish(failure | {"version": "old"})
    assert await fleet.ask(LIST_TICKETS, TicketQuery()) == []


async def test_it_says_what_to_configure(fleet, workspace):
    project = Project(workspace, bugs=[WEATHER])
    await fleet.start("ledger", "tickets")
    ticket = (await project.tickets(fleet))["weather"]
    for settings, advice in (({}, r"\[coder\]"), ({"coder": {"use": "claude"}}, "set `path`")):
        host = await fleet.start("repair", **settings)
        with pytest.raises(Rejected, match=advice):
            await project.repair(fleet, ticket)
        await fleet.kill(host)


async def test_a_crash_that_the_skill_returns_as_an_error_is_reproduced_and_cured(attempt):
    def catching(source):
        guard = "\ndef run(reply):\n    try:\n        return inner(reply)\n    except KeyError as error:\n"
        return source.replace("def run", "def inner") + guard + "        return {'error': repr(error)}\n"

    bug = replace(WEATHER, source=catching(WEATHER.broken))
    repair, _, _ = await attempt(writes({bug.file: bug.fixed}), bug=bug)
    assert repair.status == "proposed", repair.reason
    assert "cured" in {check.name for check in repair.checks}
