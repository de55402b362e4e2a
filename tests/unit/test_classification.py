import asyncio
import json
import socket
import subprocess
import sys
import traceback
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from reknit.diagnosis import Kind, advise, classify, diagnose, parse_error
from reknit.settings.diagnosis import DiagnosisSettings


def raised(function):
    try:
        function()
    except Exception as error:
        return type(error).__name__, str(error), "".join(traceback.format_exception(error))
    raise AssertionError("nothing was raised")


def refuse():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        socket.create_connection(closed.getsockname())


def rules(*rows):
    return DiagnosisSettings.model_validate({"rules": rows}).rules


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("HTTPError: 429 Client Error: Too Many Requests for url: http://x/v1", "rate_limit"),
        ("HTTPError: 403 Client Error: API rate limit exceeded for user 7", "rate_limit"),
        ("ClientError: An error occurred (ThrottlingException) when calling Invoke", "rate_limit"),
        ("Error: Request failed with status code 502", "unavailable"),
        ('Error: {"error": {"code": 503, "message": "try later"}}', "unavailable"),
        ("rpc error: code = DeadlineExceeded desc = too slow", "timeout"),
        ("ERROR: could not do it (SQLSTATE 40001)", "contention"),
        ("OperationalError: (1205, 'Lock wait timeout exceeded')", "contention"),
        ("Error: read ECONNRESET", "network"),
        ("TypeError: fetch failed", "network"),
        ("curl: (56) Recv failure", "network"),
        ("Error: Os { code: 28, kind: StorageFull }", "resource"),
        ("SMTPDataError: (451, b'4.3.0 Mailbox busy')", "unavailable"),
        ("exit status 137", "killed"),
    ],
)
def test_passing_faults(error, kind):
    found = diagnose(*parse_error(error))
    assert (found.error_class, found.kind) == ("transient", kind)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("KeyError: 'timeout'", "logic"),
        ("AssertionError: expected a connection reset", "logic"),
        ("JSONDecodeError: Expecting value: line 429 column 1", "bad_input"),
        ("HTTPError: 404 Client Error: Not Found for url: http://x/tickets/503", "not_found"),
        ("ValueError: unknown state 'connection refused'", "bad_input"),
        ("RuntimeError: rate_limit must be positive", "bad_input"),
        ("RuntimeError: 503 rows lack a date in /data/timeout/busy.csv", "unknown"),
        ("OperationalError: no such column: timed_out", "logic"),
        ("ConnectError: [SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed", "configuration"),
        ("OperationalError: connection failed: FATAL: password authentication failed", "auth"),
        ("HTTPError: HTTP Error 501: Not Implemented", "logic"),
        ("SMTPDataError: (554, b'5.7.1 Rejected')", "bad_input"),
        ("BookingError: seat 4A is unavailable", "unknown"),
        ("run.sh: line 1: timeout: command not found", "missing_dependency"),
        ("connection reset, retrying\nerror: the report has no title", "unknown"),
    ],
)
def test_data_is_no_evidence(error, kind):
    found = diagnose(*parse_error(error))
    assert (found.error_class, found.kind) == ("deterministic", kind)


def test_the_root_cause_decides():
    def wrapping(cause):
        try:
            cause()
        except Exception as error:
            raise RuntimeError("failed, try again later") from error

    assert diagnose(*raised(lambda: wrapping(refuse))).kind == "network"
    assert diagnose(*raised(lambda: wrapping(lambda: {}["a"]))).kind == "logic"


def test_a_bug_in_a_handler_is_a_bug():
    def handle():
        try:
            refuse()
        except OSError as error:
            print(error.response)

    assert classify(*raised(handle)) == "deterministic"


def test_a_source_line_is_no_evidence():
    assert classify(*raised(lambda: int(None, "HTTP 503: connection timed out"))) == "deterministic"


def test_a_timeout_outranks_the_cancellation_behind_it():
    assert (
        diagnose(*raised(lambda: asyncio.run(asyncio.wait_for(asyncio.Event().wait(), 0.001)))).kind
        == "timeout"
    )


@pytest.mark.parametrize(
    ("other", "expected"), [(TimeoutError(), "transient"), (KeyError("a"), "deterministic")]
)
def test_a_group_passes_only_if_every_member_does(other, expected):
    def fail():
        raise ExceptionGroup("two tasks", [ConnectionResetError(), other])

    assert classify(*raised(fail)) == expected


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        ("raise ConnectionResetError", "network"),
        ("print('timed out once', file=__import__('sys').stderr); import absent", "missing_dependency"),
        ("import os; os.write(2, b'invalid row'); os.kill(os.getpid(), 9)", "killed"),
    ],
)
def test_a_subprocess(program, kind):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert diagnose("CalledProcessError", done.stderr[-200:], done.stderr, done.returncode).kind == kind


@pytest.mark.parametrize(
    ("stated", "seconds"),
    [
        ("Retry-After: 30", 30),
        ("Please try again in 1m3.5s.", 63.5),
        ("try again in 820ms", 0.82),
        ("retry after 2 minutes", 120),
        (json.dumps({"retryDelay": "7s"}), 7),
        ("'retry-after-ms': '1500'", 1.5),
        ("Retry-After: Fri, 31 Dec 2027 23:59:59 GMT", None),
        ("retry after 2027-12-31", None),
        ("", None),
    ],
)
def test_the_stated_wait(stated, seconds):
    assert diagnose("RateLimitError", f"Slow down. {stated}").retry_after == seconds


def test_the_users_rules_come_first_and_see_causes():
    def fail():
        raise RuntimeError("sync failed") from KeyError("shard 7 is moving")

    own = rules(
        {"kind": "auth", "error_type": "KeyError", "exit_code": 3},
        {"kind": "unavailable", "error_type": "KeyError", "message": "is moving"},
        {"kind": "timeout", "error_class": "deterministic", "exit_code": 124},
    )
    found = diagnose(*raised(fail), rules=own)
    assert (found.error_class, found.evidence) == ("transient", "rule 2 of [diagnosis]")
    assert diagnose("CalledProcessError", "", "", 124, rules=own).error_class == "deterministic"


@pytest.mark.parametrize(
    "row", [{"kind": "auth"}, {"kind": "auth", "message": "("}, {"kind": "x", "exit_code": 1}]
)
def test_a_bad_rule_is_refused(row):
    with pytest.raises(ValidationError):
        rules(row)


def test_every_kind_has_its_own_advice():
    assert len({advise(kind) for kind in get_args(Kind)}) == len(get_args(Kind))


@given(st.text(), st.text(), st.text(), st.none() | st.integers())
def test_any_text_gets_a_diagnosis(error_type, message, trace, exit_code):
    assert diagnose(error_type, message, trace, exit_code).evidence
