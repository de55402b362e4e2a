"""Whether a task needs research, what to ask, and which results to read."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from reknit.lessons.terms import terms
from reknit.model.research import Inquiry

DEEP_READS = 5

_ASKED_FOR = re.compile(
    r"\bresearch (?:(?:\w+ )?first|and)\b|^\W*research\b|\bdone (?:right|properly)\b|\bbest practices?\b",
    re.I,
)
_UNSURE = re.compile(r"\?|\b(?:not sure|unsure|unclear|ambiguous|conflicting|contradict\w*|tbd)\b", re.I)
_TECHNOLOGY = re.compile(
    r"\b(?i:using|via|integrate with|migrate to)\s+(?:the\s+|an?\s+)?([A-Za-z][\w.+-]*\w)"
    r"|\b([A-Za-z][\w.+-]+)\s+(?:API|SDK|library|framework|protocol|package)\b"
    r"|\b([A-Z]+[a-z]+[A-Z]\w*|RFC ?\d+)|https?://([\w.-]*\w)"
)
_PLAIN = frozenset(terms("new existing current public same own standard only"))
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n+")
_ANGLES = (
    ("What are the best practices for: {}?", "{} best practices", "{} official documentation"),
    ("How do others implement: {}?", "{} implementation examples", "{} patterns {year}"),
    ("What goes wrong with: {}?", "{} pitfalls risks", "{} common mistakes {year}"),
)
_FORUMS = re.compile(r"(?:^|\.)(?:stackoverflow|stackexchange|reddit|quora|ycombinator|forums?|discuss)\.")
_BLOGS = re.compile(r"(?:^|[./])(?:blogs?|medium|substack|dev\.to|hashnode)[./]")
_DOCS = re.compile(r"^(?:docs?|developers?|spec|learn)\.|readthedocs|rfc-editor|ietf\.org|w3\.org|/docs?/")
_ACADEMIC = re.compile(r"\.edu/|\.ac\.\w+/|arxiv\.org/|acm\.org/|ieee\.org/")


@dataclass(frozen=True)
class Question:
    text: str
    phrasings: tuple[str, ...]


def technologies(task: str) -> set[str]:
    """Return the libraries, APIs and products that a task names."""
    named = {name for groups in _TECHNOLOGY.findall(task) for name in groups if name}
    return {name for name in named if set(terms(name)) - _PLAIN}


def questions(inquiry: Inquiry, familiar: Collection[str], year: int) -> list[Question]:
    """Return what to research. A clear task that names only what is `familiar` needs nothing."""
    if inquiry.questions:
        return [_targeted(text, year) for text in inquiry.questions[:5]]
    sentences = [text for text in _SENTENCE_END.split(inquiry.task.strip()) if text]
    doubts = [_targeted(text, year) for text in sentences if _UNSURE.search(text)]
    new = sorted(technologies(inquiry.task) - set(familiar))
    if inquiry.if_needed and not (new or _ASKED_FOR.search(inquiry.task)):
        return doubts[:5]
    subjects = [rest for text in sentences if terms(rest := _ASKED_FOR.sub("", text))]
    topic = _keywords(subjects[0] if subjects else inquiry.task)
    general = [
        Question(text.format(topic), tuple(phrasing.format(topic, year=year) for phrasing in phrasings))
        for text, *phrasings in _ANGLES
    ]
    return [*general, *doubts, *(_targeted(f"How is {name} used?", year) for name in new)][:5]


def ranked(results: Iterable[Sequence[str]], official: Collection[str]) -> list[str]:
    """Order the addresses in lists of results by authority, then by how often and how high they came."""
    votes: Counter[str] = Counter()
    for urls in results:
        for place, url in enumerate(urls):
            votes[url.partition("#")[0]] += 100 // (place + 2)
    return sorted(votes, key=lambda url: (_authority(url, official), -votes[url]))


def _authority(url: str, official: Collection[str]) -> int:
    try:
        parts = urlsplit(url)
    except ValueError:
        return 6
    host = parts.hostname or ""
    if any(f".{host}".endswith(f".{domain}") for domain in official):
        return 0
    tiers = ((_FORUMS, 5), (_BLOGS, 4), (_DOCS, 1), (_ACADEMIC, 2))
    return next((tier for pattern, tier in tiers if pattern.search(f"{host}{parts.path}/")), 3)


def _targeted(text: str, year: int) -> Question:
    text = " ".join(text.split())[:300]
    return Question(text, (text, f"{_keywords(text)} documentation", f"{_keywords(text)} {year}"))


def _keywords(text: str) -> str:
    return " ".join([word.strip(".,:;?!\"'") for word in text.split() if terms(word)][:12])[:200]
