"""The five checks that a lesson must pass to be applied unasked. They judge words, not meaning."""

import re
from collections.abc import Sequence

from reknit.lessons.terms import terms
from reknit.model.lessons import Lesson
from reknit.model.reflection import Checks
from reknit_services.reflection.rules.signals import Sighting

_ONE_OCCASION = re.compile(
    r"\b(?:for now|this time|this once|right now|just this|for this (?:one|task)|on line \d+)\b|"
    r"\b[0-9a-f]{8}-[0-9a-f]{4}-",
    re.IGNORECASE,
)
_FRAME = frozenset(
    terms(
        "always never don stop doing avoid use make sure ever must need want prefer instead like way thing "
        "things something anything stuff next time future going forward told one right wrong"
    )
)
_PLATITUDES = frozenset(
    terms(
        "good better best careful carefully well properly correctly harder try work code write mistakes bugs"
    )
)


def run(sighting: Sighting, unclear_clashes: Sequence[Lesson]) -> Checks:
    subject = set(terms(sighting.evidence)) - _FRAME
    return Checks(
        reusable=not (sighting.was_said and _ONE_OCCASION.search(sighting.evidence)),
        non_trivial=not subject or bool(subject - _PLATITUDES),
        specific=bool(subject),
        verified=sighting.verified,
        no_conflict=not unclear_clashes,
    )
