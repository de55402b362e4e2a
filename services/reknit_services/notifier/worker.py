from collections.abc import AsyncIterator
from functools import partial

from reknit.errors import Stalled
from reknit.model.alerts import AlertRaised
from reknit.model.change import Change, Message
from reknit.runtime import Context, Host, Worker
from reknit.times import HOUR
from reknit_services.notifier import capacity, rules, sending
from reknit_services.notifier.rules import NEWS, TRAYS, News, Tray

worker = Worker("notifier", "Tells people what needs them.", owns=[TRAYS, capacity.CHECKS])

_alerted: dict[tuple[str, str], float] = {}  # in memory, because the bus may have no room for it


@worker.beside
async def check_settings(host: Host) -> AsyncIterator[None]:
    sending.check(host.settings.notify.urls)
    yield


@worker.on(NEWS, name="gather")
async def gather(ctx: Context, message: Message[News]) -> None:
    def add(destination: str, tray: Tray | None) -> Change[Tray] | None:
        return rules.add(tray or Tray(destination), message.body, ctx.settings.notify, ctx.now())

    for destination in sending.destinations(ctx.settings.notify.urls):
        await ctx.update(TRAYS, destination, partial(add, destination), once=message.position)


@worker.on_due(TRAYS)
async def deliver(ctx: Context, tray: Tray) -> None:
    url = sending.destinations(ctx.settings.notify.urls).get(tray.destination)
    if url is None:
        await ctx.delete(TRAYS, tray.destination)
    elif await sending.send(url, *rules.message(tray)):
        done = partial(rules.delivered, sent=tray, settings=ctx.settings.notify, now=ctx.now())
        await ctx.amend(TRAYS, tray.destination, done)
    else:
        ctx.log.warning("a notification was not delivered; it will be retried", scheme=url.partition(":")[0])
        await ctx.amend(TRAYS, tray.destination, partial(rules.failed, now=ctx.now()))


@worker.every(15)
async def watch_capacity(ctx: Context) -> None:
    for place, summary in (await capacity.shortages(ctx)).items():
        key = ctx.workspace_id, place + summary[:15]
        if ctx.now() - _alerted.get(key, 0) > HOUR:
            ctx.log.error(summary)
            if await _raise_alert(ctx, place, summary):
                _alerted[key] = ctx.now()


async def _raise_alert(ctx: Context, place: str, summary: str) -> bool:
    try:
        await ctx.announce(AlertRaised(name=place, summary=summary, kind="capacity"))
    except Stalled:  # there is no room for the alert either, so go round the bus
        return all(
            [await sending.send(url, "reknit: out of room", summary) for url in ctx.settings.notify.urls]
        )
    return True
