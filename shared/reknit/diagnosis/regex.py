"""Regular expressions that are compiled on first use, so that importing the tables costs nothing."""

import re
from functools import cache


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def any_of(choices: str) -> str:
    """Return a group that matches one of the comma-separated choices, which may span lines."""
    return "(?:" + "|".join(choice for choice in re.split(r",\s+", choices.strip()) if choice) + ")"


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
