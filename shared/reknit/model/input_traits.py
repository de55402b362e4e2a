"""Describing inputs in a few words each, so that those which fail can be compared with those which pass."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from reknit.model.ledger import Traits
from reknit.util import codec
from reknit.util.bounded_json import shape
from reknit.util.text import trim

_ARGUMENTS = 20
_LONGEST_VALUE = 60
_KEPT = 120
_FADE_AT = 2000  # calls, at which all counts are halved, so that the recent ones weigh more

_KINDS = {str: "text", int: "a number", float: "a number", bool: "a boolean", list: "a list"}


def of(inputs: Iterable[Any]) -> Traits | None:
    described = [list(_traits(args)) for args in inputs]
    counts = Counter(trait for traits in described for trait in traits)
    return Traits(len(described), dict(counts.most_common(_KEPT))) if described else None


def add(total: Traits, more: Traits | None) -> None:
    if more:
        calls, counts = total.calls + more.calls, Counter(total.counts) + Counter(more.counts)
        divisor = 2 if calls >= _FADE_AT else 1
        total.calls = calls // divisor
        total.counts = {trait: count // divisor for trait, count in counts.most_common(_KEPT)}


def read(trait: str) -> tuple[str, str]:
    """Return the argument, and its value as JSON or else its shape."""
    argument, description = codec.loads(trait)
    return argument, description


def _traits(args: Any) -> Iterator[str]:
    named = args if isinstance(args, dict) else {"input": args}
    for argument, value in islice(named.items(), _ARGUMENTS):
        for description in _descriptions(value):
            yield codec.encode((trim(argument, 80), description)).decode()


def _descriptions(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield trim(shape(value), 200)
        return
    if len(literal := codec.encode(value)) <= _LONGEST_VALUE:
        yield literal.decode()
    if kind := _KINDS.get(type(value)):
        yield kind
