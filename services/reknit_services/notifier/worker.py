from collections.abc import AsyncIterator
from functools import partial

from reknit.model.change import Change, Message
from reknit.runtime import Context, Host, Worker
from reknit_services.notifier import capacity, delivery, rules
from reknit_services.notifier.rules import NEWS, TRAYS, News, Tray

worker = Worker("notifier", "Tells people what needs them.", owns=[TRAYS, capacity.CHECKS])
worker.forgets(TRAYS)
worker.runs(delivery.Delivery())
worker.runs(capacity.Watch())


@worker.beside
async def check_settings(host: Host) -> AsyncIterator[None]:
    delivery.check(host.settings.notify.urls)
    yield


@worker.on(NEWS, name="gather")
async def gather(ctx: Context, message: Message[News]) -> None:
    """Note the news for every replica's destinations, since this one may have none."""

    def add(destination: str, tray: Tray | None) -> Change[Tray] | None:
        return rules.add(tray or Tray(destination), message.body, ctx.now())

    known = {tray.destination for tray in await ctx.scan(TRAYS)}
    for destination in known | delivery.destinations(ctx.settings.notify.urls).keys():
        await ctx.update(TRAYS, destination, partial(add, destination), once=message.position)
