"""Telling what an error says from the data that it quotes."""

import re

from reknit.diagnosis.regex import any_of, compiled

QUOTED = (
    r"""(?<![\w\\])b?(?:'((?:\\.|[^'\\\n]|(?<=\w)'(?=\w)){0,600}+)'|"((?:\\.|[^"\\\n]){0,600}+)\""""
    r"""|`([^`'\n]{0,200}+)[`']|[\u2018\u201c]([^\u2019\u201d\n]{0,200}+)[\u2019\u201d])"""
)

_SPEAKERS = any_of(r"""
    message, msg, errors?, err, error_?(?:code|message|type|description), details?, reason, description,
    code, type, status, cause, desc, body, response, stderr
""")
_SPEECH = rf"""(?i:(?<![a-z]){_SPEAKERS}(?:['"] ?[:=]| =|=) ?\[?|message: |`Err` value: )"""
_ARGUMENT = r"(?:(?:Error|Exception)\(|(?:^|\()(?:-?\d{1,6}|'\w{5}'), |^\(|\b[45]\d\d:? )"


def content(quoted: re.Match[str]) -> str:
    return quoted[quoted.lastindex or 0]


def before(match: re.Match[str]) -> str:
    return match.string[max(match.start() - 40, 0) : match.start()]


def after(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + 40]


def is_speech(quoted: re.Match[str]) -> bool:
    """Whether the quotes hold another error's words, as in `{"message": "..."}` or `OSError(5, '...')`."""
    lead = before(quoted)
    if compiled(r"(?i)(?:KeyError\(|^error: )$").search(lead):
        return False
    if compiled(r"(?i)\b(?:error|status|response) $").search(lead):
        return bool(compiled(r"[45]\d\d [A-Z]").match(content(quoted)))
    if compiled(r"(?i)\b(?:details?|reason|error|response|body|stderr): $").search(lead):
        return " " in content(quoted)
    return bool(compiled(rf"(?:{_SPEECH}|{_ARGUMENT})$").search(lead))
