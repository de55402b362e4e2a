"""Giving the fleet work, and waiting for what comes of it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from nats.aio.msg import Msg

from reknit.bus import Bus, api, blobs
from reknit.errors import Stalled
from reknit.model import orders
from reknit.model.orders import NewOrder, OrderRef, OrderView, Rejection
from reknit.model.places import Endpoint, Request
from reknit.util import codec, names
from reknit.util.backoff import Backoff

_POLL_SECONDS = 2.0
_UNDER_WAY = (orders.OrderSubmitted.prefix(), orders.OrderDispatched.prefix())


class Orders:
    """Submits and awaits orders: `async with Orders() as orders: await orders.run(task, role=...)`."""

    def __init__(self, url: str | None = None) -> None:
        self._url = url
        self._bus: Bus | None = None
        self._connecting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        if self._bus:
            await self._bus.close()

    async def submit(
        self,
        payload: Any,
        *,
        role: str,
        order_id: str | None = None,
        node: str | None = None,
        skills: Iterable[str] = (),
        deadline_seconds: float | None = None,
        retry: bool = True,
        race: bool = False,
        max_attempts: int | None = None,
        max_seconds: float | None = None,
        max_cost: float | None = None,
    ) -> OrderView:
        """Return once the order is stored. If `order_id` is already known, that order is returned."""
        fields = {
            "payload": payload,
            "role": role,
            "orderId": order_id,
            "node": node,
            "skills": [skills] if isinstance(skills, str) else list(skills),
            "deadline_seconds": deadline_seconds,
            "retry": retry,
            "race": race,
            "max_attempts": max_attempts,
            "max_seconds": max_seconds,
            "max_cost": max_cost,
        }
        return await self._ask(orders.SUBMIT_ORDER, codec.convert(fields, NewOrder))

    async def run(self, payload: Any, *, role: str, order_id: str | None = None, **terms: Any) -> OrderView:
        """Submit an order, and wait for it."""
        order_id = order_id or orders.new_order_id()
        async with self._listening(order_id) as has_ended:
            if (order := await self.submit(payload, role=role, order_id=order_id, **terms)).is_settled:
                return order
            await has_ended()
        with suppress(Stalled):
            if (order := await self._show(order_id)).is_settled:
                return order
        return await self.wait(order_id)

    async def get(self, order_id: str) -> OrderView:
        return await self._ask(orders.SHOW_ORDER, OrderRef(order_id))

    async def wait(self, order_id: str) -> OrderView:
        """Return once the order is finished or needs a person, through any outage on the way."""
        backoff = Backoff(longest=2)
        while True:
            with suppress(Stalled):
                return await self._watch(order_id)
            await asyncio.sleep(backoff.delay())

    async def cancel(self, order_id: str) -> OrderView:
        return await self._ask(orders.CANCEL_ORDER, OrderRef(order_id))

    async def reject(self, order_id: str, reason: str) -> OrderView:
        """Send a completed order back, to be recovered like any other failure."""
        return await self._ask(orders.REJECT_ORDER, Rejection(order_id, reason))

    async def _watch(self, order_id: str) -> OrderView:
        async with self._listening(order_id) as has_ended:
            while not (order := await self._show(order_id)).is_settled:
                await has_ended()
        return order

    async def _show(self, order_id: str) -> OrderView:
        return await self._ask(orders.SHOW_ORDER, OrderRef(order_id), timeout=3)

    @asynccontextmanager
    async def _listening(self, order_id: str) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        """Yield a function that waits for news of an order's end, or until it is time to ask again."""
        news = asyncio.Event()

        async def hear(event: Msg) -> None:
            if not event.subject.startswith(_UNDER_WAY):
                news.set()

        async def has_ended() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await news.wait()
                    news.clear()

        bus = await self._connection()
        async with bus.subscription(f"reknit.event.order.*.{names.escape(order_id)}", hear):
            yield has_ended

    async def _ask(
        self, endpoint: Endpoint[Request, OrderView], request: Request, timeout: float = 15
    ) -> OrderView:
        bus = await self._connection()
        order = await api.call(bus, endpoint, request, timeout)
        if order.resultRef:
            order.result = codec.loads(await blobs.get(bus, order.resultRef))
        return order

    async def _connection(self) -> Bus:
        async with self._connecting:
            if self._bus is None or self._bus.is_closed:
                self._bus = await Bus.connect(self._url, name="reknit orders", as_agent=True)
            return self._bus
