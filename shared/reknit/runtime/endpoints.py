"""Answering requests, as a NATS micro service that `nats micro ls` can find."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.micro.request import Request, ServiceError
from nats.micro.service import Service, ServiceConfig

import reknit
from reknit.bus import Bus, api
from reknit.errors import ReknitError
from reknit.model.places import Endpoint
from reknit.runtime.context import Context, Started
from reknit.util import codec, tasks

Answer = Callable[[Context, Any], Awaitable[object]]

_AT_ONCE = 256


@dataclass(frozen=True)
class Api:
    description: str
    answers: dict[Endpoint[Any, Any], Answer] = field(default_factory=dict)
    name: str = "api"

    async def run(self, ctx: Context, started: Started) -> None:
        config = ServiceConfig(f"reknit-{ctx.worker}", reknit.__version__, self.description)
        async with _Subscriber(ctx.bus) as doorman:
            service = Service(cast(Client, doorman), config)
            await service.start()
            for endpoint, answer in self.answers.items():
                await service.add_endpoint(
                    name=endpoint.name.replace(".", "-"),
                    subject=endpoint.subject + ctx.group.removeprefix(ctx.worker).replace("@", "."),
                    handler=partial(_respond, ctx, endpoint, answer),
                )
            await ctx.bus.jetstream("INFO")  # a round trip, after which the server has the subscriptions
            started()
            await asyncio.Future()


async def _respond(ctx: Context, endpoint: Endpoint[Any, Any], answer: Answer, request: Request) -> None:
    try:
        async with ctx.session.working():
            reply = await answer(ctx, codec.decode(request.data.strip() or b"{}", endpoint.request))
    except ReknitError as refusal:
        await request.respond_error(*api.error_reply(refusal))
    except Exception:
        ctx.log.exception("request failed", endpoint=endpoint.name)
        raise ServiceError("500", f"the {ctx.worker} worker failed; see its log") from None
    else:
        for data, headers in api.reply_parts(reply):
            await request.respond(data, headers)


class _Subscriber(AsyncExitStack):
    """Stands in for the client that nats.micro subscribes with.

    It turns away requests whose reply subject is not an inbox, discovery requests included, and
    lets the others in side by side.
    """

    def __init__(self, bus: Bus) -> None:
        super().__init__()
        self._bus = bus
        self._inside: set[asyncio.Task[None]] = set()
        self._room = asyncio.Semaphore(_AT_ONCE)
        self.push_async_callback(tasks.cancel, self._inside)

    def __getattr__(self, name: str) -> object:
        return getattr(self._bus.client, name)

    async def subscribe(self, subject: str, cb: Callable[[Msg], Any], queue: str = "") -> None:
        async def admit(message: Msg) -> None:
            if api.is_inbox(message.reply):
                await self._room.acquire()
                task = asyncio.create_task(cb(message))
                self._inside.add(task)
                task.add_done_callback(self._leave)

        await self.enter_async_context(self._bus.subscription(subject, admit, queue=queue))

    def _leave(self, task: asyncio.Task[None]) -> None:
        self._inside.remove(task)
        self._room.release()
        task.cancelled() or task.exception()  # only sending the reply can fail; the requester times out
