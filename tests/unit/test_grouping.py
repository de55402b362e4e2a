import gzip
import json
import re
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.diagnosis import Redactor, explain, fingerprint, parse_error
from reknit_services.cli.commands.explain import render


def python(error, *, folder="/app", line=7, caller="main", function="fetch", source="use(reply)", version=11):
    return (
        "Traceback (most recent call last):\n"
        f'  File "{folder}/agent.py", line {line + 3}, in {caller}\n    {function}()\n'
        f'  File "{folder}/skill.py", line {line}, in {function}\n    {source}\n'
        f'  File "/usr/lib/python3.{version}/inner.py", line {line}, in step{version}\n    go()\n{error}\n'
    )


def node(error, *, folder="/app", line=7, caller="main", function="fetch"):
    return (
        f"{error}\n    at {function} ({folder}/skill.js:{line}:3)\n    at {caller} ({folder}/agent.js:1:1)\n"
        "    at node:internal/main/run_main_module:28:49\n"
    )


def of(text):
    return fingerprint("skill", *parse_error(text))


names = st.from_regex(r"[a-z]{3,8}", fullmatch=True)
values = st.one_of(
    st.uuids().map(str),
    st.integers(0).map(str),
    st.datetimes().map(lambda instant: instant.isoformat()),
    st.ip_addresses(v=4).map(lambda address: f"{address}:8080"),
    names.map("/srv/{}/notes.txt".format),
    names.map("https://example.com/?q={}".format),
    names.map(repr),
)
pieces = st.sampled_from(
    [*re.split(r"(\W)", python("KeyError: 'a'") + node("Error: a")), "\ud800", "\U000f0001"]
)
noise = st.lists(pieces | st.text(max_size=3), max_size=60).map("".join)


@given(st.sampled_from([python, node]), names, st.integers(1, 9999), names, values)
def test_folders_lines_callers_and_values_do_not_matter(trace, folder, line, caller, value):
    moved = trace(
        f"StoreError: cannot save {value} now", folder=f"/home/{folder}/x", line=line, caller=caller
    )
    assert of(moved) == of(trace("StoreError: cannot save 1 now"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (python("ValueError: no", version=11), python("ValueError: no", version=13)),
        (
            python("NameError: name 'a' is not defined"),
            python("NameError: name 'a' is not defined. Did you mean: 'b'?"),
        ),
        (python("KeyError: 'EUR'", source="RATES[code]"), python("KeyError: 'JPY'", source="RATES[code]")),
        (
            "/a/run.sh: line 3: jq: command not found",
            "copied 4 files\n./run.sh: line 9: jq: command not found",
        ),
        ("ToolError: flight HAT030 is full on 2024-05-13", "ToolError: flight HAT271 is full on 2024-06-01"),
    ],
)
def test_one_bug(one, other):
    assert of(one) == of(other)


def wrapped(cause):
    joint = "\nThe above exception was the direct cause of the following exception:\n\n"
    return python(cause) + joint + python("RuntimeError: sync failed")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("KeyError: 'data'", "KeyError: 'items'"),
        (python("KeyError: 'data'"), python("KeyError: 'data'", function="store")),
        (node("Error: boom"), node("Error: boom", function="store")),
        (node("Error: status code 401"), node("Error: status code 404")),
        ("ModuleNotFoundError: No module named 'a'", "ModuleNotFoundError: No module named 'b'"),
        ("sh: 1: jq: not found", "sh: 1: yq: not found"),
        (wrapped("TimeoutError: late"), wrapped("KeyError: 'a'")),
    ],
)
def test_two_bugs(one, other):
    assert of(one) != of(other)


@pytest.mark.parametrize(
    "message",
    ['f"no seat for {name} today"', '"no seat for %s today" % name', '"no seat for " + name + " today"'],
)
def test_what_a_template_was_filled_with_does_not_matter(message):
    source = f"raise ValueError({message})"
    trace = f'  File "/app/skill.py", line 1, in book\n    {source}\nValueError: no seat for '
    assert of(trace + "ann today") == of(trace + "bob today")


def test_algorithm_1_never_changes():
    """Stored fingerprints depend on it. If this fails, put the change in a new algorithm."""
    digest = sha256()
    for path in sorted(Path(__file__).parents[1].glob("benchmarks/diagnosis/*.jsonl.gz")):
        for row in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
            error = row["error_type"], row["error_message"], row["traceback"]
            digest.update(fingerprint(row["skill"], *error, algorithm=1).encode())
    assert digest.hexdigest()[:16] == "3c24f55639e1d55b"


def test_skills_share_no_fingerprint():
    assert fingerprint("a", "Error", "boom") != fingerprint("b", "Error", "boom")


def test_an_unknown_algorithm_is_refused():
    with pytest.raises(ValueError, match="no grouping algorithm 99"):
        fingerprint("skill", "Error", "boom", algorithm=99)


@given(noise)
def test_any_text_can_be_explained(text):
    error = parse_error(Redactor().text(text))
    assert re.fullmatch("[0-9a-f]{16}", explain("skill", *error).fingerprint)
    assert explain("skill", text, text, text).fingerprint == fingerprint("skill", text, text, text)


def test_an_explanation_shows_what_was_masked_and_hashed(capsys):
    error = python("HTTPError: 503 Server Error for url: http://x/\x1b[2J7 Retry-After: 9")
    render(explain("skill", *parse_error(error)))
    shown = " ".join(capsys.readouterr().out.split())
    assert shown.startswith(of(error))
    assert "transient unavailable because of HTTP status 503 retry after 9 s" in shown
    assert "message 503 Server Error for url: * Retry-After: * function skill.py fetch" in shown
    assert "Masked http://x/7 9" in shown
