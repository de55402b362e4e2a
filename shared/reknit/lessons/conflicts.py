"""Whether two instructions can both be followed, judged from their words alone.

An instruction is read as clauses, each for or against some terms. Two clash clearly when one is for
just what the other is against. They clash unclearly when one may be an exception to the other or its
converse, or when each picks a different thing for the same purpose.
"""

import re
from collections.abc import Set
from functools import lru_cache
from typing import Literal, NamedTuple

from reknit.lessons.terms import terms

Clash = Literal["clear", "unclear"]
Terms = Set[str]  # in the order in which they were said

_PREAMBLE = re.compile(
    r"^(?:(?:no|nope|(?:that's )?wrong|actually|ok|okay)\b\W+)+|"
    r"\b(?:from now on|from here on|going forward|next time|"
    r"in (?:the )?future|any ?more|i told you|make sure|(?:don't|do not|never) forget)\b|"
    r"\b(?:because|since)\b[^.;]*"
)
_AGAINST = r"never|don't|do not|must not|mustn't|should not|shouldn't|avoid|stop|quit|no longer"
_INSTEAD = r"instead of|rather than|in place of|not"
_TURN = re.compile(rf"\b({_AGAINST}|{_INSTEAD}|always|but)\b|[;.](?:\s|$)|,(?= (?:use|prefer)\b)")
_NEXT_PART = re.compile(rf"(?<!e\.g)(?<!i\.e)[.;!]\s|\s[-*]\s|\band (?=(?:always|{_AGAINST})\b)")
_PURPOSE = re.compile(r"\b(?:for|in|when|to|on)\b.*")
_PICKS = re.compile(r"\b(?:use|prefer|choose|indent|format|answer|reply|respond|name|store|sort|wrap)\b")
_EMPTY = frozenset(terms("use using prefer instead only ever must always"))
_IMPLIED = frozenset(terms("indent indentation"))  # "use tabs" leaves this purpose unsaid
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_AMOUNT = re.compile(rf"\b(\d+(?:\.\d+)?|{'|'.join(_NUMBERS)})[ -]?([a-z]{{2,}})")
_SETS_AN_AMOUNT = frozenset(
    terms("round show give keep set format write report print display places exactly")
)
_RIVALS = [
    frozenset(terms(group))
    for group in (
        "tabs spaces",
        "npm pnpm yarn bun",
        "pip uv poetry conda",
        "pytest unittest",
        "rebase merge",
        "metric imperial",
        "celsius fahrenheit",
        "single double",
        "british american",
    )
]


class _Stance(NamedTuple):
    wants: list[Terms]
    forbids: list[Terms]
    picks: bool  # whether it chooses one way, and so shuts out the others


def clash(one: str, other: str) -> Clash | None:
    """Return how two instructions conflict. It is clear only if `one` contradicts every part of `other`."""
    if found := _amounts_clash(one, other):
        return found
    found = _clash(_stance(one), _stance(other))
    if found == "clear" and len(parts := [it for it in _NEXT_PART.split(_plain(other)) if _terms(it)]) > 1:
        return "clear" if all(_clash(_stance(one), _stance(it)) == "clear" for it in parts) else "unclear"
    return found


def _clash(a: _Stance, b: _Stance) -> Clash | None:
    opposed = [(x, y) for p, q in ((a, b), (b, a)) for x in p.wants for y in q.forbids]
    choices = [(x, y) for x in a.wants for y in b.wants] if a.picks and b.picks else []
    if any([*x] == [*y] for x, y in opposed) or any(_are_rivals(x - y, y - x) for x, y in choices):
        return "clear"
    if any(x <= y or y <= x for x, y in opposed):
        return "unclear"
    if any(len(x - y) == len(y - x) == 1 and x & y for x, y in choices):
        return "unclear"
    return None


def _amounts_clash(one: str, other: str) -> Clash | None:
    """Return how two instructions conflict if they want different amounts of one thing, as of decimals."""
    a, b = _amounts(one), _amounts(other)
    if not any(a[unit] != b[unit] for unit in a.keys() & b.keys()):
        return None
    x, y = (set(_terms(_AMOUNT.sub(" ", _with_units(it)))) - _SETS_AN_AMOUNT for it in (one, other))
    if x == y and not _stance(one).forbids and not _stance(other).forbids:
        return "clear"
    return "unclear" if x <= y or y <= x else None


def _amounts(text: str) -> dict[tuple[str, ...], str]:
    found = _AMOUNT.findall(_with_units(text))
    return {terms(unit): str(_NUMBERS.index(n)) if n in _NUMBERS else n for n, unit in found if terms(unit)}


def _with_units(text: str) -> str:
    """Return plain text in which "30s", "10%" and "set it to 50" have a word for their unit."""
    spelled = re.sub(r"(?<=\d) ?%", " percent", re.sub(r"(?<=\d)s\b", " seconds", _plain(text)))
    return re.sub(r"(\b(?:to|of|at) \d+(?:\.\d+)?)\W*$", r"\1 units", spelled)


def _are_rivals(one: Terms, other: Terms) -> bool:
    one, other = one - _IMPLIED, other - _IMPLIED
    return bool(one and other) and any(one | other <= group for group in _RIVALS)


@lru_cache(maxsize=4096)
def _stance(text: str) -> _Stance:
    plain = _plain(text)
    first, *rest = _TURN.split(plain)
    clauses = [(None, first), *zip(rest[::2], rest[1::2], strict=True)]
    clauses = [(turn, words) for turn, words in clauses if _terms(words)]
    # "Use pnpm, not npm, for installs": the purpose, said once, holds for both.
    purposes = [found[0] for _, words in clauses if (found := _PURPOSE.search(words))]
    common = purposes[0] if len(purposes) == 1 else ""
    stance = _Stance([], [], bool(_PICKS.search(plain)))
    for turn, words in clauses:
        side = stance.wants if turn in (None, "always", "but") else stance.forbids
        side.append(_terms(f"{words} {common}"))
    return stance


def _plain(text: str) -> str:
    return _PREAMBLE.sub("", text.casefold().replace("\u2019", "'"))


def _terms(words: str) -> Terms:
    directed = words.replace(" from ", " origin ")  # a word that `terms` would drop
    return dict.fromkeys(term for term in terms(directed) if term not in _EMPTY).keys()
