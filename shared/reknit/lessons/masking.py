"""Taking one caller's task and arguments out of text that other callers will be told."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from reknit.lessons.terms import terms

_READ = 4000  # characters of a task or a value
_VALUES = 200
_RUN = 4  # words in a row that make a quotation
_RUN_TERMS = 3  # of which this many must say something
_SHORTEST = 3

_WORD = re.compile(r"[^\W_]+")
_QUOTED = re.compile(r"""(?<!\w)(['"`])([^'"`\n]+)\1(?!\w)""")
_NAME = re.compile(
    r"(?<=[\w,] )[A-Z][a-z]+\b"  # inside a sentence
    r"""|(?<=['"])[A-Z][a-z]+\b(?! [a-z])"""  # in quotes, where it begins no sentence
    r"|(?<![\w-])(?=[\w-]{0,40}\d{4})[\w-]+"  # an id
)


def without_wording(text: str, source: str, placeholder: str) -> str:
    """Replace each passage that repeats several words in a row of `source`, in any case and spacing."""
    said = [word.casefold() for word in _WORD.findall(source[:_READ])]
    runs = {tuple(said[at : at + _RUN]) for at in range(len(said) - _RUN + 1)}
    words = list(_WORD.finditer(text))
    folded = [word[0].casefold() for word in words]
    passages: list[list[int]] = []  # the first and last word of each
    for at in range(len(words) - _RUN + 1):
        if tuple(folded[at : at + _RUN]) in runs:
            if not passages or passages[-1][1] < at:
                passages.append([at, at])
            passages[-1][1] = at + _RUN - 1
    for first, last in reversed(passages):
        if len(terms(" ".join(folded[first : last + 1]))) >= _RUN_TERMS:
            text = f"{text[: words[first].start()]}{placeholder}{text[words[last].end() :]}"
    return text


def without_task(text: str, task: str) -> str:
    """Return an error or a note without the wording of its task, or the names and ids in that."""
    text = without_wording(text, task, "[the task]")
    for name in sorted(set(_NAME.findall(task[:_READ])), key=len, reverse=True):
        text = _without(text, name, "[a name]") if terms(name) else text
    return text


def without_arguments(error: str, arguments: Any) -> str:
    """Return an error with `<name>` wherever it repeats an argument, or quotes a part of one."""
    for name, value in sorted(islice(_leaves(arguments, "input"), _VALUES), key=lambda it: -len(it[1])):
        placeholder = f"<{name}>"
        error = without_wording(_without(error, value, placeholder), value, placeholder)
        for mark, part in _QUOTED.findall(error):
            if len(part) >= _SHORTEST and _whole(part).search(value):
                error = error.replace(f"{mark}{part}{mark}", f"{mark}{placeholder}{mark}")
    return error


def _without(text: str, value: str, placeholder: str) -> str:
    return _whole(value).sub(lambda _: placeholder, text) if value.casefold() in text.casefold() else text


def _whole(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_])(?<!<){re.escape(value)}(?![^\W_])", re.IGNORECASE)


def _leaves(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, key if re.fullmatch(r"[a-z]\w{0,30}", str(key)) else name)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _leaves(inner, name)
    elif type(value) in (str, int, float) and len(text := str(value).strip()[:_READ]) >= _SHORTEST:
        yield name, text
