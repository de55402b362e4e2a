"""Which events are sent to people, and how a burst of them becomes one message."""

from collections import Counter

from reknit.model.change import Change
from reknit.model.events import AnyEvent
from reknit.model.places import Record, Table, Topic
from reknit.model.streams import EVENTS
from reknit.settings.operations import NotifySettings
from reknit.util.text import one_line, plural, trim
from reknit.util.times import DAY, HOUR

_LISTED = 15
_FIRST_RETRY = 1
_RETRY_WITH_NEWS = 60  # however long the backoff has grown
_SHORTEN_AFTER = 2  # failures
_KEPT = 7 * DAY

SEEN_SECONDS = 30  # between a replica's notes that it still has a destination's URL
CLAIM_SECONDS = 6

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


class Notice(AnyEvent, kw_only=True):
    again: bool = False


NOTICES = Topic.of(Notice, EVENTS, *(f"reknit.event.{kind}." for kind in _NOUNS))


class PendingNotices(Record):
    """The notices that wait for one destination. Only a replica that has its URL can send them."""

    destination: str  # a digest of its URL, which is a secret
    lines: list[str] = []  # the latest few
    counts: dict[str, int] = {}  # all, by noun
    send_at: float | None = None  # when the first of them came, or when to try again
    sent_at: float = 0
    failures: int = 0
    scheme: str = ""  # of its URL
    seen_at: float = 0  # when a replica last had its URL
    sender: str | None = None  # the replica that is sending now
    claimed_until: float = 0

    def due(self) -> float:
        """Return when to forget a destination that no replica has any more."""
        return max(self.seen_at, self.sent_at, self.send_at or 0) + _KEPT

    def is_attended(self, now: float) -> bool:
        return now - self.seen_at < 3 * SEEN_SECONDS


PENDING = Table("notices", PendingNotices)


def attend(
    tray: PendingNotices | None, destination: str, scheme: str, now: float
) -> Change[PendingNotices] | None:
    """Note that this replica has the destination's URL, so that every replica gathers news for it."""
    tray = tray or PendingNotices(destination)
    if now - tray.seen_at < SEEN_SECONDS:
        return None
    tray.scheme, tray.seen_at = scheme, now
    return Change(tray)


def add(tray: PendingNotices, news: Notice, now: float) -> Change[PendingNotices] | None:
    if news.again or news.ts < now - DAY:
        return None
    noun = _NOUNS[news.type]
    tray.counts[noun] = tray.counts.get(noun, 0) + 1
    tray.lines = [*tray.lines, f"{one_line(news.summary, 400)} (reknit why {news.id})"][-_LISTED:]
    tray.send_at = min(tray.send_at or now, now + _RETRY_WITH_NEWS)
    return Change(tray)


def claim(
    tray: PendingNotices, sender: str, settings: NotifySettings, now: float
) -> Change[PendingNotices] | None:
    """Take the turn to send, if it is time and no other replica with this URL has it."""
    if tray.send_at is None or now < tray.claimed_until:
        return None
    gathering = 0 if tray.failures else settings.gather_seconds
    if now < max(tray.send_at + gathering, tray.sent_at + settings.quiet_seconds):
        return None
    tray.sender = sender
    return renew(tray, sender, now)


def renew(tray: PendingNotices, sender: str, now: float) -> Change[PendingNotices] | None:
    tray.claimed_until = now + CLAIM_SECONDS
    return Change(tray) if tray.sender == sender else None


def messages(tray: PendingNotices, room: int) -> list[tuple[str, str]]:
    """Return titles and bodies of at most `room` characters together, to try until one is accepted.

    A service that keeps refusing may object to the length or to one line, so shorter ones follow.
    """
    title = "reknit: " + ", ".join(plural(count, noun) for noun, count in tray.counts.items())
    title, total = trim(title, room // 2), sum(tray.counts.values())

    def body(most: int) -> str:
        room_left = room - len(title) - 2
        for listed in range(min(most, len(tray.lines)), 0, -1):
            more = [f"and {total - listed:,} more; the console lists them"] * (total > listed)
            text = "\n".join([*tray.lines[-listed:], *more])
            if len(text) <= room_left or listed == 1:
                return trim(text, room_left) if len(text) > room_left else text
        return "The console lists them."

    sizes = (_LISTED, 1, 0) if tray.failures >= _SHORTEN_AFTER else (_LISTED,)
    return list(dict.fromkeys((title, body(most)) for most in sizes))


def delivered(tray: PendingNotices, sent: PendingNotices, now: float) -> Change[PendingNotices]:
    """Drop the notices that were sent. Those that arrived meanwhile stay for the next message."""
    tray.counts = dict(Counter(tray.counts) - Counter(sent.counts))
    tray.lines = [line for line in tray.lines if line not in sent.lines]
    tray.send_at, tray.sent_at, tray.failures = now if tray.counts else None, now, 0
    tray.sender, tray.claimed_until = None, 0
    return Change(tray)


def failed(tray: PendingNotices, now: float) -> Change[PendingNotices]:
    tray.send_at = now + min(_FIRST_RETRY * 2 ** min(tray.failures, 20), HOUR)
    tray.failures += 1
    tray.sender, tray.claimed_until = None, 0
    return Change(tray)
