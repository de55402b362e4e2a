"""Which replicas are alive, and which of them takes what.

Hosts announce themselves and divide work by rendezvous hashing. This only saves effort: two that
both believe a shard is theirs still count each message once, because records are compared and set.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from hashlib import blake2b

import msgspec
from nats.aio.msg import Msg

from reknit.bus import Bus
from reknit.errors import BusUnavailable, Rejected
from reknit.util import codec, names

SUBJECT = "reknit.peers"
_BEAT_SECONDS = 1.0
_GONE_AFTER = 3.5


class _Beat(msgspec.Struct):
    host: str
    groups: list[str]  # empty when it is leaving


class Replicas:
    def __init__(self, bus: Bus, groups: Collection[str]) -> None:
        self._bus = bus
        self._me = _Beat(names.new_id(), list(groups))
        self._others: dict[str, tuple[_Beat, float]] = {}
        self._changed = asyncio.Event()

    def is_alive(self, group: str) -> bool:
        return bool(self._hosts_of(group))

    def counts(self) -> Counter[str]:
        """Return how many hosts run each group."""
        return Counter(group for beat in self._beats() for group in beat.groups)

    def is_mine(self, group: str, share: object) -> bool:
        def claim(host: str) -> bytes:
            return blake2b(f"{host}/{share}".encode(), digest_size=8).digest()

        return not self._others or max(self._hosts_of(group), key=claim) == self._me.host

    async def changed(self) -> None:
        """Wait until a host joins or leaves."""
        await self._changed.wait()

    async def run(self) -> None:
        async with self._bus.subscription(SUBJECT, self._hear):
            try:
                while True:
                    await self._say(self._me)
                    await asyncio.sleep(_BEAT_SECONDS)
                    for host, (_, heard_at) in list(self._others.items()):
                        if time.monotonic() - heard_at > _GONE_AFTER:
                            self._forget(host)
            finally:
                with suppress(BusUnavailable):
                    await self._say(_Beat(self._me.host, []))

    def _hosts_of(self, group: str) -> list[str]:
        return [beat.host for beat in self._beats() if group in beat.groups]

    def _beats(self) -> list[_Beat]:
        return [self._me, *(beat for beat, _ in self._others.values())]

    async def _say(self, beat: _Beat) -> None:
        await self._bus.publish(SUBJECT, codec.encode(beat))

    async def _hear(self, message: Msg) -> None:
        with suppress(Rejected):
            beat = codec.decode(message.data, _Beat)
            if not beat.groups:
                self._forget(beat.host)
            elif beat.host != self._me.host:
                is_new = beat.host not in self._others
                self._others[beat.host] = beat, time.monotonic()
                if is_new:
                    self._announce_change()
                    await self._say(self._me)

    def _forget(self, host: str) -> None:
        if self._others.pop(host, None):
            self._announce_change()

    def _announce_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


async def count_replicas(bus: Bus, awaited: Collection[str]) -> Counter[str]:
    """Count each group's replicas from outside any host. It listens longer while an awaited one is silent."""
    hosts: dict[str, list[str]] = {}

    async def hear(message: Msg) -> None:
        with suppress(Rejected):
            beat = codec.decode(message.data, _Beat)
            hosts[beat.host] = beat.groups

    async with bus.subscription(SUBJECT, hear):
        for _ in range(int(_GONE_AFTER / _BEAT_SECONDS)):
            await asyncio.sleep(1.1 * _BEAT_SECONDS)
            replicas = Counter(group for groups in hosts.values() for group in groups)
            if all(group in replicas for group in awaited):
                break
    return replicas
