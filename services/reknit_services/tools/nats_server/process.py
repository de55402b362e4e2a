"""Running nats-server, on loopback unless told otherwise, and starting it again when that is needed."""

import asyncio
import json
import os
import re
import socket
import subprocess
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import structlog

from reknit.bus import Bus
from reknit.errors import BusUnavailable, ReknitError
from reknit.settings.operations import ServerSettings
from reknit.util import files, paths, tasks
from reknit.util.backoff import Backoff
from reknit.util.processes import die_with_parent
from reknit_services.common.network import address_of, is_loopback, listen
from reknit_services.tools.nats_server import accounts
from reknit_services.tools.nats_server.binary import provide, version_of
from reknit_services.tools.nats_server.server_log import ServerLog

DEFAULT_PORT = 4222

_LOOPBACK = "127.0.0.1"
_START_SECONDS = 120  # a large store takes time to check

_CHECK_SECONDS, _MISSED_CHECKS = 10, 4

_DEFAULTS = ServerSettings()

_log = structlog.get_logger()


class AlreadyUp(ReknitError):
    """Another process runs this user's server."""


class Server:
    """A server whose store, log and password live in `folder`, readable by this user alone."""

    def __init__(
        self,
        binary: Path,
        folder: Path,
        port: int,
        settings: ServerSettings = _DEFAULTS,
        trusted: Iterable[str] = (),
    ) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder
        self.port = port or free_port()
        self.process: asyncio.subprocess.Process | None = None
        self._output: ServerLog | None = None
        self._binary = binary
        self._host = settings.host
        address = address_of(self._host, self.port)
        options = {
            "host": self._host,
            "port": self.port,
            "jetstream": {"store_dir": str(folder), **_sync_options(binary, settings)},
        }
        if is_loopback(self._host):
            # The same on every start, so that agents which were given the address can come back.
            password = files.secret(folder / "password")
            self.url = f"nats://operator:{password}@{address}"
            self.agent_url = f"nats://agent:{accounts.password_of('agent', password)}@{address}"
            self._account, users = accounts.NAME, accounts.configuration(password, trusted)
        else:
            token = _chosen_token(self._host)
            self.url = self.agent_url = f"nats://{token}@{address}"
            self._account, users = accounts.UNNAMED, f'authorization {{token: "{token}"}}\n'
        lines = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in options.items())
        files.write_atomically(folder / "nats.conf", (lines + users).encode(), private=True)

    async def start(self) -> None:
        _check_free(self._host, self.port)
        accounts.move_store(self.folder, self._account)
        self.process = await asyncio.create_subprocess_exec(
            *(self._binary, "--config", self.folder / "nats.conf"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C must reach the workers first
            preexec_fn=die_with_parent(),
        )
        assert self.process.stdout
        self._output = ServerLog(self.folder, self.process.stdout)
        for _ in range(_START_SECONDS * 50):
            if self.process.returncode is not None:
                break
            with suppress(BusUnavailable):
                async with await Bus.connect(self.url) as bus:
                    await bus.jetstream("INFO")
                    return
            await asyncio.sleep(0.02)
        await self.stop()
        raise ReknitError(f"nats-server did not start: {self._output.ending}")

    async def keep_running(self) -> None:
        """Start the server again when it ends or hangs, and when a disk that it found full has room."""
        backoff = Backoff(first=0.2)
        while self.process and self._output:
            await tasks.race(self.process.wait(), self._output.room_again(), self._hangs())
            if self.process.returncode is None:
                _log.warning("nats-server has hung, or had run out of room; restarting it")
                await self.stop()
            else:
                _log.warning("nats-server ended; starting it again", status=self.process.returncode)
            await asyncio.sleep(backoff.delay())
            try:
                await self.start()
            except (ReknitError, OSError) as error:
                _log.error("cannot start nats-server", reason=str(error))

    async def _hangs(self) -> int:
        """Wait until JetStream no longer answers. On a full disk, NATS 2.9 can lock up without a word."""
        missed = 0
        while missed < _MISSED_CHECKS:
            await asyncio.sleep(1 if missed else _CHECK_SECONDS)
            try:
                async with await Bus.connect(self.url) as bus:
                    await bus.jetstream("STREAM.LIST")
                missed = 0
            except BusUnavailable:
                missed += 1
        return missed

    async def stop(self) -> None:
        if self.process and self.process.returncode is None:
            self.process.terminate()
            try:
                await asyncio.wait_for(self.process.wait(), 10)
            except TimeoutError:
                self.process.kill()
                await self.process.wait()
        if self._output:
            await self._output.closed()


@asynccontextmanager
async def embedded(
    settings: ServerSettings, port: int | None, *, announce: bool = True, trusted: Iterable[str] = ()
) -> AsyncIterator[Server]:
    """Run this user's one server. One address is saved for agents, and one for commands and workers."""
    port = next(choice for choice in (port, settings.port, DEFAULT_PORT) if choice is not None)
    with _single_instance():
        server = Server(provide(settings.binary), paths.home() / "server", port, settings, trusted)
        try:
            await server.start()
            if announce:
                files.write_atomically(paths.operator_file(), server.url.encode(), private=True)
                files.write_atomically(paths.address_file(), server.agent_url.encode(), private=True)
            yield server
        finally:
            await server.stop()


@contextmanager
def _single_instance() -> Iterator[None]:
    with (paths.private() / "up.lock").open("w") as lock:
        if not files.try_lock(lock):
            raise AlreadyUp(
                f"`reknit up` is already running for {paths.home()}. Stop it first, or add replicas with "
                "`reknit run WORKER`, or set REKNIT_HOME for a separate fleet."
            )
        yield


def free_port() -> int:
    with socket.create_server((_LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def _sync_options(binary: Path, settings: ServerSettings) -> dict[str, str]:
    """Return the option for how often to sync to disk. A server before 2.10 refuses to start with it."""
    if settings.sync_always:
        return {"sync_interval": "always"}
    return {"sync_interval": "1s"} if version_of(binary) >= (2, 10) else {}


def _chosen_token(host: str) -> str:
    token = os.environ.get("NATS_TOKEN", "")
    if not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise ReknitError(
            f"To listen on {host}, beyond this machine, the server needs credentials. Set NATS_TOKEN to "
            "a secret of 16 or more letters and digits, and give agents the same. It grants everything, "
            "unencrypted; for TLS and separate users, see docs/operations.md."
        )
    return token


def _check_free(host: str, port: int) -> None:
    try:
        listen(host, port).close()
    except OSError:
        raise ReknitError(
            f"Port {port} is already in use, or not yours to take. Choose another with --port (0 for any "
            "free one); if a NATS server is there, use it with --url."
        ) from None
