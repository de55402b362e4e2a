"""Sending pending notifications through Apprise. Each replica sends to its own workspace's URLs."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

from reknit.errors import Full, SettingsError
from reknit.runtime import Context
from reknit.runtime.context import Started
from reknit.settings.operations import ConsoleSettings
from reknit.util import names, paths, tasks
from reknit_services.notifier import rules
from reknit_services.notifier.rules import PENDING, PendingNotices

_LONGEST = 1900  # characters. Apprise cannot know what is behind a plain webhook, and Discord takes 2,000

_POLL_SECONDS = 0.5


def destinations(urls: Iterable[str]) -> dict[str, str]:
    return {sha256(url.encode()).hexdigest()[:12]: url for url in urls}


def scheme(url: str) -> str:
    """Return a URL's scheme, which is the only part that is no secret."""
    return url.partition(":")[0][:20]


def console_address(settings: ConsoleSettings) -> str | None:
    """Return where people reach the console: as set, or else where it listens on this machine."""
    if settings.url:
        return settings.url.rstrip("/")
    try:
        return paths.console_file().read_text().partition("/?")[0]  # without its token
    except OSError:
        return None


def check(urls: Iterable[str]) -> None:
    for number, url in enumerate(urls):
        if not _apprise().add(url):
            raise SettingsError(
                f"reknit.toml: notify.urls.{number}: Apprise cannot use this {scheme(url)}:// URL"
            )


def max_length(url: str) -> int:
    """Return how many characters the service takes in one message."""
    return min(_LONGEST, int(_apprise().instantiate(url).body_maxlen))


async def send(url: str, title: str, body: str) -> bool:
    notifier = _apprise()
    notifier.add(url)
    for service in notifier:  # escaping can lengthen a text that did fit
        if service.overflow_mode == "upstream":
            service.overflow_mode = "truncate"
    # Declared as text, so that a service which takes HTML or Markdown has an error's words escaped.
    return bool(await asyncio.to_thread(notifier.notify, body, title, "warning", "text"))


def _apprise() -> Any:
    try:
        from apprise import Apprise
    except ImportError:
        raise SettingsError("[notify] needs Apprise: install reknit with its `notify` extra") from None
    return Apprise()


class NotificationSender:
    name = "deliver"

    async def run(self, ctx: Context, started: Started) -> None:
        urls = destinations(ctx.settings.notify.urls)
        for destination, url in urls.items():
            await _mark_seen(ctx, destination, url)
        started()
        await tasks.race(asyncio.Event().wait(), *(_serve(ctx, *each) for each in urls.items()))


async def _mark_seen(ctx: Context, destination: str, url: str) -> None:
    rule = partial(rules.mark_seen, destination=destination, scheme=scheme(url), now=ctx.now())
    with suppress(Full):  # the worker must start all the same, to say that the bus is full
        await ctx.update(PENDING, destination, rule)


async def _serve(ctx: Context, destination: str, url: str) -> None:
    while True:
        await _mark_seen(ctx, destination, url)
        sender = names.new_id()
        claim = partial(rules.claim, sender=sender, settings=ctx.settings.notify, now=ctx.now())
        async with ctx.session.working():
            pending = await ctx.amend(PENDING, destination, claim)
            if pending and pending.sender == sender:
                await tasks.race(_deliver(ctx, pending, url), _keep_claim(ctx, destination, sender))
        await asyncio.sleep(_POLL_SECONDS)


async def _deliver(ctx: Context, pending: PendingNotices, url: str) -> None:
    for title, body in rules.messages(pending, max_length(url), console_address(ctx.settings.console)):
        if await send(url, title, body):
            delivered = partial(rules.delivered, sent=pending, now=ctx.now())
            await ctx.amend(PENDING, pending.destination, delivered)
            return
    ctx.log.warning("a notification was not delivered; it will be retried", scheme=scheme(url))
    await ctx.amend(PENDING, pending.destination, partial(rules.failed, now=ctx.now()))


async def _keep_claim(ctx: Context, destination: str, sender: str) -> None:
    while True:
        await asyncio.sleep(rules.CLAIM_SECONDS / 3)
        await ctx.amend(PENDING, destination, partial(rules.renew, sender=sender, now=ctx.now()))
