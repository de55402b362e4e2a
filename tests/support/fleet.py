"""Workers hosted in the test's own process, on a real server."""

import asyncio
import json

from reknit.bus import Bus, Reader, api, buckets
from reknit.model.streams import DEAD, EVENTS, STREAMS
from reknit.runtime import Host, checkpoints
from reknit.settings import Settings
from reknit.store.table import Store
from reknit.util import codec, tasks
from reknit_services.tools import workers


class Fleet:
    def __init__(self, server, workspace):
        self.server = server
        self.workspace = workspace
        self._hosts = []
        self._bus = None

    async def start(self, *chosen, workspace=None, **settings):
        """Host workers, given by name or as objects, with `settings` as the sections of reknit.toml."""
        hosted = [workers.load([each])[0] if isinstance(each, str) else each for each in chosen]
        settings["lessons"] = {"embeddings": False, **settings.get("lessons", {})}
        host = Host(hosted, workspace or self.workspace, Settings.model_validate(settings), self.server.url)
        task = asyncio.create_task(host.run())
        self._hosts.append((host, task))
        await tasks.race(host.ready.wait(), asyncio.wait_for(asyncio.shield(task), 60))
        return host

    async def kill(self, host):
        """End a host wherever it happens to be."""
        await tasks.cancel(task for running, task in self._hosts if running is host)

    async def close(self):
        await tasks.cancel(task for _, task in self._hosts)
        if self._bus:
            await self._bus.close()

    async def bus(self):
        if self._bus is None or self._bus.is_closed:
            self._bus = await Bus.connect(self.server.url)
        return self._bus

    async def publish(self, subject, body, id=None):
        data = body if isinstance(body, bytes) else codec.encode(body)
        return await (await self.bus()).store(subject, data, headers={"Nats-Msg-Id": id} if id else None)

    async def ask(self, endpoint, request):
        return await api.call(await self.bus(), endpoint, request)

    async def record(self, table, key):
        return await Store(await self.bus(), table).get(key)

    async def value(self, bucket, key):
        """A public bucket's JSON value."""
        data = await buckets.get(await self.bus(), bucket, key)
        return data and json.loads(data)

    async def stored(self, stream, subject):
        async with Reader(await self.bus(), stream.name, subject) as reader:
            return [json.loads(entry.data) for entry in await reader.stored()]

    async def events(self, kind=None):
        """The events so far, all or of one type such as "circuit.opened"."""
        return await self.stored(EVENTS, f"reknit.event.{kind}.>" if kind else "reknit.event.>")

    async def dead_letters(self):
        return await self.stored(DEAD, "reknit.dead.>")

    async def settle(self):
        """Wait until the running workers have handled every message, and what followed from those."""
        groups = {worker.name for host, task in self._hosts if not task.done() for worker in host.workers}
        for stream in STREAMS * 2:
            await checkpoints.caught_up(await self.bus(), stream, groups)
