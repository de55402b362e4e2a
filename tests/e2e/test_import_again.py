"""A file that has grown, or overlaps one that was imported, adds only what is new."""

import json

import pytest

from reknit_services.cli.commands import import_
from support.calls import health


def log(numbers, *, timed=True):
    calls = (
        {"skill": "parse", "ok": n % 10 != 9, **({"ts": 1780000000 + n // 2} if timed else {})}
        for n in numbers
    )
    return "".join(f"{json.dumps(call)}\n" for call in calls)


def ledger(calls, failures, **errors):
    listed = [
        {"error_type": "KeyError", "count": count, "first_seen": f"2026-02-{day[1:]}"}
        for day, count in errors.items()
    ]
    return json.dumps({"parse": {"total_calls": calls, "total_failures": failures, "errors": listed}})


CASES = {
    "grown": ([log(range(100)), log(range(101))], 101, 10),
    "grown twice, without times": ([log(range(n), timed=False) for n in (100, 101, 101, 110)], 110, 11),
    "grown past a batch": ([log(range(2100)), log(range(4200))], 4200, 420),
    "rotated": ([log(range(100)), log(range(50, 150))], 150, 15),
    "an older copy": ([log(range(100)), log(range(40))], 100, 10),
    "a line put back": ([log(n for n in range(100) if n != 29), log(range(100))], 100, 10),
    "as an array": ([log(range(10)), f"[{log(range(12)).strip().replace(chr(10), ',')}]"], 12, 1),
    "saved again by a spreadsheet": (
        [
            '{"skill": "parse", "ok": false, "ts": 1780000000, "exit_code": 1, "input_args": [3]}',
            '{"input_args": [3.0], "skill": "parse", "ok": false, "ts": 1780000000.0, "exit_code": "1"}',
        ],
        1,
        1,
    ),
    "a ledger with counts as text": ([ledger("150", "12", d10="10")], 150, 12),
    "another log without times": ([log(range(10), timed=False), log([0, 1, 9, 3], timed=False)], 14, 2),
    "a grown ledger": ([ledger(150, 12, d10=10), *[ledger(160, 15, d10=12, d11=1)] * 2], 160, 15),
    "a pruned ledger": ([ledger(150, 10, d10=10), ledger(160, 11, d20=1)], 160, 11),
    "another machine's ledger": ([ledger(150, 10, d10=10), ledger(200, 20, d11=20)], 350, 30),
}


@pytest.mark.parametrize(("texts", "calls", "failures"), CASES.values(), ids=CASES)
async def test_each_call_counts_once(fleet, workspace, monkeypatch, texts, calls, failures):
    await fleet.start("ledger")
    monkeypatch.chdir(workspace)
    for text in texts:
        (workspace / "history").write_text(text)
        await import_.command(workspace / "history")
    counted = await health(fleet)
    assert (counted.total_calls, counted.total_failures) == (calls, failures)


async def test_it_says_how_much_was_new(fleet, workspace, processes):
    await fleet.start("ledger")
    for name, text in {"a": ledger(150, 12, d10=10), "b": ledger(151, 12, d10=10)}.items():
        (workspace / name).write_text(text)
        done = await processes.run("import", name)
    assert done.out == "Read 1 skill, 151 calls, 12 failures. 1 had not been imported before.\n"
