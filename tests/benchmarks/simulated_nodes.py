"""Many nodes in one process, which speak the node protocol over one connection and answer at once.

    python simulated_nodes.py COUNT [SICK_FILE]

The first node fails every order while SICK_FILE exists. On SIGTERM it prints what the nodes were given.
"""

import asyncio
import json
import signal
import sys
from collections import Counter
from pathlib import Path

from reknit.bus import Bus
from reknit.util import tasks

HEARTBEAT_SECONDS = 5


async def main(count, sick_file=None):
    seen, runs = set(), Counter()

    async def take(message):
        node, order = message.subject.rpartition(".")[2], json.loads(message.data)
        await message.respond(b"")
        if (key := (node, order["orderId"], order["attempt"])) not in seen:
            seen.add(key)
            runs[order["orderId"]] += 1
            report = {
                "orderId": order["orderId"],
                "attempt": order["attempt"],
                "status": "completed",
                "result": 1,
            }
            if node == "node-0" and sick_file and Path(sick_file).exists():
                report |= {
                    "status": "failed",
                    "error": "ConnectionRefusedError: [Errno 111] Connection refused",
                }
            await bus.publish(f"reknit.report.{node}", json.dumps(report).encode())

    async def beat():
        groups, clock = [range(count)[start::50] for start in range(50)], asyncio.get_running_loop().time
        print("reknit ready", flush=True)
        while True:
            began = clock()
            for place, group in enumerate(groups, 1):
                for number in group:
                    await bus.publish(f"reknit.heartbeat.node-{number}", b'{"roles": ["work"]}')
                await asyncio.sleep(began + HEARTBEAT_SECONDS * place / len(groups) - clock())

    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with await Bus.connect() as bus, bus.subscription("reknit.order.*", take):
        await tasks.race(beat(), stop.wait())
    print(json.dumps({"orders": len(runs), "run twice": sum(times > 1 for times in runs.values())}))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), *sys.argv[2:]))
