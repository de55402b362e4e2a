"""Handing messages to Apprise, which is loaded only if there is somewhere to send them."""

import asyncio
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from reknit.errors import SettingsError

_LONGEST = 1900  # characters. Apprise cannot know what is behind a plain webhook, and Discord takes 2,000


def destinations(urls: Iterable[str]) -> dict[str, str]:
    return {sha256(url.encode()).hexdigest()[:12]: url for url in urls}


def scheme(url: str) -> str:
    """The part of a URL that is no secret."""
    return url.partition(":")[0][:20]


def check(urls: Iterable[str]) -> None:
    for number, url in enumerate(urls):
        if not _apprise().add(url):
            raise SettingsError(
                f"reknit.toml: notify.urls.{number}: Apprise cannot use this {scheme(url)}:// URL"
            )


def room(url: str) -> int:
    """How many characters the service takes in one message."""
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
