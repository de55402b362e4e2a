"""Every limit, crossed at its real size, with all workers in one process capped at 512 MiB. Linux only."""

import asyncio
import logging
import resource
import signal
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from harness import REKNIT, fleet, running, show
from intake import fill

from reknit import Node, Orders, SkillMonitor, monitor_skill
from reknit.bus import Bus, streams
from reknit.client.spool import Spool
from reknit.limits import KIB, MIB
from reknit.model.ledger import EVIDENCE, SKILL_RECORDS
from reknit.model.streams import CALLS, EVENTS, INTERNAL
from reknit.runtime import checkpoints
from reknit.store.table import Store
from reknit.util import codec, paths, tasks
from reknit.util.text import TRIMMED
from reknit_services.common import dead_letters
from reknit_services.tools.workers import names

WORKERS = names()
PAIRS = 9000  # of a success and a 35 KiB failure


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (512 * MIB, 512 * MIB))


@contextmanager
def capped(what, command=(*REKNIT, "run", *WORKERS, "--http-port", "0")):
    """Shows the time since `began`, and the process's peak memory. A worker outlives a MemoryError."""
    with TemporaryFile("w+") as log:
        try:
            with running(*command, preexec_fn=cap, stderr=log) as child:
                child.began = time.perf_counter()
                yield child
                peak = int(Path(f"/proc/{child.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
                show(what, f"{time.perf_counter() - child.began:.2f} s, peak {peak * KIB / 1e6:.0f} MB")
        finally:
            log.seek(0)
            print(logged := log.read(), end="", file=sys.stderr)
    assert "MemoryError" not in logged


async def send(bus, skill, data):
    """The reasons of the dead letters, once the ledger has handled this message."""
    await bus.store(f"reknit.call.{skill}", data)
    await checkpoints.caught_up(bus, CALLS, ["ledger"])
    return [letter.reason for letter in (await dead_letters.read_all(bus)).values()]


async def message(bus):
    def of_size(size):
        return b'{"ok":true,"x":"%s"}' % (b"a" * (size - 18))

    with capped("Messages of 512 KiB and of one byte more"):
        assert await send(bus, "s", of_size(512 * KIB)) == []
        reasons = await send(bus, "s", of_size(512 * KIB + 1))
        assert reasons == ["the message is 524,289 bytes; the limit is 524,288"], reasons


async def depth(bus):
    with capped("JSON 64, 65 and 250,000 deep"):
        for levels, refused in ((64, 0), (65, 1), (250_000, 2)):
            reasons = await send(
                bus, "s", b'{"ok":true,"x":%s}' % (b"[" * (levels - 1) + b"]" * (levels - 1))
            )
            assert reasons == ["the JSON is nested more than 64 deep"] * refused, reasons


async def texts(bus):
    text = f"head {'word ' * 32_000}tail"
    with capped("An error, a traceback and an input of 160 kB each"):
        call = {"ok": False, "error_message": text, "traceback": text, "input_args": {"text": text}}
        assert await send(bus, "s", codec.encode(call)) == []
        [kept] = await Store(bus, EVIDENCE).scan()
        for cut, size in ((kept.error_message, 4), (kept.traceback, 16), (kept.inputs[0].args["text"], 16)):
            assert len(cut) <= size * KIB and TRIMMED in cut and cut[:4] + cut[-4:] == "headtail"
        assert not kept.inputs[0].replayable


async def skills(bus):
    with capped("Skill 50,001") as workers:
        await fill(50_000, 1, 0, skills=50_000)
        assert await send(bus, "skill-0", b'{"ok":true}') == []
        await checkpoints.caught_up(bus, INTERNAL, WORKERS, every=0.1)
        show("Counting 50,000 skills", f"{time.perf_counter() - workers.began:.2f} s")
        workers.began = time.perf_counter()
        await send(bus, "one-more", b'{"ok":false}')
        reasons = await send(bus, "skill-0", b'{"ok":false}')
        assert reasons == ["the bus already has 50,000 skills, which is the limit"], reasons
        assert (await Store(bus, SKILL_RECORDS).get("skill-0")).calls == 3
        assert not await Store(bus, SKILL_RECORDS).get("one-more")


def agent():
    """Fails and succeeds in turn with no bus, and checks the spool as it goes."""
    logging.disable()
    monitor, waiting = SkillMonitor(), Spool(paths.home())

    @monitor_skill(monitor, expected=(ValueError,))
    def parse(text):
        if text:
            raise ValueError(text)

    first = Counter()
    for number in range(1, PAIRS + 1):
        parse("")
        with suppress(ValueError):
            parse("word " * 4000)
        if number % 20 == 0:
            monitor.flush()
            assert waiting.size() <= 256 * MIB
            first = first or waiting.dropped()
    assert set(first) == {"successes"}, first
    print("reknit ready", flush=True)
    signal.pause()


async def spool(bus):
    address = (paths.home() / "url").rename(paths.home() / "hidden")
    with capped("An agent spools past 256 MiB", (sys.executable, __file__, "agent")) as it:
        it.began -= it.ready_after
    address.rename(paths.home() / "url")
    dropped = Spool(paths.home()).dropped()
    with capped(f"  the workers take the {Spool(paths.home()).size() / MIB:.0f} MiB that it kept"):
        while not (alert := await streams.last(bus, EVENTS.name, "reknit.event.alert.raised.>")):
            await asyncio.sleep(0.1)
        await checkpoints.caught_up(bus, CALLS, ["ledger"], every=0.1)
        said = f"{dropped['successes']:,} successful and {dropped['failures']:,} failed calls were dropped"
        assert said in alert.data.decode(), alert.data
        kept = await Store(bus, SKILL_RECORDS).get("parse")
        assert kept.successes + dropped["successes"] == kept.failures + dropped["failures"] == PAIRS
    print(f"  of {2 * PAIRS:,}, {said}")


async def result(_):
    node = Node(lambda order: "a" * (order.payload - 2), roles="writer")  # JSON adds two quotes
    serving = [asyncio.create_task(node.serve())]
    async with Orders() as orders:
        with capped("A result of 32 MiB"):
            assert len((await orders.run(32 * MIB, role="writer")).result) == 32 * MIB - 2
        with capped("  and of one byte more"):
            [attempt] = (await orders.run(32 * MIB + 1, role="writer", retry=False)).attempts
            assert "33,554,433 bytes are too many to store; the limit is 33,554,432" in attempt.error, attempt
    await tasks.cancel(serving)


async def cross(limit):
    async with await Bus.connect() as bus, asyncio.timeout(900):
        await limit(bus)


if __name__ == "__main__":
    if sys.argv[1:] == ["agent"]:
        agent()
    for limit in (message, depth, texts, result, skills, spool):
        if limit.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with fleet(workers=False):
                asyncio.run(cross(limit))
