"""Recognising a call by its `producer` and `seq`, however late it is sent again.

The numbers seen are bits, in pages. An account holds the pages in use, so that a call and its
receipt are stored in one step. Other pages are archived: copied first, then dropped from the account.
"""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256

from reknit.model.calls import Call
from reknit.model.change import Change
from reknit.model.ledger import Account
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


def unseen(account: Account, calls: list[Call], archived: Mapping[str, str]) -> list[Call]:
    """The calls that have no receipt yet. They get one."""
    pages: dict[str, int] = {}
    fresh = []
    for call in calls:
        if call.producer is not None and (page := page_of(call)):
            if page not in pages:
                pages[page] = int(account.receipts.pop(page, "0"), 16) | int(archived.get(page, "0"), 16)
            bit = 1 << (call.seq or 0) % _PAGE
            if pages[page] & bit:
                continue
            pages[page] |= bit
        fresh.append(call)
    account.receipts.update((page, f"{bits:x}") for page, bits in pages.items())  # the most recent last
    return fresh


def surplus(account: Account) -> dict[str, str]:
    pages = list(account.receipts.items())
    return dict(pages[:-_IN_USE]) if len(pages) > _ARCHIVE_AT else {}


def archive(stored: Archived | None, page: Archived) -> Change[Archived]:
    bits = int(page.bits, 16) | int(stored.bits if stored else "0", 16)
    return Change(Archived(page.key, f"{bits:x}", page.expires_at))


def drop(account: Account | None, archived: Mapping[str, str]) -> Change[Account] | None:
    if account is None:
        return None
    account.receipts = {page: bits for page, bits in account.receipts.items() if archived.get(page) != bits}
    account.archived += 1
    return Change(account)
