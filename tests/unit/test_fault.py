"""Whose fault an error is, in one process with no bus."""

import asyncio
import json
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from pathlib import Path

import msgspec
import pytest
from pydantic import BaseModel, validate_call

from reknit import MonitorConfig, SkillMonitor, SkillQuarantined, monitor_skill
from reknit.client import subprocesses
from reknit.client.error_results import failure_in
from reknit.diagnosis import diagnose
from reknit.model.calls import Call
from reknit.testing import OfflineMonitor


@pytest.fixture
def monitor(workspace):
    return OfflineMonitor(workspace=workspace)


def fault_of(call):
    return call.blame(diagnose(*call.error, call.exit_code)).fault


def raiser(error):
    def tool(**_):
        raise error

    return tool


def attempt(monitor, tool, **arguments):
    with suppress(Exception):
        monitor.execute("tool", tool, (), arguments)


@pytest.mark.parametrize(
    ("error", "arguments", "fault"),
    [
        (ValueError("day '3 March' must be DD.MM.YYYY"), {"day": "3 March"}, "caller"),
        (LookupError("user x1 not found"), {"user": "x1"}, "caller"),
        (KeyError("x1"), {"user": "x1"}, "caller"),
        (RuntimeError("a pull request already exists"), {"branch": "main"}, "caller"),
        (RuntimeError("non-pending order cannot be cancelled"), {"order_id": "W1"}, "caller"),
        (RuntimeError("seat 14C is held by another guest"), {"seat": "14C"}, "caller"),
        (RuntimeError("„XX“ ist kein Ländercode"), {"land": "XX"}, "caller"),
        (TypeError("limit must be a whole number"), {"limit": "5"}, "caller"),
        (PermissionError("wrong password"), {"user": "ops", "password": "nope"}, "caller"),
        (OSError(30, "Read-only file system", "/etc/out"), {}, "caller"),
        (OSError("<urlopen error [Errno 1] Operation not permitted>"), {"city": "Oslo"}, "caller"),
        (RuntimeError("boom"), {"city": "Oslo"}, "skill"),
        (ValueError("boom"), {"city": "Oslo"}, "skill"),
        (RuntimeError("failed to render Oslo"), {"city": "Oslo"}, "skill"),
        (RuntimeError("the query engine is broken"), {"query": "q"}, "skill"),
        (ValueError("invalid response from the backend"), {"city": "Oslo"}, "skill"),
        (ValueError("record not found"), {}, "skill"),
        (KeyError("data"), {"reply": {"data": None}}, "skill"),
        (FileNotFoundError(2, "No such file or directory", "prompts/system.txt"), {"city": "Oslo"}, "skill"),
        (ModuleNotFoundError("No module named 'docx'"), {"format": "docx"}, "skill"),
        (ConnectionResetError(104, "Connection reset by peer"), {"city": "Oslo"}, "dependency"),
        (RuntimeError("HTTP 401: the key of tenant-7 has expired"), {"tenant": "tenant-7"}, "dependency"),
        (RuntimeError("Our systems are a little busy"), {"city": "Oslo"}, "dependency"),
        (RuntimeError("no instances available for search"), {"city": "Oslo"}, "dependency"),
        (RuntimeError("This key has no remaining balance"), {"city": "Oslo"}, "dependency"),
        (RuntimeError("402 Payment Required"), {"city": "Oslo"}, "dependency"),
    ],
)
def test_a_deliberate_error_is_the_callers_only_if_it_is_about_the_input(monitor, error, arguments, fault):
    attempt(monitor, raiser(error), **arguments)
    assert fault_of(monitor.failures()[0]) == fault


def translated(code):
    try:
        return {"NO": "Norway"}[code]
    except KeyError as error:
        raise ValueError(f"unknown country {code!r}") from error


def wrapped(code):
    try:
        return None.strip()
    except Exception as error:
        raise ValueError(f"invalid code {code!r}: {error}") from error


@validate_call
def validated(code: int):
    return code


@pytest.mark.parametrize(
    ("tool", "fault"),
    [
        (translated, "caller"),
        (validated, "caller"),
        (lambda code: Path("/nowhere", code).read_text(), "caller"),
        (lambda: None, "caller"),
        (wrapped, "skill"),
        (lambda code: {"NO": "Norway"}[code], "skill"),
        (lambda code: int(code), "skill"),
        (lambda code: json.loads(code), "skill"),
        (lambda code: f"{code:d}", "skill"),
        (lambda code: len(code, strict=True), "skill"),
    ],
)
def test_a_crash_is_the_skills_unless_the_skill_made_a_rejection_of_it(monitor, tool, fault):
    attempt(monitor, tool, code="Norge")
    assert fault_of(monitor.failures()[0]) == fault


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("print('app.py:3:1: E302 expected 2 blank lines'); exit(1)", "caller"),
        ("print('a.md: link timed out\\nFound 3 problems'); exit(1)", "caller"),
        ("import warnings; warnings.warn('old'); print('2 issues in app.py'); exit(1)", "caller"),
        ("exit('no such user: app.py')", "caller"),
        ("print('Found 3 files'); {}['data']", "skill"),
        ("exit('boom')", "skill"),
        ("exit(1)", "skill"),
    ],
)
def test_a_checkers_findings_are_no_fault_of_the_checker(monitor, code, fault):
    command = [sys.executable, "-c", code, "app.py"]
    monitor.execute_subprocess("tool", command)
    attempt(monitor, lambda path: subprocess.run(command, check=True, capture_output=True), path="app.py")
    assert list(map(fault_of, monitor.failures())) == [fault, fault]


def test_what_a_failed_program_said_is_captured(monitor):
    for code in ("{}['data']", "import warnings; warnings.warn('old'); print('no such branch'); exit(1)"):
        attempt(
            monitor,
            lambda code: subprocess.run([sys.executable, "-c", code], check=True, capture_output=True),
            code=code,
        )
    crash, refusal = (call.error_message.partition("exit status 1.")[2] for call in monitor.failures())
    assert crash.endswith("KeyError: 'data'") and refusal == "\nno such branch"


class Reply(BaseModel):
    success: bool
    message: str = ""


@dataclass(slots=True)
class Outcome:
    error: str | None


class Answer(msgspec.Struct):
    ok: bool


@pytest.mark.parametrize(
    "result",
    [
        {"error": "'data'"},
        {"error": {"code": 500, "message": "no"}, "city": "Oslo"},
        {"success": False},
        {"ok": False, "message": "no"},
        {"status": "error"},
        {"errors": [{"message": "no"}], "data": None},
        {"isError": True, "content": [{"type": "text", "text": "no"}]},
        '{"error": "no"}',
        {"status": "failed", "message": "no"},
        {"errorMessage": "no", "errorType": "KeyError"},
        '{"status" : "ERROR"}',
        "Error: no",
        "❌ Error: no",
        "Unexpected error: no",
        "Failed to fetch Oslo: no",
        "Error fetching Oslo: no",
        "KeyError: 'data'",
        "An error occurred while running the tool.",
        KeyError("data"),
        Reply(success=False),
        Outcome("no"),
        Answer(False),
    ],
)
def test_a_result_that_reports_an_error_is_a_failure(monitor, result):
    tool = monitor_skill(monitor, "tool")(lambda: result)
    assert all(tool() is result for _ in range(5))
    with pytest.raises(SkillQuarantined):
        tool()


@pytest.mark.parametrize(
    "result",
    [
        {"error": None},
        {"error": ""},
        {"error": False},
        {"error": 0.03, "mean": 2},
        {"error": {"code": 0}},
        {"error": "0.5%"},
        {"error": {"mean": 0.1, "max": 2}},
        {"status": "ok", "error": "a warning"},
        {"status": "failed", "amount": 5},
        {"ok": False, "findings": ["line 3 is too long"]},
        {"errors": []},
        {"valid": False, "errors": ["line 3 is too long"]},
        {"success": True, "error": "a warning"},
        {"id": 7, "status": "failed", "error": "out of memory"},
        {"isError": False, "content": []},
        {"data": {"error": "nested"}},
        '{"error": null}',
        '{not JSON, with an "error"',
        "Error handling in Python: a guide",
        "Errors: none",
        "ERROR: disk\n" + "INFO: a log goes on\n" * 50,
        "",
        [{"error": "one row"}],
        Reply(success=True),
        Outcome(None),
        None,
    ],
)
def test_look_alikes_are_successes(result):
    assert failure_in(result) is None


def test_a_returned_error_is_noticed_long_after_sampling_has_ended(monitor):
    tool = monitor_skill(monitor, "tool")(lambda n: {"error": None if n else "'data'"})
    for n in range(1000, -1, -1):
        tool(n)
    assert [call.input_args for call in monitor.failures()] == [{"n": 0}]


def test_a_check_replaces_the_default_judgement_and_the_caller_still_gets_the_result(monitor):
    seen = []

    def check(result, **arguments):
        seen.append(arguments)
        assert result != "odd", "it is odd"
        return result != -1

    tool = monitor_skill(monitor, "tool", check=check)(lambda value, result=0: value)
    values = [1, {"error": "fine here"}, -1, "odd"]
    assert list(map(tool, values)) == values
    assert seen == [{"value": value} for value in values]
    failures = monitor.failures()
    assert [call.input_args["value"] for call in failures] == [-1, "odd"]
    assert list(map(fault_of, failures)) == ["skill", "skill"] and "it is odd" in failures[1].error_message


async def test_a_check_may_be_async_and_one_that_cannot_apply_is_refused(monitor):
    async def double(n, times=2):
        return n + times

    async def check(result, n, times):
        return result == n * times

    assert [await monitor.execute("tool", double, (n,), check=check) for n in (2, 3)] == [4, 5]
    assert [call.ok for call in monitor.calls()] == [True, False]
    with pytest.raises(TypeError, match="generator"):
        monitor_skill(monitor, check=bool)(lambda: (yield))
    with pytest.raises(TypeError, match="async"):
        monitor_skill(monitor, "plain", check=check)(lambda: 1)


def test_expected_takes_a_predicate(monitor):
    tool = monitor_skill(monitor, "tool", expected=lambda error: error.args[0] == "mine")(lambda key: {}[key])
    for key in ("mine", "other"):
        with pytest.raises(KeyError):
            tool(key)
    assert [call.expected for call in monitor.failures()] == [True, False]


async def test_a_hang_is_a_time_out_and_the_loser_of_a_race_is_not(monitor):
    tool = monitor_skill(monitor, "tool")(asyncio.sleep)
    await tool(0.5)
    loser = asyncio.create_task(tool(60))
    await asyncio.sleep(0.2)
    loser.cancel()
    with suppress(asyncio.CancelledError):
        await loser
    assert monitor.failures() == []
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(monitor.execute("new", asyncio.sleep, (60,)), 1)
    [call] = monitor.failures()
    assert (call.skill, diagnose(*call.error).kind, fault_of(call)) == ("new", "timeout", "dependency")


class Users:
    def __init__(self, monitor, known="abcdefgh"):
        self.known = set(known)
        self.find = monitor_skill(monitor, "tool")(self._find)

    def _find(self, user):
        if user not in self.known:
            raise LookupError(f"user {user!r} not found")

    def failures_until_refused(self, users):
        for count, user in enumerate(users):
            try:
                self.find(user)
            except LookupError:
                pass
            except SkillQuarantined:
                return count
        return None


def test_one_caller_may_guess_for_ever(monitor):
    assert Users(monitor).failures_until_refused(f"x{n}" for n in range(200)) is None


def test_a_caller_that_repeats_a_rejected_call_is_told_so(monitor):
    users, notes = Users(monitor), []
    for user in ("x1", "x2", "x1", "x1", "a", "x1"):
        try:
            users.find(user)
        except LookupError as error:
            assert str(error) == f"user {user!r} not found"
            notes.append("".join(getattr(error, "__notes__", [])))
    assert [note.partition("failed ")[2][:7] for note in notes] == ["", "", "2 times", "3 times", ""]


def test_the_verdict_turns_when_inputs_that_used_to_work_fail(monitor):
    users = Users(monitor, known=[f"user-{n}" for n in range(100)])
    assert users.failures_until_refused(sorted(users.known)) is None
    users.known.clear()
    assert users.failures_until_refused(f"user-{n}" for n in range(50, 100)) == 5


def test_doing_a_thing_twice_does_not_turn_the_verdict(monitor):
    opened = set()

    def open_pull_request(branch):
        if branch in opened:
            raise RuntimeError("a pull request already exists")
        opened.add(branch)

    for branch in [*"abcdefgh"] * 3:
        attempt(monitor, open_pull_request, branch=branch)
    assert len(monitor.failures()) == 16 and not monitor.is_quarantined("tool")


@pytest.mark.parametrize(("successes", "let_through"), [(1, None), (2, 8)])
def test_a_caller_stuck_on_an_input_that_it_used_up_turns_nothing(monitor, successes, let_through):
    users = Users(monitor, known=["ops"])
    assert users.failures_until_refused(["ops"] * successes) is None
    users.known.clear()
    assert users.failures_until_refused(["ops"] * 30) == let_through


def test_the_verdict_turns_when_many_callers_get_nothing_else(monitor):
    users = Users(monitor, known="")
    for n in range(8):
        with monitor.context(caller=f"chat-{n}"):
            assert users.failures_until_refused([f"user-{n}"]) is None
    assert monitor.is_quarantined("tool")


def test_many_callers_that_correct_themselves_turn_nothing(monitor):
    users = Users(monitor)
    for n in range(50):
        with monitor.context(caller=f"chat-{n}"):
            assert users.failures_until_refused([f"x{n}", f"y{n}", "a"]) is None


def test_an_unclear_error_is_the_callers_once_changed_arguments_have_cured_it(monitor):
    tool = monitor_skill(monitor, "tool")(lambda day: datetime.strptime(day, "%d.%m.%Y"))
    for day in ["3 March", "03.03.2027", "4 March", "04.03.2027", *(f"{n} May" for n in range(1, 20))]:
        with suppress(ValueError):
            tool(day)
    assert not monitor.is_quarantined("tool")


async def test_the_caller_follows_tasks(monitor):
    async def conversation(name):
        with monitor.context(caller=name):
            await asyncio.create_task(monitor.execute("tool", asyncio.sleep, (0,)))

    await asyncio.gather(conversation("one"), conversation(2))
    monitor.execute("tool", int)
    assert [call.caller for call in monitor.calls()] == ["one", "2", None]


@pytest.mark.parametrize("source", ["variable", "file", "code"])
@pytest.mark.parametrize(("mode", "recorded"), [("observe", 8), ("off", 0)])
def test_other_modes_never_refuse(workspace, monkeypatch, source, mode, recorded):
    if source == "variable":
        monkeypatch.setenv("REKNIT_MODE", mode)
    (workspace / "reknit.toml").write_text(f"[monitor]\nmode = '{mode if source == 'file' else 'enforce'}'")
    config = {"variable": MonitorConfig(mode="enforce"), "code": MonitorConfig(mode=mode)}.get(source)
    monitor = OfflineMonitor(config, workspace)
    monitor.quarantine("tool")
    for _ in range(7):
        with pytest.raises(KeyError):
            monitor.execute("tool", {}.__getitem__, ("data",))
    assert monitor.execute("tool", int) == 0
    assert len(monitor.calls()) == recorded and not monitor.is_quarantined("tool")


def test_off_writes_nothing_and_a_wrong_mode_is_named(workspace, home, monkeypatch):
    monkeypatch.setenv("REKNIT_MODE", "off")
    monitor = SkillMonitor(workspace=workspace)
    attempt(monitor, raiser(KeyError("data")))
    monitor.flush()
    assert not home.exists()
    monkeypatch.setenv("REKNIT_MODE", "watch")
    with pytest.raises(Exception, match=r"REKNIT_MODE.*'enforce', 'observe' or 'off'"):
        SkillMonitor(workspace=workspace)


def test_a_raw_error_with_no_input_is_judged_by_its_words():
    def fault(message):
        return fault_of(Call(ok=False, error_type="ToolError", error_message=message))

    assert [fault(it) for it in ("not enough seats", "boom", "list index out of range")] == [
        "caller",
        "skill",
        "skill",
    ]


ORDER = {"order_id": "W17", "item_ids": ["8"], "amount": 25}


def returner(message):
    return lambda **_: {"error": message}


@pytest.mark.parametrize("tool", [lambda message: raiser(ValueError(message)), returner])
@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("order has shipped", "caller"),
        ("Cannot cancel a shipped order", "caller"),
        ("Unable to cancel: order is in state SHIPPED", "caller"),
        ("Amount is below the minimum", "caller"),
        ("Item is temporarily unavailable", "caller"),
        ("Credit limit exceeded", "caller"),
        ("Access denied: the order is another customer's", "caller"),
        ("The date must be DD.MM.YYYY\nSee the manual", "caller"),
        ("Could not cancel the order", "skill"),
        ("Cannot cancel order: 'items'", "skill"),
        ("Failed to load order W17: invalid response from the backend", "skill"),
        ("The item is at capacity", "caller"),
        ("the order should never be None", "skill"),
        ("boom for W17", "skill"),
        ("something bad happened", "skill"),
        ("expected string or bytes-like object, got 'NoneType'", "skill"),
        ("'tuple' object does not support item assignment", "skill"),
        ("cannot access local variable 'x' where it is not associated with a value", "skill"),
        ("This event loop is already running", "skill"),
        ('relation "stock" does not exist', "skill"),
        ("1 validation error for Receipt\ntotal\n  Field required [type=missing]", "skill"),
        ("An error occurred while running the tool. Please try again. Error: 'data'", "skill"),
        ("The order service is temporarily unavailable", "dependency"),
        ("Your API key has no remaining credits", "dependency"),
    ],
)
def test_business_rules_are_told_from_crashes_that_lost_their_type(monitor, tool, message, fault):
    attempt(monitor, tool(message), **ORDER)
    assert fault_of(monitor.failures()[0]) == fault


class Colour(Enum):
    RED = "red"


def select(query):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table users(name unique)")
        return database.executescript(query)


@pytest.mark.parametrize(
    ("tool", "arguments", "fault"),
    [
        (select, {"query": "select nme from users"}, "caller"),
        (select, {"query": "selec * from users"}, "caller"),
        (lambda user: select("select nme from users"), {"user": "ops"}, "skill"),
        (lambda name: select(f"insert into users values ('{name}'), ('{name}')"), {"name": "ops"}, "caller"),
        (lambda expression: eval(expression), {"expression": "2 * pi"}, "caller"),
        (lambda expression: {}["pi"], {"expression": "2 * pi"}, "skill"),
        (lambda expression: eval(expression), {"expression": "2 +"}, "caller"),
        (raiser(ZeroDivisionError("division by zero")), {"expression": "2 / 0"}, "caller"),
        (raiser(ZeroDivisionError("division by zero")), {"expression": "2 / 0.5"}, "skill"),
        (lambda pattern: re.compile(pattern), {"pattern": "(a"}, "caller"),
        (lambda colour: Colour(colour), {"colour": "blue"}, "caller"),
        (
            lambda command: subprocess.run(command, shell=True, check=True),
            {"command": "test -f nope"},
            "caller",
        ),
        (lambda title: Path("/nowhere/my_note.md").read_text(), {"title": "My Note"}, "caller"),
        (lambda path: Path(path).read_text(), {"path": "./no/../such.md"}, "caller"),
        (lambda path: Path(path).read_text(), {"path": "/usr"}, "caller"),
        (lambda: raiser(LookupError("user x1 not found"))(), {}, "caller"),
    ],
)
def test_a_mistake_in_the_callers_query_or_path_is_the_callers(monitor, tool, arguments, fault):
    attempt(monitor, tool, **arguments)
    assert fault_of(monitor.failures()[0]) == fault


@pytest.mark.parametrize(
    ("script", "output", "fault"),
    [
        ("run.py", "3 errors, 1 warning", "caller"),
        ("run.py", "not ok 1 - adds numbers", "caller"),
        ("run.py", "Found 3 files\nError: could not render the page", "skill"),
        ("check_slides.py", "slide 3 has low contrast", "caller"),
        ("check_slides.py", "something went wrong", "skill"),
        ("check_slides.py", "", "caller"),
        ("run.py", "", "skill"),
        ("checkout.py", "the till jammed", "skill"),
    ],
)
def test_findings_are_known_by_their_form_or_by_the_checkers_name(script, output, fault):
    call = subprocesses.failure(1, output, "")
    call.input_args = {"command": ["python", script, "deck.pptx"]}
    assert fault_of(call) == fault


@pytest.mark.parametrize(
    ("has_worked", "error", "let_through"),
    [
        (True, ValueError("the voucher was a gift"), 8),
        (True, RuntimeError("coupon expired"), 8),
        (True, RuntimeError("the frobnicator jammed"), 5),
        (False, ValueError("the voucher was a gift"), 5),
    ],
)
def test_a_skill_that_works_has_the_benefit_of_the_doubt_for_a_while(monitor, has_worked, error, let_through):
    if has_worked:
        attempt(monitor, dict, ref="good")
    for n in range(20):
        attempt(monitor, raiser(error), ref=f"x{n}")
    assert len(monitor.failures()) == let_through


def test_an_input_that_used_to_work_ends_the_doubt(monitor):
    for tool in (dict, raiser(ValueError("the voucher was a gift"))):
        for n in range(20):
            attempt(monitor, tool, ref=f"x{n}")
    assert len(monitor.failures()) == 5


def test_callers_that_all_begin_with_the_same_slip_have_time_to_correct_it(monitor):
    for n in range(12):
        with monitor.context(caller=f"chat-{n}"):
            attempt(monitor, raiser(ValueError("day must be DD.MM.YYYY")), day=f"{n} March")
    assert not monitor.is_quarantined("tool")


def test_a_check_gets_only_the_arguments_that_it_takes(monitor):
    for check in (bool, lambda result: result > 0, lambda result, *, b: result == b):
        assert monitor.execute("tool", lambda a, b: a * b, (1, 2), check=check) == 2
    assert monitor.failures() == []


def test_none_from_a_check_that_answers_is_a_no(monitor):
    tool = monitor_skill(monitor, "tool", check=lambda result, **_: re.match(r"\d", result))(str)
    assert [tool(1), tool("a")] == ["1", "a"]
    assert [call.ok for call in monitor.calls()] == [True, False]


@pytest.mark.parametrize("option", [{"check": True}, {"expected": "ValueError"}])
def test_a_check_or_expectation_that_cannot_be_called_is_refused(monitor, option):
    with pytest.raises(TypeError, match=f"{next(iter(option))}= takes"):
        monitor_skill(monitor, "tool", **option)(str)


@pytest.mark.parametrize(
    ("command", "reader", "received"),
    [
        (
            "head -c 150000 /dev/zero",
            "(head -c 1 >/dev/null; head -c 30000 >/dev/null; sleep 1; wc -c)",
            119_999,
        ),
        ("yes", "head -c 10 | wc -c", 10),
    ],
)
def test_echoed_output_waits_for_a_slow_reader_and_ends_with_a_closed_one(
    workspace, command, reader, received
):
    code = (
        f"import reknit.testing as t; t.OfflineMonitor().execute_subprocess('t', {command!r}, 20, echo=True)"
    )
    line = f"{shlex.join([sys.executable, '-c', code])} | {reader}"
    done = subprocess.run(line, shell=True, cwd=workspace, capture_output=True, text=True)
    assert (int(done.stdout), done.stderr) == (received, "")
