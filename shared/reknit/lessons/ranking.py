"""Which lessons bear on a task: BM25 over what each says and the tasks that it came from.

A word of the task counts for less each time that it has brought in a lesson, so that many lessons on
one of its subjects do not crowd out the only one on another. Closeness in meaning, where a model has
measured it, counts as one more word.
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
_UNRELATED = 0.25  # 19 in 20 unrelated lessons are less close
_MEANING_WEIGHT = 200
_UNMEASURED_WEIGHT = 12  # of the words of a lesson that the model has yet to see, in place of its meaning

Closeness = Mapping[str, float]  # from a lesson's id to how close it is to the task, from about 0 to 1
Match = dict[str, float]  # what each word of the task adds to a lesson's score


def rank(
    lessons: Sequence[Lesson], task: str, closeness: Closeness | None = None
) -> tuple[list[Lesson], list[Lesson]]:
    """Return the lessons that match the task's words or meaning, best first; and the rest, newest first."""
    matched = list(zip(_matches(lessons, task), lessons, strict=True))
    for match, lesson in matched:
        if closeness and lesson.id not in closeness:
            if len(match) > 1:  # one word may be chance
                match.update({term: _UNMEASURED_WEIGHT * score for term, score in match.items()})
        elif closeness and (excess := closeness[lesson.id] - _UNRELATED) > 0:
            match[f"~{lesson.id}"] = _MEANING_WEIGHT * excess
    ordered = sorted(matched, key=lambda pair: (math.fsum(pair[0].values()), pair[1].ts), reverse=True)
    return _diversify([pair for pair in ordered if pair[0]]), [
        lesson for match, lesson in ordered if not match
    ]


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
    rarity = {term: math.log(1 + (len(lessons) - n + 0.5) / (n + 0.5)) for term, n in holders.items()}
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
