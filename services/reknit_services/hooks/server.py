"""The Unix socket that serves `reknit-hook`. Of a user's hooks workers, one holds it and the others wait."""

import asyncio
import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from reknit.errors import SettingsError
from reknit.model.lessons import LESSONS
from reknit.runtime import Context
from reknit.runtime.context import Started
from reknit.store import mirror
from reknit.util import files, paths, tasks
from reknit_services.common.lessons import retrieval
from reknit_services.hooks import event_spool, hook, last_seen, projects
from reknit_services.hooks.handler import HookHandler
from reknit_services.hooks.rules import payloads

_REQUEST_BYTES = 64 * 1024 * 1024
_REQUEST_SECONDS = 30
_POLL_SECONDS = 1


@dataclass(frozen=True)
class HookServer:
    name: str = "socket"

    async def run(self, ctx: Context, started: Started) -> None:
        with (last_seen.folder() / "lock").open("w") as lock:
            while not files.try_lock(lock):
                started()
                await asyncio.sleep(_POLL_SECONDS)
            handler, lessons_loaded = HookHandler(ctx), asyncio.Event()
            await tasks.race(
                _follow_lessons(handler, lessons_loaded),
                _embed_lessons(handler),
                _send(handler),
                _serve(handler, lessons_loaded, started),
            )


async def _follow_lessons(handler: HookHandler, lessons_loaded: asyncio.Event) -> None:
    async for lessons in mirror.watch(handler.ctx.bus, LESSONS):
        handler.lessons = lessons
        lessons_loaded.set()


async def _embed_lessons(handler: HookHandler) -> None:
    embedded = None
    while True:
        if handler.lessons is not embedded:
            retrieval.prepare(handler.ctx, (embedded := handler.lessons).values())
        await asyncio.sleep(_POLL_SECONDS)


async def _send(handler: HookHandler) -> None:
    while True:
        handler.has_events.clear()
        await event_spool.send(handler.ctx.bus)
        await tasks.race(handler.has_events.wait(), asyncio.sleep(_POLL_SECONDS))


async def _serve(handler: HookHandler, lessons_loaded: asyncio.Event, started: Started) -> None:
    with suppress(SettingsError):
        project = projects.find("", handler.ctx.workspace)
        usual = payloads.Payload(hook_event_name="", node=paths.node())
        await handler.monitor(project, usual)  # so that the first hook need not wait
    await lessons_loaded.wait()
    with (
        _bound() as listener,
        closing(await asyncio.start_unix_server(partial(_receive, handler), sock=listener)),
    ):
        started()
        while True:
            with suppress(OSError):  # a full disk must not stop the worker
                os.utime(last_seen.folder() / "socket")
            await asyncio.sleep(hook.HEARTBEAT_SECONDS)


@contextmanager
def _bound() -> Iterator[socket.socket]:
    folder = last_seen.folder()
    folder.chmod(0o700)
    path = folder / "socket"
    path.unlink(missing_ok=True)
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(hook.address(str(folder), descriptor))
        stack.callback(path.unlink, missing_ok=True)
        path.chmod(0o600)
        yield listener


async def _receive(handler: HookHandler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answer one request. If it is closed with no answer, `reknit-hook` spools the event itself."""
    with closing(writer):
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                deadline, _, request = (await _read(reader)).partition(b" ")
                if time.time() < float(deadline):
                    payload = payloads.read(request)
                    writer.write(hook.ANSWERED + (await handler.answer(payload) if payload else b""))
                    await writer.drain()
        except (OSError, SettingsError) as error:
            handler.ctx.log.warning("a hook was not answered", reason=str(error))
        except Exception:
            handler.ctx.log.exception("a hook was not answered")


async def _read(reader: asyncio.StreamReader) -> bytes:
    try:
        await reader.readexactly(_REQUEST_BYTES)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise OSError(f"its payload is over {_REQUEST_BYTES:,} bytes")
