"""Each parser of what agents and operators send gives a value, or a refusal that says why."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reknit import limits
from reknit.artifacts import file_writes
from reknit.client import spool
from reknit.diagnosis import Redactor, explain, parse_error
from reknit.errors import Rejected, SettingsError
from reknit.model.calls import SKILL_CALLS, Call, decode_calls
from reknit.model.ledger import SkillRecord
from reknit.model.nodes import HEARTBEATS, Heartbeat
from reknit.model.outcomes import FEEDBACK, NODE_REPORTS, Feedback, Report
from reknit.model.scrub import scrub
from reknit.settings import Settings, load
from reknit.util import codec, names, times
from reknit_services.common.artifacts import parser, validation
from reknit_services.hooks.rules import payloads, script_runs, tool_results
from reknit_services.ledger.rules import call_counts
from reknit_services.tools.importer import call_files
from support.fuzzing import DEEP, FRONT_MATTER, NOW, VALUES, dumped, fuzz, glued, like


def decode(data):
    aside = []
    return SKILL_CALLS.decode(data, "s", lambda reason, _: aside.append(reason)), aside


CALLS = like(Call, ok=False, skill="s") | like(Call, ok=True, skill="s")


@fuzz
@given(dumped(st.lists(CALLS, max_size=3)))
@example(b'[{"ok": false, "first_ts": -1e300}]')
def test_a_call_is_set_aside_or_can_be_counted_stored_and_shown(data):
    calls, aside = decode(data)
    assert len(calls) + len(aside) == len(json.loads(data))
    for call in calls:
        call.ts = min(call.ts or NOW, NOW)
    account, rules = SkillRecord("s"), Settings()
    call_counts.count(account, calls, call_counts.prepare(account, calls, rules, Redactor(), NOW), rules)
    stored = msgspec.json.decode(codec.encode(account), type=SkillRecord)
    assert stored.successes + stored.failures == sum(call.count for call in calls)
    assert all(times.iso(tally.first_seen) for tally in stored.errors.values())


@pytest.mark.parametrize(
    ("element", "kept"),
    [(r'"cut \ud83d"', "cut ?"), ("NaN", "NaN"), ("-Infinity", "-Infinity"), ("1e999", "1e999")],
)
def test_what_common_json_writers_get_wrong_costs_no_call(element, kept):
    calls, aside = decode(f'\ufeff[{{"ok": true}}, {{"ok": false, "input_args": {element}}}]'.encode())
    assert ([call.input_args for call in calls], aside) == ([None, kept], [])


def test_an_array_of_junk_makes_a_bounded_number_of_dead_letters():
    calls, aside = decode(b"[%s" % (b"1," * 5000) + b'{"ok": true}]')
    assert (len(calls), len(aside), aside[-1]) == (1, 101, "4,900 more elements are not calls")


OTHER_EVENTS = [
    (NODE_REPORTS, like(Report, orderId="o", status="failed")),
    (FEEDBACK, like(Feedback, text="no")),
    (HEARTBEATS, like(Heartbeat, roles=["r"])),
    (SKILL_CALLS, CALLS),
]


@pytest.mark.parametrize(("topic", "bodies"), OTHER_EVENTS, ids=["report", "feedback", "heartbeat", "call"])
@fuzz
@given(st.data())
def test_an_event_is_refused_or_survives_being_passed_on(topic, bodies, data):
    body = data.draw(dumped(bodies) | dumped(VALUES) | st.binary(max_size=20))
    try:
        event = topic.decode(body, "s", lambda *_: None)
    except Rejected:
        return
    assert topic.decode(codec.encode(event), "s", lambda *_: None) == event


@pytest.mark.parametrize("topic", [topic for topic, _ in OTHER_EVENTS])
@pytest.mark.parametrize(
    ("body", "reason"),
    [(b'{"x": "%s"}' % (b"a" * limits.MESSAGE_BYTES), "the limit is 524,288"), (DEEP.encode(), "64 deep")],
    ids=["size", "depth"],
)
def test_a_message_past_a_limit_is_refused_with_the_limit(topic, body, reason):
    with pytest.raises(Rejected, match=reason):
        topic.decode(body, "s", lambda *_: None)


@fuzz
@given(glued("=|=3A|=FF|=c3|=00|.|*|>|\ud83d"))
@example("\ud83d")
def test_a_name_is_refused_or_survives_a_subject(text):
    with suppress(Rejected):
        assert names.unescape(names.escape(text)) == text
    with suppress(Rejected):
        assert names.check(names.unescape(text))


TRACES = glued(
    'Traceback (most recent call last):\n|  File "a.py", line 1, in f\n|    raise E(f"{x}")\n|KeyError: |'
    "During handling of the above exception\n|  +-+---------------- 1 ----\n|    at f (a.js:1:2)\n|"
    "Caused by: |panic: |\ngoroutine 1 [running]:\n|main.f()\n\t/a.go:1\n|E   |FAILED |::|^|'|\"|HTTP |503|"
    "thread 'main' panicked at a.rs:1:1:\n|Retry-After: |retry in |s|exit code |errno |\U000f0000|\ud83d"
)


@fuzz
@given(TRACES)
def test_any_trace_is_explained(text):
    found = explain("s", *parse_error(text))
    assert len(found.fingerprint) == 16
    assert found.diagnosis.retry_after is None or 0 <= found.diagnosis.retry_after < float("inf")


SCHEMAS = dumped(st.dictionaries(st.sampled_from(["$schema", "$ref", "type", "pattern", "items"]), VALUES))


@fuzz
@given(st.sampled_from(["agent", "skill", "workflow", "hook", "template"]), FRONT_MATTER)
@example("agent", "name: !!bool x")
@example("agent", "name: !!timestamp x")
@example("agent", "name: !!int")
@example("agent", f"name: {DEEP}")
@example("agent", "name:\n" + "- " * 100_000)
def test_any_front_matter_gets_a_verdict(kind, front):
    checked = validation.check(parser.read(kind, f"---\n{front}\n---\nUse when asked."), "a")
    assert checked.ok == (not checked.errors)


@fuzz
@given(SCHEMAS)
@example(b'{"items":' * 400 + b"{}" + b"}" * 400)
@example(b'{"$schema": "http://["}')
@example(b'{"pattern": "a{99999999999999999999}"}')
def test_any_schema_gets_a_verdict(text):
    checked = validation.check(parser.read("schema", text.decode()), "a")
    assert checked.ok == (not checked.errors)


@fuzz
@given(dumped(like(payloads.Payload, hook_event_name="PostToolUse", tool_name="Bash")) | st.binary())
def test_a_hook_payload_is_ignored_or_understood(body):
    if payload := payloads.read(b"codex\x00\x000\0" + body):
        assert 0 <= payload.duration_ms <= 1e9
        assert codec.encode(payload)
        tool_results.of(payload)


@fuzz
@given(glued("cd |bash |-c |python |env |sudo |a.py|A=|$A|${|$(|)|'|\"|\\|&&|;|>|<<|EOF|~|~x/|tee |cp |-m "))
def test_any_shell_line_is_read(line):
    assert isinstance(script_runs.find(line, "/w", {}), list)
    assert isinstance(file_writes.of_tool("Bash", {"command": line}, "/w", "/w"), list)


ERRORS = st.lists(like(call_files._Error, error_type="E"), max_size=2)
LEDGERS = st.builds(
    lambda entry, errors: {"s": {"errors": errors} | entry},
    like(call_files._SkillTotals, total_calls=9),
    ERRORS,
)
LINES = st.lists(dumped(CALLS) | dumped(VALUES), max_size=3).map(b"\n".join)


@fuzz
@given(dumped(LEDGERS) | LINES)
@example(DEEP.encode())
@example(b'{"skill": "s", "ok": true, "input_args": %s}' % (b"[" * 990 + b"]" * 990))
def test_what_an_import_sends_the_ledger_accepts(data):
    for call in call_files.read(data.decode()).calls:
        line = spool.line("s", scrub(call, Redactor(), keep_input=True))
        assert SKILL_CALLS.decode(line.partition(b" ")[2], call.skill, None)


def test_a_broken_document_is_named_once_where_it_breaks():
    [problem] = call_files.read('{"s": {\n"total_calls": 1\n"errors": []\n}}').problems
    assert problem.startswith("line 3: not JSON")


def test_whole_numbers_with_a_point_are_imported():
    ledger = '{"s": {"total_calls": 5.0, "errors": [{"error_type": "E", "count": 2.0}]}}'
    assert [call.count for call in call_files.read(ledger).calls] == [2, 3]
    assert call_files.read('{"skill": "s", "ok": false, "exit_code": 7.0}').calls[0].exit_code == 7


@fuzz
@given(
    glued(
        "[monitor]\n|[skills.a]\n|[skills.'']\n|[[diagnosis.rules]]\n|[redaction]\n|fail_rate = |path = |"
        "patterns = |message = |['(']|['a{99999999999999999999}']|nan|1|'x'|[|{|2026-01-01"
    )
)
@example(f"a = {DEEP}")
@example(f"a = {'9' * 5000}")
@example("[redaction]\npatterns = ['a{99999999999999999999}']")
def test_settings_load_or_name_their_file(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    (folder / "reknit.toml").write_text(text)
    try:
        load(folder)
    except SettingsError as error:
        assert "reknit.toml" in str(error)
    finally:
        (folder / "reknit.toml").unlink()


@pytest.mark.parametrize(
    ("written", "duration"),
    [("NaN", None), ('"12.5"', 12.5), ('""', None), ('"nan"', None), ("Infinity", None)],
)
def test_a_call_as_a_table_exports_it_is_counted(written, duration):
    row = f'{{"ok": false, "duration_ms": {written}, "exit_code": 1.0, "ts": NaN, "node": NaN, "seq": "3"}}'
    [call] = decode_calls(row.encode(), "parse", pytest.fail)
    assert (call.duration_ms, call.exit_code, call.ts, call.node, call.seq) == (duration, 1, None, None, 3)
