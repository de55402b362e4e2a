"""The notifier worker: gathers notices for each destination, and starts the sender."""

from collections.abc import AsyncIterator
from functools import partial

from reknit.model.change import Change, Message
from reknit.runtime import Context, Host, Worker
from reknit_services.notifier import capacity, delivery, rules
from reknit_services.notifier.rules import NOTICES, PENDING, Notice, PendingNotices

worker = Worker("notifier", "Tells people what needs them.", owns=[PENDING, capacity.CHECKS])
worker.forgets(PENDING)
worker.runs(delivery.NotificationSender())
worker.runs(capacity.CapacityMonitor())


@worker.beside
async def check_settings(host: Host) -> AsyncIterator[None]:
    delivery.check(host.settings.notify.urls)
    yield


@worker.on(NOTICES, name="gather")
async def gather(ctx: Context, message: Message[Notice]) -> None:
    """Note the news for every replica's destinations, since this one may have none."""

    def add(destination: str, pending: PendingNotices | None) -> Change[PendingNotices] | None:
        return rules.add(pending or PendingNotices(destination), message.body, ctx.now())

    known = {pending.destination for pending in await ctx.scan(PENDING)}
    for destination in known | delivery.destinations(ctx.settings.notify.urls).keys():
        await ctx.update(PENDING, destination, partial(add, destination), once=message.position)
