"""What is worth a message, and how a storm becomes one."""

from collections import Counter

from reknit.model.change import Change
from reknit.model.events import AnyEvent
from reknit.model.places import Record, Table, Topic
from reknit.model.streams import EVENTS
from reknit.settings.operations import NotifySettings
from reknit.text import plural
from reknit.times import DAY, HOUR

_LISTED = 15
_FIRST_RETRY = 1

_NOUNS = {
    "circuit.opened": "quarantine",
    "incident.escalated": "incident",
    "alert.raised": "alert",
    "repair.reverted": "rollback",
    "repair.blocked": "blocked repair",
    "repair.proposed": "approval",
    "repair.needs_review": "approval",
    "proposal.opened": "approval",
    "job.waiting": "approval",
    "evolution.blocked": "blocked evolution",
}


class News(AnyEvent, kw_only=True):
    again: bool = False


NEWS = Topic.of(News, EVENTS, *(f"reknit.event.{kind}." for kind in _NOUNS))


class Tray(Record):
    """What one destination has yet to be told."""

    destination: str  # a digest of its URL, which is a secret
    lines: list[str] = []  # the first few
    counts: dict[str, int] = {}  # all, by noun
    send_at: float | None = None
    sent_at: float = 0
    failures: int = 0

    def due(self) -> float | None:
        return self.send_at


TRAYS = Table("notices", Tray)


def add(tray: Tray, news: News, settings: NotifySettings, now: float) -> Change[Tray] | None:
    if news.again or news.ts < now - DAY:
        return None
    noun = _NOUNS[news.type]
    tray.counts[noun] = tray.counts.get(noun, 0) + 1
    tray.lines = [*tray.lines, f"{news.summary} (reknit why {news.id})"][:_LISTED]
    tray.send_at = tray.send_at or max(now + settings.gather_seconds, tray.sent_at + settings.quiet_seconds)
    return Change(tray)


def message(tray: Tray) -> tuple[str, str]:
    """A title and a body."""
    more = sum(tray.counts.values()) - len(tray.lines)
    lines = [*tray.lines, f"and {more:,} more; the console lists them"] if more else tray.lines
    return "reknit: " + ", ".join(plural(count, noun) for noun, count in tray.counts.items()), "\n".join(
        lines
    )


def delivered(tray: Tray, sent: Tray, settings: NotifySettings, now: float) -> Change[Tray]:
    """What arrived while the message was on its way stays for the next."""
    counts = dict(Counter(tray.counts) - Counter(sent.counts))
    send_at = now + settings.quiet_seconds if counts else None
    return Change(Tray(tray.destination, tray.lines[len(sent.lines) :], counts, send_at, sent_at=now))


def failed(tray: Tray, now: float) -> Change[Tray]:
    tray.send_at = now + min(_FIRST_RETRY * 2 ** min(tray.failures, 20), HOUR)
    tray.failures += 1
    return Change(tray)
