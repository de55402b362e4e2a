"""Lists that search, filter, sort and page by their address's query."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from reknit.errors import Rejected
from reknit.model.timeline import RANGES, Range
from reknit.util import times
from reknit_services.console.web import Form

T = TypeVar("T")

Names = str | Iterable[str | None] | None

_PAGE = 50
_CHOICES = 300  # offered for one filter


@dataclass(frozen=True)
class Column:
    heading: str
    sort: str  # the `?sort=` that a click on it asks for
    order: str | None  # "ascending" or "descending", if the list is sorted by it


@dataclass(frozen=True)
class Listing(Generic[T]):
    rows: list[T]
    total: int
    page: int
    pages: int
    choices: dict[str, list[str]]  # for each filter that has any
    columns: list[Column]
    ranges: list[str]  # "" is any time
    range: str
    is_filtered: bool


def range_in(query: Form) -> Range | None:
    name = query.get("range")
    if name and name not in RANGES:
        raise Rejected(f"`range` must be one of {', '.join(RANGES)}.")
    return RANGES.get(name or "")


def listing(
    items: Iterable[T],
    query: Form,
    *,
    text: Callable[[T], str],
    filters: Mapping[str, Callable[[T], Names]],
    columns: Mapping[str, Callable[[T], Any]] | None = None,
    when: Callable[[T], float] | None = None,
    counted: Range | None = None,
) -> Listing[T]:
    """Return one page of the items that a query selects. They keep their order unless it has a `sort`.

    `columns` gives each heading's sort key. `?range=` selects by `when`. A list whose figures are
    `counted` over a range always has one.
    """
    rows = everything = list(items)
    choices = {}
    for name, names_of in filters.items():
        wanted, offered = query.get(name), {it for item in everything for it in _names(names_of(item))}
        if wanted:
            rows = [it for it in rows if wanted in _names(names_of(it))]
        if wanted or offered:
            choices[name] = sorted({*sorted(offered)[:_CHOICES], *_names(wanted)})
    if words := query.get("q", "").lower().split():
        rows = [it for it in rows if all(map(text(it).lower().__contains__, words))]
    span = counted or range_in(query)
    if span and when:
        since = times.now() - span.seconds
        rows = [it for it in rows if when(it) >= since]
    headings = _sort(rows := list(rows), columns or {}, query.get("sort", ""))

    pages, asked = max(-(-len(rows) // _PAGE), 1), query.get("page", "")
    page = min(max(int(asked[:9]) if asked.isdecimal() else 1, 1), pages)
    return Listing(
        rows=rows[(page - 1) * _PAGE : page * _PAGE],
        total=len(rows),
        page=page,
        pages=pages,
        choices=choices,
        columns=headings,
        ranges=[*RANGES] if counted else ["", *RANGES] if when else [],
        range=span.name if span else "",
        is_filtered=len(rows) < len(everything) or any(map(query.get, ("q", *filters))),
    )


def _names(found: Names) -> Iterable[str]:
    return () if not found else (found,) if isinstance(found, str) else filter(None, found)


def _sort(rows: list[T], columns: Mapping[str, Callable[[T], Any]], asked: str) -> list[Column]:
    """Sort the rows in place, and return the headings. A first click puts the largest number first."""
    headings = []
    for heading, key in columns.items():
        name = heading.lower().replace(" ", "_")
        if asked.removeprefix("-") == name:
            rows.sort(key=key, reverse=asked != name)
            order, following = ("ascending", f"-{name}") if asked == name else ("descending", name)
            headings.append(Column(heading, following, order))
        else:
            is_text = bool(rows) and isinstance(key(rows[0]), str)
            headings.append(Column(heading, name if is_text else f"-{name}", None))
    if asked and not any(it.order for it in headings):
        raise Rejected(f"This list has no column {asked.removeprefix('-')[:40]!r} to sort by.")
    return headings
