"""What algorithm 1 named keeps its id, and only what is new gets one from algorithm 2."""

from contextlib import contextmanager

from reknit.diagnosis import grouping
from reknit.model import reflection
from reknit.model.lessons import LESSONS, REVOKE_LESSON, LessonId
from reknit.model.recovery import PATTERNS
from reknit.store.table import Store
from reknit_services.ledger.rules import call_counts
from support.calls import MONITOR, bug, send, tickets
from support.lessons import report
from support.nodes import Mesh

OLD, NEW = "Datei „Alpha“ fehlt", "Ordner „{}“ ist leer"


@contextmanager
def as_first_released(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(grouping.ALGORITHMS, 2, grouping.ALGORITHMS[1])
        yield


async def stored(fleet, table):
    await fleet.settle()
    return await Store(await fleet.bus(), table).scan()


async def test_a_revoked_lesson_is_not_revived(fleet, monkeypatch):
    await fleet.start("lessons")
    with as_first_released(monkeypatch):
        await report(fleet, "o1", error=OLD)
        [lesson] = await stored(fleet, LESSONS)
        await fleet.ask(REVOKE_LESSON, LessonId(id=lesson.id))
    for order, error in enumerate([OLD, NEW.format("rot"), NEW.format("blau")], 2):
        await report(fleet, f"o{order}", error=error)
    found = {it.id == lesson.id: it for it in await stored(fleet, LESSONS)}
    assert len(await stored(fleet, LESSONS)) == 2
    assert (found[True].status, found[False].count) == ("revoked", 2)


async def test_a_gates_lesson_is_not_split(fleet, monkeypatch):
    async def reflect(job):
        failures = [reflection.GateFailure(gate="test", output=OLD, count=1)]
        experience = reflection.Experience(trigger="build", task="a", role="coding", gate_failures=failures)
        await fleet.publish(reflection.EXPERIENCES.subject(job), experience)
        return [lesson.id for lesson in await stored(fleet, LESSONS)]

    await fleet.start("lessons", "reflection")
    with as_first_released(monkeypatch):
        [before] = await reflect("one")
    assert await reflect("other") == [before]


async def test_a_recovery_pattern_is_not_split(fleet, monkeypatch):
    def broken(order):
        raise LookupError(OLD)

    await fleet.start("dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    async with Mesh(fleet) as mesh:
        await mesh.node("a", broken)
        await mesh.node("b", lambda order: "done")
        with as_first_released(monkeypatch):
            await mesh.run(node="a")
            [before] = await stored(fleet, PATTERNS)
        await mesh.run(node="a")
        [after] = await stored(fleet, PATTERNS)
    assert after.last_seen > before.last_seen


async def test_a_failed_command_keeps_its_ticket_now_that_its_output_is_captured(fleet, monkeypatch):
    def failure(message):
        frames = (
            'Traceback (most recent call last):\n  File "sync.py", line 2, in sync\n    run(check=True)\n'
        )
        traceback = f"{frames}subprocess.CalledProcessError: {message}\n"
        return bug(error_type="CalledProcessError", error_message=message, traceback=traceback)

    said = "Command '['sh', 'sync.sh']' returned non-zero exit status 1."
    await fleet.start(*MONITOR)
    with as_first_released(monkeypatch), monkeypatch.context() as patch:
        patch.setattr(call_counts, "ALGORITHM", 1)
        await send(fleet, *[failure(said)] * 3)
        [before] = await tickets(fleet)
    await send(fleet, failure(f"{said}\nsync.sh: line 2: TARGET: unbound variable"))
    assert [(it.ticket_id, it.occurrence_count) for it in await tickets(fleet)] == [(before.ticket_id, 4)]
