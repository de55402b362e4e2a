"""The agents of the chaos run, each a process of its own. They work until the file `calm` appears."""

import asyncio
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

CALM = Path(os.environ["REKNIT_HOME"], "calm")
SKILLS = 10
ONE_FAILS_IN = 100


def caller(calls, seconds, skew):
    """Makes exactly `calls` calls through the client, on a clock that is `skew` seconds off."""
    true_time = time.time
    time.time = lambda: true_time() + float(skew)
    from reknit import SkillMonitor

    monitor = SkillMonitor()
    for number in range(int(calls)):
        try:
            skill = f"skill-{number // ONE_FAILS_IN % SKILLS}"
            monitor.execute(skill, lambda n: 1 / (n % ONE_FAILS_IN), (number,))
        except ZeroDivisionError:
            CALM.exists() or time.sleep(float(seconds) * ONE_FAILS_IN / int(calls))


def node():
    from reknit import Node

    def double(order):
        if order.payload % 5 == 0 and not order.previous:
            raise ValueError("not at the first try")
        return 2 * order.payload

    Node(double, roles="doubler", capacity=8).run()


def shopper(*skills):
    """Keeps using skills that are broken, so that they get tickets and their fixes get verified."""
    from reknit import SkillMonitor

    monitor = SkillMonitor()
    while True:
        for skill in skills:
            for price in ("3.50", "1,200.00", "2,500.00", "3,999.99"):
                monitor.execute_subprocess(skill, [sys.executable, "-S", f"skills/{skill}.py", price])
        time.sleep(1 + len(skills) / 2)


def moody(*skills):
    """Uses skills that are down whenever a probe has not just found them up, until all is calm."""
    from reknit import SkillMonitor, SkillQuarantined

    def reach(is_up):
        if not (is_up or CALM.exists()):
            raise ConnectionError("connection refused")

    monitor, was_refused = SkillMonitor(), dict.fromkeys(skills, False)
    while True:
        for skill in skills:
            try:
                with suppress(ConnectionError):
                    monitor.execute(skill, reach, (was_refused[skill],))
                was_refused[skill] = False
            except SkillQuarantined:
                was_refused[skill] = True
        time.sleep(0.1)


async def resend(calls, seconds):
    """A plain publisher that repeats every message: at once by its id, and much later by its numbers."""
    import nats

    async def publish(start, headers):
        nonlocal client
        batch = [{"ok": True, "producer": "resender", "seq": seq} for seq in range(start, start + 100)]
        while True:
            try:
                if client is None or client.is_closed:
                    client = await nats.connect(os.environ["REKNIT_URL"].split(","), **options)
                return await client.jetstream().publish(
                    "reknit.call.resent", json.dumps(batch).encode(), 2, headers=headers
                )
            except (OSError, nats.errors.Error):
                await asyncio.sleep(0.2)

    from reknit.bus import credentials

    client, options = None, credentials.options("nats://host") | {"allow_reconnect": False}
    for start in range(0, int(calls), 100):
        for again, headers in (*[(start, {"Nats-Msg-Id": f"batch-{start}"})] * 2, (start // 200 * 100, None)):
            await publish(again, headers)
        CALM.exists() or await asyncio.sleep(float(seconds) * 100 / int(calls))
    await client.close()


def resender(calls, seconds):
    asyncio.run(resend(calls, seconds))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
