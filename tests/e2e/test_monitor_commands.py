import asyncio
import json

import pytest

from reknit_services.ledger.rules import call_counts
from reknit_services.tools.importer import call_files
from support.calls import MONITOR, bug, health, ok, send, tickets
from support.processes import REKNIT
from support.waiting import eventually

CALLS = [ok(skill="parse", ts=1780000000), *[bug(skill="parse")] * 6, ok(skill="plugin:pdf")]
LEDGER = {
    "legacy": {
        "total_calls": 150,
        "total_failures": 12,
        "total_successes": 138,
        "transient_errors": 2,
        "deterministic_errors": 10,
        "circuit": {"state": "open", "failure_count": 5},
        "errors": [
            {
                "fingerprint": "0000000000000000",
                "error_class": "deterministic",
                "error_type": "KeyError",
                "error_message": "'data'",
                "input_args": {"response": "{dict, keys=['status']}"},
                "count": 10,
                "first_seen": "2026-02-10T08:00:00",
                "last_seen": "2026-02-11T09:30:00+00:00",
            }
        ],
    }
}


async def test_importing_twice_counts_once_and_trips_nothing(fleet, processes, workspace):
    await fleet.start(*MONITOR)
    lines = "\n".join(map(json.dumps, CALLS))
    (workspace / "calls.jsonl").write_text(lines)
    (workspace / "again.jsonl").write_text(f"{lines}\n\n{{broken\n".replace("\n", "\r\n"), "utf-8-sig")
    (workspace / "ledger.json").write_text(json.dumps(LEDGER, indent=2))

    first, again, *_ = await asyncio.gather(
        processes.json("import", "calls.jsonl"),
        processes.run("import", "again.jsonl"),
        *(processes.json("import", "ledger.json") for _ in range(2)),
    )
    assert first == {"skills": 2, "calls": 8, "failures": 6, "rejected": 0}
    assert again.code == 1 and "again.jsonl: line 10: not JSON" in again.err

    parse, legacy = await health(fleet), await health(fleet, "legacy")
    assert (parse.total_calls, parse.circuit.state) == (7, "closed")
    assert (legacy.total_calls, legacy.transient_errors, legacy.deterministic_errors) == (150, 2, 10)
    (error,) = legacy.errors
    assert (error.count, error.first_seen, error.last_seen) == (
        10,
        "2026-02-10T08:00:00Z",
        "2026-02-11T09:30:00Z",
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"ok": true}', "needs `skill`"),
        ('{"a": {"total_calls": -1}}', "total_calls"),
        ('{"ok": true, "skill": ""}\n{"ok": true, "skill": "a"}', "line 1: a name must be"),
        ('[{"ok": true, "skill": "a", "ts": "noon"}]', "'noon' is not Unix seconds"),
    ],
)
def test_what_cannot_be_imported_is_named(text, problem):
    (found,) = call_files.read(text).problems
    assert problem in found


async def test_commands_show_people_tables_and_programs_json(fleet, processes, workspace):
    await fleet.start(*MONITOR)
    await send(fleet, ok(), *[bug(error_message="\x1b[2J[bold]gone")] * 5)
    (ticket,) = await tickets(fleet)

    for arguments in (["status"], ["health", "parse"], ["tickets"], ["why", ticket.ticket_id], ["export"]):
        shown, value = await asyncio.gather(processes.run(*arguments), processes.json(*arguments))
        assert shown.code == 0 and "parse" in shown.out and "\x1b" not in shown.out
        assert "parse" in json.dumps(value)
    explained, _, pruned, unknown, misused = await asyncio.gather(
        processes.json("explain", ticket.fingerprint),
        processes.run("export", "--output", "out/tickets.md"),
        processes.json("prune"),
        processes.run("health", "nobody"),
        processes.run("health"),
    )
    assert explained["diagnosis"]["error_class"] == "deterministic"
    assert ticket.ticket_id in (workspace / "out/tickets.md").read_text()
    assert (pruned, unknown.code, misused.code) == ({"pruned": 0}, 1, 2)


async def test_explain_reads_an_error_from_stdin_with_no_bus(processes):
    shown = await processes.run("explain", stdin="TimeoutError: request 48213 timed out after 30s")
    assert "transient" in shown.out and "48213" in shown.out.partition("Masked")[2]


async def test_tail_follows_events_across_a_restart_of_the_server(fleet, server, processes):
    await fleet.start("ledger")
    await send(fleet, bug("before"))
    tail = await processes.spawn(*REKNIT, "tail", "error").says("'before'")
    await server.stop()
    await server.start()
    await send(fleet, bug("after"))
    await tail.says("'after'")
    assert tail.out.count("error.seen") == 2


async def test_a_dead_letter_is_counted_when_it_is_retried(fleet, processes, monkeypatch):
    await fleet.start("ledger")
    with monkeypatch.context() as patch:
        patch.setattr(call_counts, "count", None)
        await send(fleet, ok())
        await eventually(fleet.dead_letters)
    (letter,) = await processes.json("dead", "list")
    assert await processes.json("dead", "retry", letter["id"]) == [letter["id"]]
    assert (await health(fleet)).total_calls == 1
    assert await fleet.dead_letters() == []
