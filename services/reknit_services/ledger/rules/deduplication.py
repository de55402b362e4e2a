"""Recognising a call by its `producer` and `seq`, however late it is sent again.

The numbers seen are bits, in pages. A skill's record holds the pages in use, so that a call and its
receipt are stored in one step. Other pages are archived: copied first, then dropped from the record.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import sha256

from reknit.model.calls import Call
from reknit.model.change import Change
from reknit.model.ledger import SkillRecord
from reknit.model.places import Record, Table

_PAGE = 1024
_IN_USE = 16
_ARCHIVE_AT = 48


class Archived(Record):
    key: tuple[str, str]  # skill and page
    bits: str
    expires_at: float

    def due(self) -> float:
        return self.expires_at


ARCHIVE = Table("ledger-receipts", Archived)


def page_of(call: Call) -> str | None:
    return None if call.producer is None or call.seq is None else _page(call.producer, call.seq // _PAGE)


@lru_cache(maxsize=4096)
def _page(producer: str, number: int) -> str:
    return sha256(f"{number}:{producer}".encode()).hexdigest()[:20]


def unseen(record: SkillRecord, calls: list[Call], archived: Mapping[str, str]) -> list[Call]:
    """Return the calls that have no receipt yet, and give them one."""
    pages: dict[str, int] = {}
    fresh = []
    for series in _series(calls):
        seen = 0
        if page := page_of(series[0]):
            if page not in pages:
                pages[page] = int(record.receipts.pop(page, "0"), 16) | int(archived.get(page, "0"), 16)
            first, ones = (series[0].seq or 0) % _PAGE, (1 << len(series)) - 1
            seen = pages[page] >> first & ones
            pages[page] |= ones << first
        fresh += [call for place, call in enumerate(series) if not seen >> place & 1] if seen else series
    record.receipts.update((page, f"{bits:x}") for page, bits in pages.items())  # the most recent last
    return fresh


def _series(calls: list[Call]) -> Iterator[list[Call]]:
    """Group calls that one producer numbered in a row on one page, or that have no number."""
    series: list[Call] = []
    producer = following = None
    for call in calls:
        seq = call.seq
        if series and (seq != following or call.producer != producer or (seq and not seq % _PAGE)):
            yield series
            series = []
        series.append(call)
        producer, following = call.producer, None if seq is None else seq + 1
    if series:
        yield series


def surplus(record: SkillRecord) -> dict[str, str]:
    pages = list(record.receipts.items())
    return dict(pages[:-_IN_USE]) if len(pages) > _ARCHIVE_AT else {}


def archive(stored: Archived | None, page: Archived) -> Change[Archived]:
    bits = int(page.bits, 16) | int(stored.bits if stored else "0", 16)
    return Change(Archived(page.key, f"{bits:x}", page.expires_at))


def drop(record: SkillRecord | None, archived: Mapping[str, str]) -> Change[SkillRecord] | None:
    if record is None:
        return None
    record.receipts = {page: bits for page, bits in record.receipts.items() if archived.get(page) != bits}
    record.archived += 1
    return Change(record)
