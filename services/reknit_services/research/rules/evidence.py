"""Drawing findings from pages, and keeping only the citations that the pages bear out."""

import re
from collections.abc import Iterable, Mapping, Sequence

from reknit.lessons.terms import terms
from reknit.model.research import Claim, Decision, Findings, Risk, Source
from reknit_services.research.rules.page_text import Page

Fetched = Mapping[str, Page | str]
"""From an address to its page, or to why there is none."""

_PER_PAGE = 4
_ALIKE = 0.6
_NEGATION = re.compile(r"\b(?:not|never|no|cannot|avoid)\b|n['\u2019]t\b", re.I)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_ADVICE = re.compile(r"\b(?:should|must|always|prefer|recommend\w*)\b|^(?:use|keep|check|set|make)\b", re.I)
_DANGER = re.compile(r"\b(?:risk|danger|pitfall|beware|warning|mistake|fail|break|unsafe|corrupt)\w*", re.I)
_GRAVE = re.compile(r"\b(?:secur|vulnerab|inject|leak|corrupt|data loss)", re.I)
_POLARITY = frozenset(terms("never always cannot avoid don doesn must"))


def draw(task: str, pages: Sequence[Page], found_by: Mapping[str, str]) -> Findings:
    """Draw findings with no model. Each is a sentence that bears on the task, in its source's words."""
    topic = set(terms(task))
    claims: list[Claim] = []
    for page in pages:
        query = found_by.get(page.url, "")
        for sentence in _most_relevant(page, topic | set(terms(query)), topic):
            source = Source(url=page.url, title=page.title, quote=sentence)
            if not any(_alike(sentence, claim.text) for claim in claims):
                claims.append(Claim(text=sentence, sources=[source], query=query))
    for claim in claims:
        _cross_check(claim, pages)
    claims.sort(key=lambda claim: -len(claim.sources))
    dangers = [claim for claim in claims if _DANGER.search(claim.text)]
    advice = [claim for claim in claims if _ADVICE.search(claim.text) and not claim.against]
    return Findings(
        claims=claims,
        decisions=[_decision(claim) for claim in advice[:5]],
        risks=[_risk(claim, advice) for claim in dangers[:5]],
    )


def unanswered(questions: Iterable[str], findings: Findings) -> list[str]:
    said = [set(terms(claim.text)) for claim in findings.statements if claim.sources]
    return [text for text in questions if not any(len(words & set(terms(text))) >= 2 for words in said)]


def check(findings: Findings, fetched: Fetched) -> list[str]:
    """Strike out the citations that do not hold, and return why. One text at two addresses is one source."""
    refused: dict[str, None] = {}
    first: dict[str, Page] = {}

    def holding(sources: list[Source]) -> list[Source]:
        kept: dict[str, Source] = {}
        for source in sources:
            page = fetched.get(source.url, "it was not fetched: there are too many pages")
            if isinstance(page, str):
                refused[f"{source.url}: {page}"] = None
            elif objection := page.objection_to(source.quote):
                refused[f"{source.url}: {objection}"] = None
            else:
                page = first.setdefault(page.url.partition("?")[0], first.setdefault(page.letters, page))
                kept.setdefault(page.url, Source(url=page.url, title=page.title, quote=source.quote))
        return list(kept.values())

    for statement in findings.statements:
        statement.sources, statement.against = holding(statement.sources), holding(statement.against)
    return list(refused)


def _most_relevant(page: Page, wanted: set[str], topic: set[str]) -> list[str]:
    def worth(sentence: str) -> int:
        useful = bool(_ADVICE.search(sentence)) + bool(_DANGER.search(sentence))
        return len(wanted & set(terms(sentence))) + useful

    relevant = [text for text in page.sentences if topic & set(terms(text)) and worth(text) >= 2]
    return sorted(relevant, key=worth, reverse=True)[:_PER_PAGE]


def _cross_check(claim: Claim, pages: Sequence[Page]) -> None:
    for page in pages:
        alike = (text for text in page.sentences if _alike(text, claim.text))
        if page.url != claim.sources[0].url and (sentence := next(alike, None)):
            side = claim.against if _disagree(sentence, claim.text) else claim.sources
            side.append(Source(url=page.url, title=page.title, quote=sentence))


def _subject(sentence: str) -> set[str]:
    return {word for word in terms(sentence) if not word.isdigit()} - _POLARITY


def _alike(one: str, other: str) -> bool:
    ours, theirs = _subject(one), _subject(other)
    return len(ours & theirs) >= _ALIKE * max(len(ours | theirs), 1)


def _disagree(one: str, other: str) -> bool:
    ours, theirs = set(_NUMBER.findall(one)), set(_NUMBER.findall(other))
    opposed = bool(_NEGATION.search(one)) != bool(_NEGATION.search(other))
    return opposed or bool(ours - theirs and theirs - ours)


def _decision(claim: Claim) -> Decision:
    rationale = f"Advised by {len(claim.sources)} of the pages read, and opposed by none"
    return Decision(text=claim.text, sources=claim.sources, query=claim.query, rationale=rationale)


def _risk(claim: Claim, advice: Sequence[Claim]) -> Risk:
    """Make a risk, whose mitigation is the advice that has most words in common with it."""
    nearest = max(advice, key=lambda other: len(_subject(other.text) & _subject(claim.text)), default=None)
    return Risk(
        text=claim.text,
        sources=claim.sources,
        query=claim.query,
        severity="High" if _GRAVE.search(claim.text) else "Medium",
        mitigation=nearest.text if nearest else "",
    )
