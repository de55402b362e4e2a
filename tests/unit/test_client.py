"""The client with no bus: what it does to its caller, and what it leaves in the spool."""

import asyncio
import inspect
import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit import BusUnavailable, MonitorConfig, SkillMonitor, SkillQuarantined, monitor_skill
from reknit.client import skill_files, spool
from reknit.model.calls import Call
from reknit.util import codec
from reknit.util.backoff import Backoff
from reknit.util.bounded_json import snapshot
from support.waiting import eventually


@pytest.fixture
def monitor(workspace):
    return SkillMonitor(workspace=workspace)


@pytest.fixture
def calls(monitor, home):
    def read():
        monitor.flush()
        text = "".join(path.read_text() for path in sorted(home.glob("spool/*")))
        return [json.loads(line.partition(" ")[2]) for line in text.split("\n") if line]

    return read


def outcomes(calls):
    found = calls()
    return [sum(call.get("count", 1) for call in found if call["ok"] is wanted) for wanted in (True, False)]


def broken(reply=None, *rest, **more):
    raise KeyError("data")


def test_a_decorated_function_keeps_its_signature_value_and_exception(monitor, calls):
    error, value = ValueError("no"), object()

    @monitor_skill(monitor)
    def parse(text: str, *, strict: bool = False) -> object:
        """Doc."""
        if strict:
            raise error
        return value

    assert str(inspect.signature(parse)) == "(text: str, *, strict: bool = False) -> object"
    assert (parse.__name__, parse.__doc__, parse("x")) == ("parse", "Doc.", value)
    with pytest.raises(ValueError) as raised:
        parse("y", strict=True)
    assert raised.value is error

    sample, failure = calls()
    assert (sample["input_args"], failure["input_args"]) == ({"text": "x"}, {"text": "y", "strict": True})
    assert "def parse" in failure["source"]
    assert failure["traceback"].endswith("in parse\n    raise error\nValueError: no\n")
    assert "wrapping.py" not in failure["traceback"]
    assert failure["version"] == skill_files.version(Path(__file__))
    assert os.environ["PATH"] not in json.dumps(failure["environment"])


async def test_every_kind_of_callable_stays_its_kind_and_is_recorded(monitor, calls):
    watched = monitor_skill(monitor, "any")

    def plainly(function):
        return wraps(function)(lambda *args: function(*args))

    class Tool:
        @watched
        def method(self, n):
            return 1 / n

        @watched
        @classmethod
        def made(cls, n):
            return 1 / n

        async def __call__(self, n):
            return 1 / n

    @watched
    def generator(n):
        yield 1 / (yield n)

    @watched
    async def stream(n):
        yield 1 / (yield n)

    async def coroutine(n):
        return 1 / n

    def sync(n):
        running = generator(5)
        assert next(running) == 5
        return [running.send(n), *running][0]

    async def streamed(n):
        running = stream(5)
        assert await anext(running) == 5
        return [await running.asend(n), *[item async for item in running]][0]

    assert inspect.isgeneratorfunction(generator) and inspect.isasyncgenfunction(stream)
    assert inspect.iscoroutinefunction(watched(coroutine))
    kinds = [Tool().method, Tool.made, sync, streamed, watched(Tool()), watched(coroutine)]
    kinds += [watched(plainly(coroutine)), watched(partial(coroutine))]
    for kind in kinds:
        for n in (1, 1, 0):
            try:
                result = kind(n)
                assert (await result if inspect.isawaitable(result) else result) == 1
            except ZeroDivisionError:
                assert n == 0
    assert outcomes(calls) == [2 * len(kinds), len(kinds)]
    assert next(call for call in calls() if not call["ok"])["input_args"] == {"n": 0}


async def test_cancellation_and_interrupts_are_not_failures(monitor, calls):
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        monitor.execute("a", interrupted)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(monitor.execute("b", asyncio.Event().wait), 0.01)
    running = monitor.execute("c", lambda: (yield 1))
    next(running)
    running.close()
    assert outcomes(calls) == [1, 0]


def test_the_chain_of_causes_is_captured(monitor, calls):
    def wrapper():
        try:
            broken()
        except KeyError as error:
            raise RuntimeError("failed") from error

    with pytest.raises(RuntimeError):
        monitor.execute("parse", wrapper)
    trace = calls()[0]["traceback"]
    assert trace.index("KeyError: 'data'") < trace.index("direct cause") < trace.index("RuntimeError: failed")


def test_hostile_values_never_hurt_the_caller(monitor, calls):
    class Hostile(Exception):
        def __repr__(self):
            raise RuntimeError

        __str__ = __eq__ = __len__ = __iter__ = __repr__
        __hash__ = None

    def refuse(cycle, thing, text, wide, odd):
        raise thing

    cycle = {"deep": []}
    cycle["self"], cycle["deep"] = cycle, [cycle] * 3
    odd = {1: b"bytes", "nan": float("nan"), "big": 10**5000, "lone": "\udc80"}
    with pytest.raises(Hostile):
        monitor.execute("parse", refuse, (cycle, Hostile(), "x" * 100_000_000, [[0] * 1000] * 100_000, odd))
    (call,) = calls()
    assert (call["error_type"], call["replayable"]) == ("Hostile", False)
    assert call["input_args"]["thing"] == "{Hostile}"
    assert len(json.dumps(call)) < 40_000


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@given(JSON, st.integers(0, 300))
def test_a_snapshot_says_truly_whether_it_is_whole(value, budget):
    copy, whole = snapshot(value, budget)
    assert whole == (copy == value)
    assert codec.loads(codec.encode(copy)) == copy


def test_inputs_are_captured_as_they_were_before_the_call(monitor, calls):
    with pytest.raises(IndexError):
        monitor.execute("drain", lambda items: [items.pop() for _ in range(3)], ([1, 2],))
    assert calls()[0]["input_args"] == {"items": [1, 2]}


def test_only_a_few_successes_carry_inputs_and_threads_lose_none(monitor, calls):
    double = monitor_skill(monitor, "double")(lambda n: 2 * n)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(double, range(20_000))) == 19_999 * 20_000
    assert outcomes(calls) == [20_000, 0]
    assert sum("input_args" in call for call in calls()) == 5


def test_a_success_on_an_input_that_failed_is_reported_with_it(monitor, calls):
    offset = [0]
    divide = monitor_skill(monitor, "divide")(lambda n: 1 / (n + offset[0]))
    list(map(divide, range(1, 20)))
    with pytest.raises(ZeroDivisionError):
        divide(0)
    offset[0] = 1
    list(map(divide, [*range(1, 20), 0]))
    assert [call["ok"] for call in calls() if call.get("input_args") == {"n": 0}] == [False, True]


def test_input_capture_can_be_turned_off_for_a_skill(workspace, calls):
    (workspace / "reknit.toml").write_text("[skills.private]\ncapture_inputs = false")
    monitor = SkillMonitor(workspace=workspace)
    monitor.execute("private", str, ("a",))
    with pytest.raises(KeyError):
        monitor.execute("private", broken, ("b",))
    assert ["input_args" in call for call in calls()] == [False, False]


def fail(monitor, times, **options):
    for _ in range(times):
        with pytest.raises(KeyError):
            monitor.execute("parse", broken, **options)


def test_a_process_refuses_its_own_next_call_with_no_bus(monitor):
    fail(monitor, 20, expected=(KeyError,))
    fail(monitor, 5)
    with pytest.raises(
        RuntimeError, match=r"quarantined until 20.*5 failures in a row.*KeyError.*T-[0-9a-f]{16}"
    ):
        monitor.execute("parse", broken)
    assert monitor.execute("other", int) == 0


def test_with_no_bus_a_process_probes_for_itself_one_call_at_a_time(workspace):
    monitor = SkillMonitor(MonitorConfig(fail_threshold=2, cooldown_seconds=0), workspace)

    def probe():
        with pytest.raises(SkillQuarantined):
            monitor.execute("parse", int)

    fail(monitor, 3)
    monitor.execute("parse", probe)
    assert monitor.execute("parse", monitor.execute, ("parse", int)) == 0


def test_queries_with_no_bus_name_the_command_that_starts_it(monitor):
    with pytest.raises(BusUnavailable, match="reknit up"):
        monitor.generate_reliability_report()


def test_a_subprocess_fails_by_its_exit_code(monitor, calls):
    assert monitor.execute_subprocess("shell", "echo $((1 + 1))").stdout == "2\n"
    done = monitor.execute_subprocess("list", [sys.executable, "-c", "{}[input()]"], input="data")
    assert done.returncode == 1
    failure = calls()[1]
    assert (failure["exit_code"], failure["error_message"]) == (1, "KeyError: 'data'")
    assert failure["input_args"]["stdin"] == "data"


async def test_a_time_out_kills_the_whole_process_group(monitor, calls, tmp_path):
    os.mkfifo(held := tmp_path / "held")
    reader = os.open(held, os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(subprocess.TimeoutExpired):
        monitor.execute_subprocess("hang", f"(echo here; sleep 100) > {held} & wait", timeout=1)
    assert os.read(reader, 100) == b"here\n"
    await eventually(lambda: os.read(reader, 100) == b"")  # no writer is left
    assert calls()[0]["error_type"] == "TimeoutExpired"


def test_a_version_is_the_digest_of_the_listing_that_sha256sum_prints(tmp_path):
    for name in ("skill/b.py", "skill/lib/a.py", "skill/.hidden", "skill/__pycache__/b.pyc"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    listing = subprocess.check_output(
        "sha256sum b.py lib/a.py | sha256sum", shell=True, cwd=tmp_path / "skill"
    )
    assert skill_files.version(tmp_path / "skill") == listing.decode()[:16]


def test_a_full_spool_drops_successes_before_failures_and_counts_them(home):
    small = spool.Spool(home, limit=40_000)
    success, failure = (spool.line("parse", Call(ok=ok, node="n" * 100)) for ok in (True, False))
    for _ in range(100):
        small.append([*[success] * 9, failure])
    stored = b"".join(path.read_bytes() for path in small.folder.iterdir())
    assert small.size() <= 40_000
    assert stored.count(failure) == 100
    assert small.dropped() == {"successes": 900 - stored.count(success)}

    for _ in range(50):
        small.append([failure] * 10)
    assert small.size() <= 40_000
    assert small.take_dropped()["failures"] > 0 and not small.dropped()


def test_backing_off_leaves_an_agents_random_numbers_alone():
    before = random.getstate()
    assert 0.75 <= Backoff(first=1).delay() <= 1
    assert random.getstate() == before
