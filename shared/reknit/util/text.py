"""Reading untrusted text, and making it safe to store and to show."""

import re

TRIMMED = " ...[trimmed]... "

# Control characters but tab and newline, and the marks that reorder text on a screen.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~]|(?<!\w)_|_(?!\w)")
_LIST_ITEM = re.compile(r"^[ \t]*(?:[-*]|\d+[.)])[ \t]+(?:\[.\][ \t]+)?(\S.*)", re.MULTILINE)


def trim(text: str, limit: int) -> str:
    """Fit text into `limit` bytes of valid UTF-8 by cutting out its middle."""
    if len(text) <= limit and text.isascii():
        return text
    ends = text if len(text) <= 2 * limit else text[:limit] + text[-limit:]
    raw = ends.encode(errors="replace")
    if len(raw) <= limit:
        return raw.decode()
    half = max((limit - len(TRIMMED)) // 2, 1)
    return raw[:half].decode(errors="ignore") + TRIMMED + raw[-half:].decode(errors="ignore")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda char: ascii(char[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    return trim(printable(" ".join(text.split())), limit)


def markdown(text: str, limit: int = 200) -> str:
    """Return one line that Markdown shows as it is, not as links, HTML or emphasis."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text, limit))


def fenced(text: str, language: str = "text") -> str:
    """Return a Markdown code block that its content cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def list_items(text: str) -> list[str]:
    """Return the items of a text's Markdown lists, without their check boxes."""
    return [item.rstrip() for item in _LIST_ITEM.findall(text)]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
