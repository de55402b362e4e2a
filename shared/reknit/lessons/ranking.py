"""Which lessons bear on a task, by shared words (BM25) and, where a model has measured it, by meaning.

A word of the task counts for less each time that it has brought in a lesson, so that many lessons on one of
its subjects do not crowd out the only one on another. The weights and thresholds were chosen on the real sets
that `tests/benchmarks/retrieval.py` reads.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from reknit.lessons.terms import terms
from reknit.model.lessons import Lesson

_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75
_TASK_CHARACTERS = 4000
_REPEAT_DISCOUNT = 0.5
_DIVERSE_PLACES = 10  # places that are filled one by one
_CANDIDATES = 300  # for those places
_FEWEST_LESSONS = 40  # a word's rarity is judged as if there were at least this many
_FEWEST_WORDS = 4

_WORDS_WEIGHT = 0.7  # against a closeness in meaning of 1
_BY_WORDS_ALONE = 0.125  # the least score of a match that no model has measured: about one rare word
_RUNNERS_UP, _RUNNER_UP_SCORE = 4, 0.2  # after one clear match, these may still be the lesson that is needed

Closeness = Mapping[str, float]  # from a lesson's id to how close it is to the task, from about 0 to 1
Match = dict[str, float]  # what each word of the task adds to a lesson's score


def rank(
    lessons: Sequence[Lesson], task: str, closeness: Closeness | None = None
) -> tuple[list[Lesson], list[Lesson]]:
    """Return the lessons that bear on a task, best first; and the rest, the nearest or newest first."""
    matched, needed = list(zip(_matches(lessons, task), lessons, strict=True)), _clear_match(len(lessons))
    for match, lesson in matched:
        if closeness and lesson.id in closeness:
            match[f"~{lesson.id}"] = closeness[lesson.id]
        else:
            match.update({term: score * needed / _BY_WORDS_ALONE for term, score in match.items()})
    scores = {lesson.id: math.fsum(match.values()) for match, lesson in matched}
    matched.sort(key=lambda pair: (scores[pair[1].id], pair[1].ts), reverse=True)
    count = sum(score >= needed for score in scores.values())
    if count:
        count = max(count, min(1 + _RUNNERS_UP, sum(score >= _RUNNER_UP_SCORE for score in scores.values())))
    return _diversify(matched[:count]), [lesson for _, lesson in matched[count:]]


def _clear_match(lessons: int) -> float:
    """Return the score that an unrelated task seldom gives any of this many lessons."""
    return min(max(0.15 + 0.062 * math.log(lessons or 1), 0.3), 0.52)


def _diversify(waiting: list[tuple[Match, Lesson]]) -> list[Lesson]:
    used: Counter[str] = Counter()

    def worth(place: int) -> float:
        return math.fsum(score * _REPEAT_DISCOUNT ** used[term] for term, score in waiting[place][0].items())

    chosen: list[Lesson] = []
    while waiting and len(chosen) < _DIVERSE_PLACES:
        match, lesson = waiting.pop(max(range(min(len(waiting), _CANDIDATES)), key=worth))
        used.update(match.keys())
        chosen.append(lesson)
    return chosen + [lesson for _, lesson in waiting]


def _matches(lessons: Sequence[Lesson], task: str) -> list[Match]:
    wanted = frozenset(terms(task[:_TASK_CHARACTERS]))
    documents = [terms(searchable_text(lesson)) for lesson in lessons]
    shared = [wanted.intersection(document) for document in documents]
    holders = Counter(term for words in shared for term in words)
    among = max(len(lessons), _FEWEST_LESSONS)
    scale = _WORDS_WEIGHT / math.log(among + 1) / math.sqrt(max(len(wanted), _FEWEST_WORDS))
    rarity = {term: scale * math.log(1 + (among - n + 0.5) / (n + 0.5)) for term, n in holders.items()}
    usual_length = sum(map(len, documents)) / max(len(documents), 1) or 1

    def match(document: tuple[str, ...], words: frozenset[str]) -> Match:
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * len(document) / usual_length)
        return {term: rarity[term] / (1 + damping / document.count(term)) for term in words}

    return list(map(match, documents, shared))


def searchable_text(lesson: Lesson) -> str:
    """Return the text by which a lesson is found. Stock wording would match anything, so it is left out."""
    said = lesson.error or lesson.reason or lesson.text
    parts = (*lesson.tasks[-1:], said, lesson.note, lesson.skill, *lesson.tasks[:-1])
    return "\n".join(filter(None, parts))
