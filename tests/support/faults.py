"""What the chaos run does to a fleet. Each fault mends itself before the next begins."""

import asyncio
import signal
import time
from contextlib import suppress

from reknit.bus import Bus, Missing
from reknit.errors import BusUnavailable, Full, ReknitError, Stalled
from reknit.model.streams import CALLS
from support.processes import REKNIT
from support.servers import as_user
from support.waiting import eventually

BUSIEST = ("ledger", "dispatcher", "recovery", "tickets", "builder", "repair", "evolve", "workspace")


async def _fill(bus, data):
    """Store until it is refused, waiting out an election but not a lasting lack of leaders."""
    answered = time.monotonic()
    while True:
        try:
            await bus.store("filler", data, timeout=10)
            answered = time.monotonic()
        except Full:
            return
        except BusUnavailable:
            if time.monotonic() - answered > 20:
                raise
            await asyncio.sleep(0.1)


class Faults:
    def __init__(self, chance, processes, cluster, disk, network, url):
        """The dispatchers reach the bus at `url`, over the network."""
        self.chance, self.processes, self.cluster = chance, processes, cluster
        self.disk, self.network, self.url = disk, network, url
        self.workers = []
        self.log = []  # each fault, and when it began
        self.refusals = 0  # how often a full store went on answering

    def start_worker(self, name):
        env = as_user("worker", REKNIT_URL=self.url if name == "dispatcher" else self.cluster.url)
        child = self.processes.spawn(*REKNIT, "run", name, "--http-port", "0", **env)
        self.workers.append((name, child))
        return child

    async def inflict(self, rounds):
        each_round = [self.kill_worker] * 5 + [
            self.pause_worker,
            self.partition,
            self.fill_store,
            self.fill_disk,
            self.kill_leader,
            self.restart_all,
        ]
        for _ in range(rounds):
            for fault in self.chance.sample(each_round, len(each_round)):
                await asyncio.sleep(self.chance.uniform(0.1, 1.5))
                self.log.append((fault.__name__, round(time.time(), 1)))
                await fault()

    def _victim(self):
        weights = [5 if name in BUSIEST else 1 for name, _ in self.workers]
        return self.chance.choices(self.workers, weights)[0]

    async def kill_worker(self):
        self.workers.remove(victim := self._victim())
        assert victim[1].code is None, victim[1].err
        await victim[1].kill()
        self.start_worker(victim[0])

    async def pause_worker(self):
        """For long enough that its replica takes over, so that two then believe the work is theirs."""
        _, child = self.chance.choice([each for each in self.workers if each[0] in ("ledger", "dispatcher")])
        child.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(4.5)
        child.process.send_signal(signal.SIGCONT)

    async def partition(self):
        """Cut off a dispatcher from the bus, and a cluster's server from its peers. Both go on running."""
        victims = [self.chance.choice([child for name, child in self.workers if name == "dispatcher"])]
        if len(self.cluster.names) > 1:
            victims.append(self.cluster.servers[self.chance.choice(self.cluster.names)])
        for victim in victims:
            async with self.network.isolated(victim.process.pid):
                await asyncio.sleep(self.chance.uniform(4, 8))

    async def fill_disk(self):
        """NATS then needs a restart, and 2.9 may be too stuck to heed SIGTERM."""

        async def is_refused():
            """A write fails, or the server hangs."""
            with suppress(Stalled):
                async with await Bus.connect() as bus:
                    await bus.store("reknit.internal.filler", bytes(20_000), timeout=2)
                    return False
            return True

        servers = list(self.cluster.servers.values())
        with self.disk.full():
            await eventually(is_refused, timeout=60)
            await asyncio.sleep(1)
        for server in servers:
            await server.kill()
        await self.cluster.start()

    async def fill_store(self):
        async with await eventually(Bus.connect) as bus:
            await eventually(
                lambda: bus.jetstream(
                    "STREAM.CREATE.FILLER",
                    name="FILLER",
                    subjects=["filler"],
                    num_replicas=len(self.cluster.names),
                )
            )
            with suppress(BusUnavailable):  # a cluster that overshoots its limit elects no leaders at all
                for size in (bus.max_payload, 30_000, 1000, 0):  # so that no small write fits either
                    await _fill(bus, bytes(size))
                self.refusals += 1
            await asyncio.sleep(1.5)
            with suppress(Missing):
                while True:  # a full cluster's leaders keep stepping down, and may not answer
                    with suppress(TimeoutError):
                        await asyncio.wait_for(bus.jetstream("STREAM.DELETE.FILLER"), 1)

    async def kill_leader(self):
        leader = self.cluster.names[0] if len(self.cluster.names) == 1 else None
        while leader is None:
            with suppress(ReknitError):
                async with await Bus.connect() as bus:
                    leader = (await bus.jetstream(f"STREAM.INFO.{CALLS.name}"))["cluster"].get("leader")
            await asyncio.sleep(0.1)
        await self.cluster.servers[leader].kill()
        await asyncio.sleep(self.chance.uniform(1, 6))
        await self.cluster.start(leader)

    async def restart_all(self):
        for server in self.cluster.servers.values():
            server.process.terminate()
        for server in self.cluster.servers.values():
            await server.wait()
        await self.cluster.start()
