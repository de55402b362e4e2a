"""Which events are sent to people, and how a burst of them becomes one message."""

from collections import Counter
from urllib.parse import quote

from reknit.model.change import Change
from reknit.model.events import AnyEvent
from reknit.model.places import Record, Table, Topic
from reknit.model.streams import EVENTS
from reknit.settings.operations import NotifySettings
from reknit.util import names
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
    kind: str | None = None  # of an alert
    skill: str | None = None
    incident: str | None = None
    ticket_id: str | None = None
    proposal: str | None = None
    job: str | None = None
    evolution: str | None = None

    @property
    def page(self) -> str:
        """The path of the console's page on which to deal with it."""
        sections = {"evolutions": self.evolution, "builds": self.job, "incidents": self.incident}
        sections |= {"skills": self.skill} if self.type == "circuit.opened" else {"tickets": self.ticket_id}
        if self.kind in ("velocity", "outage"):
            sections["skills"] = self.name
        elif self.kind in ("persistent", "credentials", "credit") and self.refs:
            sections["find"] = self.refs[0]  # an error or an order
        for section, name in sections.items():
            if name:
                return f"/{section}/{names.escape(name)}"
        if self.proposal:
            return f"/proposals?q={quote(self.proposal)}"
        return {"capacity": "/fleet", "rules": "/lessons"}.get(self.kind or "", f"/why/{quote(self.id)}")


NOTICES = Topic.of(Notice, EVENTS, *(f"reknit.event.{kind}." for kind in _NOUNS))


class PendingNotices(Record):
    """The notices that wait for one destination. Only a replica that has its URL can send them."""

    destination: str  # a hash of its URL, which is a secret
    lines: list[str] = []  # the latest few
    pages: dict[str, str] = {}  # the console's page for each of those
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


def mark_seen(
    pending: PendingNotices | None, destination: str, scheme: str, now: float
) -> Change[PendingNotices] | None:
    """Note that this replica has the destination's URL, so that every replica gathers news for it."""
    pending = pending or PendingNotices(destination)
    if now - pending.seen_at < SEEN_SECONDS:
        return None
    pending.scheme, pending.seen_at = scheme, now
    return Change(pending)


def add(pending: PendingNotices, notice: Notice, now: float) -> Change[PendingNotices] | None:
    if notice.again or notice.ts < now - DAY:
        return None
    noun = _NOUNS[notice.type]
    pending.counts[noun] = pending.counts.get(noun, 0) + 1
    line = f"{one_line(notice.summary, 400)} (reknit why {notice.id})"
    pending.lines = [*pending.lines, line][-_LISTED:]
    pending.pages = {
        it: page for it, page in (pending.pages | {line: notice.page}).items() if it in pending.lines
    }
    pending.send_at = min(pending.send_at or now, now + _RETRY_WITH_NEWS)
    return Change(pending)


def claim(
    pending: PendingNotices, sender: str, settings: NotifySettings, now: float
) -> Change[PendingNotices] | None:
    """Take the turn to send, if it is time and no other replica with this URL has it."""
    if pending.send_at is None or now < pending.claimed_until:
        return None
    gathering = 0 if pending.failures else settings.gather_seconds
    if now < max(pending.send_at + gathering, pending.sent_at + settings.quiet_seconds):
        return None
    pending.sender = sender
    return renew(pending, sender, now)


def renew(pending: PendingNotices, sender: str, now: float) -> Change[PendingNotices] | None:
    pending.claimed_until = now + CLAIM_SECONDS
    return Change(pending) if pending.sender == sender else None


def messages(pending: PendingNotices, max_length: int, console: str | None = None) -> list[tuple[str, str]]:
    """Return titles and bodies of at most `max_length` characters together, to try in turn.

    A service that keeps refusing may object to the length or to one line, so shorter ones follow. Each line
    ends with a link, given the address of the `console`.
    """
    title = "reknit: " + ", ".join(plural(count, noun) for noun, count in pending.counts.items())
    title, total = trim(title, max_length // 2), sum(pending.counts.values())

    lines = [f"{it} {console}{pending.pages.get(it, '/')}" if console else it for it in pending.lines]
    rest = f"the console lists them: {console}/" if console else "the console lists them"

    def body(most: int) -> str:
        body_length = max_length - len(title) - 2
        for listed in range(min(most, len(pending.lines)), 0, -1):
            more = [f"and {total - listed:,} more; {rest}"] * (total > listed)
            text = "\n".join([*lines[-listed:], *more])
            if len(text) <= body_length or listed == 1:
                return trim(text, body_length) if len(text) > body_length else text
        return f"The console lists them: {console}/" if console else "The console lists them."

    sizes = (_LISTED, 1, 0) if pending.failures >= _SHORTEN_AFTER else (_LISTED,)
    return list(dict.fromkeys((title, body(most)) for most in sizes))


def delivered(pending: PendingNotices, sent: PendingNotices, now: float) -> Change[PendingNotices]:
    """Drop the notices that were sent. Those that arrived meanwhile stay for the next message."""
    pending.counts = dict(Counter(pending.counts) - Counter(sent.counts))
    pending.lines = [line for line in pending.lines if line not in sent.lines]
    pending.send_at, pending.sent_at, pending.failures = now if pending.counts else None, now, 0
    pending.sender, pending.claimed_until = None, 0
    return Change(pending)


def failed(pending: PendingNotices, now: float) -> Change[PendingNotices]:
    pending.send_at = now + min(_FIRST_RETRY * 2 ** min(pending.failures, 20), HOUR)
    pending.failures += 1
    pending.sender, pending.claimed_until = None, 0
    return Change(pending)
