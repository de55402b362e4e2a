"""Separating what an error says from the data that it quotes or mentions."""

import re

from reknit.diagnosis.languages import in_western_form
from reknit.diagnosis.regex import any_of, compiled

QUOTED = (
    r"""(?<![\w\\])b?(?:'((?:\\.|[^'\\\n]|(?<=\w)'(?=\w)){0,600}+)'|"((?:\\.|[^"\\\n]){0,600}+)\""""
    r"""|`([^`'\n]{0,200}+)[`']|[\u2018\u201c]([^\u2019\u201d\n]{0,200}+)[\u2019\u201d])"""
)

_ERROR_FIELDS = any_of(r"""
    message, msg, errors?, err, error_?(?:code|message|type|description), details?, reason, description,
    code, type, status, cause, desc, body, response, stderr
""")
_ERROR_FIELD = rf"""(?i:(?<![a-z]){_ERROR_FIELDS}(?:['"] ?[:=]| =|=) ?\[?|message: |`Err` value: )"""
_ARGUMENT = r"(?:(?:Error|Exception)\(|(?:^|\()(?:-?\d{1,6}|'\w{5}'), |^\(|\b[45]\d\d:? )"

_ERROR_PAGE = r"<(?:title|h1)>([45]\d\d [\w -]{1,40})<"
_ECHOES = any_of(r"""
    Command '.*'(?= (?:returned|timed|died)),
    (?m:^ {0,8}(?:LINE \d+:|\[SQL:|\[parameters:|Command failed:).*),
    (?m:^.*\n[ \t]*+\^++$), (?<![\w+.-])[a-z][\w+.-]{1,20}://[^\s'"<>)]*+, (?m:^HTTP response headers.*)
""")
_NAMES = any_of(r"""
    (?<![\w.~/\\-])(?!i/o|I/O|HTTP/)(?:[A-Za-z]:\\|[\w.~@-]{0,99}+/)[^\s'":;()\[\]]++,
    (?<![\w-])--?[a-z][\w-]*+, (?<![\w.])[a-z_]\w{0,80}+\(\), \btest_\w++,
    (?<![\w:])[A-Z]\w{0,40}+(?:::\w++)++(?= module),
    (?<![\w.-])[\w-]{1,80}+(?:\.[a-z_][\w-]{0,80}+)++(?:\.(?=[A-Z]))?,
    \b(?!(?i:code|type|status|reason|err|msg|message|kind|http|sqlstate|desc))\w{1,40}+=[^\s)]*+
""")
_BETWEEN_WORDS = r"_|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
_CANNOT = r"\b(?:can't|can not|could ?n[o']t|unable to|failed to)\b"


def content(quoted: re.Match[str]) -> str:
    return quoted[quoted.lastindex or 0]


def before(match: re.Match[str]) -> str:
    return match.string[max(match.start() - 40, 0) : match.start()]


def after(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + 40]


def is_nested_error(quoted: re.Match[str]) -> bool:
    """Return whether quotes hold another error's words, as in `{"message": "..."}` or `OSError(5, '...')`."""
    lead = before(quoted)
    if compiled(r"(?i)(?:KeyError\(|^error: )$").search(lead):
        return False
    if compiled(r"(?i)\b(?:error|status|response) $").search(lead):
        return bool(compiled(r"[45]\d\d [A-Z]").match(content(quoted)))
    if compiled(r"(?i)\b(?:details?|reason|error|response|body|stderr): $").search(lead):
        return " " in content(quoted)
    return bool(compiled(rf"(?:{_ERROR_FIELD}|{_ARGUMENT})$").search(lead))


def without_data(message: str) -> str:
    """Drop quoted values, addresses, paths, flags, names from the program and echoed source."""
    page = compiled(_ERROR_PAGE).search(message)
    said = compiled(_NAMES).sub(" ", _unquoted(compiled(_ECHOES).sub("", in_western_form(message)), 0))
    return f"{said}\n{page[1]}" if page else said


def as_words(text: str) -> str:
    return compiled(_CANNOT).sub("cannot", compiled(_BETWEEN_WORDS).sub(" ", text).lower())


def _unquoted(text: str, depth: int) -> str:
    def spoken(quoted: re.Match[str]) -> str:
        inside = content(quoted)
        if depth < 3 and is_nested_error(quoted):
            return _unquoted(inside.replace("\\'", "'").replace('\\"', '"'), depth + 1)
        labels_a_code = compiled(r"(?i)(?:status|error|http)?_?(?:code|status)").fullmatch(inside)
        return inside if labels_a_code else ""

    return compiled(QUOTED).sub(spoken, text)
