"""Grouping by what real programs print: logs around a trace, other layouts, commands and other quotes."""

import json
import subprocess
import sys
import traceback

import pytest

from reknit.diagnosis import diagnose, explain, fingerprint, parse_error
from reknit.diagnosis.parser import v1

PROGRAM = """
import atexit, json, logging, sys, traceback

def parse(kind, value):
    if kind == "key":
        return {}["data"]
    if kind == "other":
        return dict()["data"]
    if kind == "net":
        raise ConnectionResetError(104, "Connection reset by peer")
    raise ValueError(f"the report for {value!r} has no title, and so it cannot be filed under any heading")

%s
try:
    parse(*sys.argv[1:])
except Exception as error:
    %s
    sys.exit(1)
"""
LAYOUTS = {
    "plain": ("", "traceback.print_exc()"),
    "words after": (
        "",
        "traceback.print_exc(); print(f'Bye {sys.argv[2]}, connection closed', file=sys.stderr)",
    ),
    "log after": ("", "traceback.print_exc(); logging.warning('timed out saving %s', sys.argv[2])"),
    "trace at exit": ("atexit.register(lambda: open('/absent/' + sys.argv[2]))", "traceback.print_exc()"),
    "json": ("", "print(json.dumps({'level': 'error', 'exc': traceback.format_exc()}), file=sys.stderr)"),
    "json lines": (
        "",
        "print(json.dumps({'err': {'stack': traceback.format_exception(error)}}), file=sys.stderr)",
    ),
    "logfmt": ("", "print('level=error exc=' + json.dumps(traceback.format_exc()), file=sys.stderr)"),
    "printed dict": ("", "print({'trace': traceback.format_exc()}, file=sys.stderr)"),
    "margin": ("", "[print('app-1  |', it, file=sys.stderr) for it in traceback.format_exc().splitlines()]"),
    "rich": (
        "from rich.console import Console",
        "Console(stderr=True, width=80).print_exception(show_locals=True)",
    ),
    "rich log": (
        "from rich.logging import RichHandler; from rich.console import Console\n"
        "console = Console(stderr=True, width=120)\n"
        "logging.basicConfig(handlers=[RichHandler(rich_tracebacks=True, console=console)])",
        "logging.exception('failed')",
    ),
    "structlog": (
        "import structlog; structlog.configure([structlog.processors.dict_tracebacks, "
        "structlog.processors.JSONRenderer()], logger_factory=structlog.PrintLoggerFactory(sys.stderr))",
        "structlog.get_logger().exception('failed')",
    ),
}


def of(text, **options):
    return fingerprint("skill", *parse_error(text), **options)


def trace(error, source="use(reply)"):
    return (
        f'Traceback (most recent call last):\n  File "/app/skill.py", line 7, in run\n    {source}\n{error}\n'
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_trace_is_read_however_it_is_printed(layout, tmp_path):
    script = tmp_path / "skill.py"
    script.write_text(PROGRAM % LAYOUTS[layout])

    def failure(*arguments):
        stderr = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True).stderr
        assert of(stderr, algorithm=1) == fingerprint("skill", *v1.parse_error(stderr), algorithm=1)
        found = explain("skill", "CalledProcessError", stderr.splitlines()[-1], stderr, 1)
        assert found.fingerprint == of(stderr)
        return found

    title, key, net = failure("title", "oslo"), failure("key", "oslo"), failure("net", "oslo")
    assert title.fingerprint == failure("title", "a much longer name").fingerprint
    assert ("function", "skill.py parse") in title.hashed and ("type", "KeyError") in key.hashed
    assert [it.diagnosis.kind for it in (title, key, net)] == ["bad_input", "logic", "network"]
    if layout != "structlog":  # it logs no source
        assert key.fingerprint != failure("other", "oslo").fingerprint


def test_loguru_marks_a_frame_and_annotates_values():
    marked = (
        'Traceback (most recent call last):\n\n> File "/app/skill.py", line 7, in run\n    use(reply)\n'
        "    │   └ {'city': 'Oslo'}\n    └ <function use at 0x7f04>\n\nValueError: no\n"
    )
    assert of(marked) == of(trace("ValueError: no"))


def test_a_notebooks_trace():
    shown = (
        "ValueError          Traceback (most recent call last)\nCell In[3], line 1\n----> 1 run()\n\n"
        "File /app/skill.py:7, in run()\n      6 def run():\n----> 7     use(reply)\n\nValueError: no\n"
    )
    assert of(shown) == of(trace("ValueError: no"))


def test_a_trace_that_a_warning_logged_was_outlived():
    retried = json.dumps({"level": "warning", "exc": trace("ConnectionResetError: reset")})
    assert diagnose("CalledProcessError", "", f"{retried}\nerror: no such column: a").kind == "logic"


@pytest.mark.parametrize(
    "message",
    [
        "1 validation error for User\nage\n  Field required [type=missing]",
        "the checks failed:\nthe title is empty",
        "no such table: users\n[SQL: SELECT 1]\n(Background on this error at: x)",
        '{\n"error": "empty"\n}',
    ],
)
def test_a_message_of_several_lines_stays_whole(message):
    assert parse_error(trace(f"StoreError: {message}") + "Saved 3 files\n")[1] == message


def test_a_message_that_the_exception_gave_is_not_guessed_at():
    def raised(message):
        return fingerprint("skill", "StoreError", message, trace(f"StoreError: {message}"))

    assert raised("it failed\nthe title is empty") != raised("it failed\nthe body is empty")


def through_a_helper(command):
    error = subprocess.CalledProcessError(1, command)
    return of(trace(traceback.format_exception_only(error)[0], "subprocess.run(argv, check=True)"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["cat", "a"], ["cp", "a"]),
        (["git", "-C", "/a", "push"], ["git", "-C", "/a", "pull"]),
        (["gh", "pr", "create"], ["gh", "pr", "merge"]),
        (["python3", "-u", "load.py"], ["python3", "-u", "save.py"]),
        (["python", "-m", "pytest"], ["python", "-m", "mypy"]),
        (["uv", "run", "ruff"], ["uv", "run", "mypy"]),
        (["npm", "run", "build"], ["npm", "run", "lint"]),
        (["bash", "-lc", "cd /a && make"], ["bash", "-lc", "cd /a && tox"]),
        ("A=1 sudo timeout 5 rsync a b", "A=1 sudo timeout 5 scp a b"),
    ],
)
def test_two_programs_through_one_helper(one, other):
    assert through_a_helper(one) != through_a_helper(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["cat", "notes"], ["/bin/cat", "-n", "plans", "more"]),
        (["git", "push", "origin", "red"], ["git", "push", "origin", "blue"]),
        (["python3", "/a/load.py", "oslo"], ["/b/python3.12", "/b/load.py", "lima"]),
        (["python", "/tmp/tmpab_x.py"], ["python", "/tmp/tmpzq.py"]),
        ("cd /a && grep 'red car' x 2>&1", "cd /b && grep blue y"),
    ],
)
def test_one_program_with_other_arguments(one, other):
    assert through_a_helper(one) == through_a_helper(other)


def test_what_a_program_printed_is_the_cause_of_its_exit():
    def failed(output, command=("sync", "a")):
        message = f"{subprocess.CalledProcessError(1, list(command))}\n{output}"
        return explain(
            "skill", "CalledProcessError", message, trace(f"subprocess.CalledProcessError: {message}")
        )

    one = failed("Sending apples\nerror: the report has no title")
    assert (
        one.fingerprint == failed("Sending pears\nSending plums\nerror: the report has no title").fingerprint
    )
    assert one.fingerprint != failed("Sending apples\nerror: the body is empty").fingerprint
    assert one.fingerprint != failed("error: the report has no title", ["copy"]).fingerprint
    assert failed("Sending apples\nerror: connection refused").diagnosis.kind == "network"


def test_two_programs_that_are_not_installed():
    def missing(program):
        with pytest.raises(FileNotFoundError) as raised:
            subprocess.run([program])
        return of("".join(traceback.format_exception(raised.value)))

    assert missing("absent-one") != missing("absent-other")


@pytest.mark.parametrize(
    "form",
    [
        *("注文「{}」がない", "注文『{}』がない", "找不到“{}”文件", "找不到'{}'文件", "用户【{}】不存在"),
        *("书《{}》不存在", "Datei „{}“ fehlt", "Plik „{}” zniknął", "Datei »{}« fehlt"),
        *("fichier « {} » absent", "Filen ”{}” saknas"),
    ],
)
def test_a_value_in_any_quotes_is_masked(form):
    one, other = (fingerprint("skill", "LookupError", form.format(it)) for it in ("りんご", "grüner Tee"))
    assert one == other != fingerprint("skill", "LookupError", form.format("りんご") + " nun")


def test_words_that_touch_a_number_still_count():
    one, again, other = (
        of(f"LookupError: {it}") for it in ("订单123不存在", "订单456不存在", "订单123已取消")
    )
    assert one == again != other


@pytest.mark.parametrize("text", [trace("KeyError: 'a'"), "Error: no “a” in l'été", "cp: cannot stat 'a'"])
def test_algorithm_2_agrees_with_1_where_it_has_nothing_to_add(text):
    assert of(text, algorithm=2) == of(text, algorithm=1)


@pytest.mark.parametrize(
    "tail",
    [
        "Error: the job for Oslo timed out",
        "Report for Oslo\n  rows: 3",
        '\n  {"city": "Oslo"}',
        '{"city": "Oslo",\n "status": "connection closed"}',
        "sys:1: ResourceWarning: unclosed file\n  f = open(name)",
        "Exception ignored in: <function Pipe.__del__>\n" + trace("RuntimeError: Event loop is closed"),
    ],
)
def test_what_follows_a_trace_changes_nothing(tail):
    assert of(trace("StoreError: no title") + tail) == of(trace("StoreError: no title"))
    assert diagnose(*parse_error(trace("StoreError: no title") + tail)).kind == "unknown"


@pytest.mark.parametrize(
    ("error", "source"),
    [("KeyError: 'a'", "use(reply)"), ("StoreError: no title", 'raise StoreError("no title")')],
)
def test_a_message_that_is_known_to_be_complete_takes_no_more_lines(error, source):
    assert parse_error(trace(error, source) + "  Status: retry later\n- saved")[1] == error.partition(": ")[2]


def test_what_follows_an_exception_group_changes_nothing():
    try:
        raise ExceptionGroup("two", [KeyError("a"), ValueError("b")])
    except ExceptionGroup as group:
        printed = "".join(traceback.format_exception(group))
    assert of(f"{printed}Timeout\nDone") == of(printed)


def test_a_trace_of_node_in_a_json_log_line():
    stack = "TypeError: a is not a function\n    at run (/app/skill.js:3:1)\n    at main (/app/agent.js:9:1)"
    assert of(json.dumps({"level": 50, "pid": 7, "err": {"stack": stack}})) == of(stack)
