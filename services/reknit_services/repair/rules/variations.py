"""Inputs that differ a little from captured ones, on which to compare two patches."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from msgspec.structs import replace

from reknit.util import codec
from reknit_services.repair.rules.inputs import Case

_MOST = 40


def of(cases: Sequence[Case]) -> list[Case]:
    """Return variations of all the cases in turn. Each has one value changed, and keeps its type."""
    each = ([replace(case, args=args) for args in islice(_varied(case.args), _MOST)] for case in cases)
    found = {codec.canonical(it.args): it for it in chain.from_iterable(zip_longest(*each)) if it}
    known = {codec.canonical(case.args) for case in cases}
    return [case for key, case in found.items() if key not in known][:_MOST]


def _varied(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (value | {key: other} for other in _varied(inner))
    elif isinstance(value, list):
        yield from (value[1:], value[::-1], value + value[:1])
        for number, inner in enumerate(value[:3]):
            yield from ([*value[:number], other, *value[number + 1 :]] for other in _varied(inner))
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float) and abs(value) < 2**62:
        yield from (value + 1, -value, value * 0)
    elif isinstance(value, str):
        yield from (value.swapcase(), value[:-1], f" {value}")
