"""Sending what has gathered. URLs never leave their workspace, so each replica sends to its own."""

import asyncio
from contextlib import suppress
from functools import partial

from reknit.errors import Full
from reknit.runtime import Context
from reknit.runtime.job import Started
from reknit.util import names, tasks
from reknit_services.notifier import rules, sending
from reknit_services.notifier.rules import TRAYS, Tray

_POLL_SECONDS = 0.5


class Delivery:
    name = "deliver"

    async def run(self, ctx: Context, started: Started) -> None:
        urls = sending.destinations(ctx.settings.notify.urls)
        for destination, url in urls.items():
            await _attend(ctx, destination, url)
        started()
        await tasks.race(asyncio.Event().wait(), *(_serve(ctx, *each) for each in urls.items()))


async def _attend(ctx: Context, destination: str, url: str) -> None:
    attend = partial(rules.attend, destination=destination, scheme=sending.scheme(url), now=ctx.now())
    with suppress(Full):  # the worker must start all the same, to say that the bus is full
        await ctx.update(TRAYS, destination, attend)


async def _serve(ctx: Context, destination: str, url: str) -> None:
    while True:
        await _attend(ctx, destination, url)
        sender = names.new_id()
        claim = partial(rules.claim, sender=sender, settings=ctx.settings.notify, now=ctx.now())
        async with ctx.session.working():
            tray = await ctx.amend(TRAYS, destination, claim)
            if tray and tray.sender == sender:
                await tasks.race(_deliver(ctx, tray, url), _keep_claim(ctx, destination, sender))
        await asyncio.sleep(_POLL_SECONDS)


async def _deliver(ctx: Context, tray: Tray, url: str) -> None:
    for title, body in rules.messages(tray, sending.room(url)):
        if await sending.send(url, title, body):
            await ctx.amend(TRAYS, tray.destination, partial(rules.delivered, sent=tray, now=ctx.now()))
            return
    ctx.log.warning("a notification was not delivered; it will be retried", scheme=sending.scheme(url))
    await ctx.amend(TRAYS, tray.destination, partial(rules.failed, now=ctx.now()))


async def _keep_claim(ctx: Context, destination: str, sender: str) -> None:
    while True:
        await asyncio.sleep(rules.CLAIM_SECONDS / 3)
        await ctx.amend(TRAYS, destination, partial(rules.renew, sender=sender, now=ctx.now()))
