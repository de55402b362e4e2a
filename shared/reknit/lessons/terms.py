"""The words of a text that say what it is about."""

import re
from functools import lru_cache

_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"  # scripts without spaces, read in pairs of characters
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ments?|ions?|ings?|ate[sd]?|ating|ie[sd]|e[sd]|(?<!s)s|e|y)$")
_DOUBLED = re.compile(r"(?<=\w\w)([b-df-hj-np-rt-z])\1$")

_COMMON = """a about again all also am an and any are as at be been but by can could d did do does for from
had has have he her here his how i if in into is it its just ll m me my no not now of on or our please re s
she should so some t than that the their them then there these they this those to too us ve very was we were
what when where which while who will with would you your"""
_STOP_WORDS = frozenset(_COMMON.split())


@lru_cache(maxsize=32_768)
def terms(text: str) -> tuple[str, ...]:
    """Return a text's word stems, so that "deploys", "deploying" and "DeploymentError" match."""
    words = (pair or word for pair, word in _WORD.findall(_CAMEL.sub(" ", text).casefold()))
    return tuple(_DOUBLED.sub(r"\1", _ENDING.sub("", word)) for word in words if word not in _STOP_WORDS)
