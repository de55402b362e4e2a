"""A fetched page, as the text that a reader would see."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from html.parser import HTMLParser

_UNSEEN = {"script", "style", "noscript", "template", "svg", "nav", "footer"}
_INLINE = {"a", "abbr", "b", "code", "em", "i", "kbd", "mark", "small", "span", "strong", "sub", "sup", "tt"}
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?=[^a-z])|\n")
_SHORTEST_QUOTE = 20  # letters and digits; fewer could be found on any page


@dataclass(frozen=True)
class Page:
    url: str  # after redirects
    title: str
    text: str

    @cached_property
    def letters(self) -> str:
        return _letters(self.text)

    @cached_property
    def sentences(self) -> list[str]:
        found = (text.strip() for text in _SENTENCE_END.split(self.text))
        return [text for text in dict.fromkeys(found) if 30 <= len(text) <= 400 and text[-1] in ".!"][:3000]

    def objection_to(self, quote: str) -> str | None:
        """Say why a quote is not on the page. Case, spacing and punctuation may differ."""
        wanted = _letters(quote)
        if len(wanted) < _SHORTEST_QUOTE:
            return f"a quote needs at least {_SHORTEST_QUOTE} letters"
        return None if wanted in self.letters else "the quoted words are not on the page"


def read(url: str, text: str, *, html: bool) -> Page:
    if not html:
        return Page(url, "", "\n".join(" ".join(part.split()) for part in re.split(r"\n\s*\n", text)))
    reader = _Reader()
    with suppress(AssertionError, ValueError):  # how the parser gives up on a declaration, or a reference
        reader.feed(f"{text}\n")  # not closed: that would read the rest again for each tag left open
    lines = (" ".join(line.split()) for line in "".join(reader.parts).split("\0"))
    return Page(url, " ".join(reader.title.split())[:200], "\n".join(filter(None, lines)))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.title = ""
        self._inside: str | None = None

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if not self._inside and (tag in _UNSEEN or tag == "title"):
            self._inside = tag
        self._end_line(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag == self._inside:
            self._inside = None
        self._end_line(tag)

    def handle_data(self, data: str) -> None:
        if self._inside == "title":
            self.title += data
        elif not self._inside:
            self.parts.append(data)

    def _end_line(self, tag: str) -> None:
        if tag not in _INLINE:
            self.parts.append("\0")
