"""Secrets that text gives a name to: `KEY=value`, `"password": "x"`, `--token x`, `Cookie: x`.

Source code passes through here too, so a value that only refers to a secret (`token=os.environ["T"]`,
`$PASSWORD`, `password: str`) is left for the person who will repair that code.
"""

import re
from collections.abc import Iterator

from reknit.diagnosis.redaction.names import STEMS, is_secret
from reknit.diagnosis.redaction.shapes import Span
from reknit.diagnosis.regex import words

_NAME_PART = re.compile(r"[\w-]{0,64}")
_SEPARATOR = re.compile(
    r"""(?:\\{0,3}['"]\]?)?(?:: ?(?:str|string|bytes)(?= ?=))?"""
    r"""(?:\*\*)?[ \t]{0,16}(?:=>|:=|=(?!=)|:(?!:)(?:\*\*(?= ))?|\uff1a|%3D)[ \t]{0,16}"""
)
_AFTER_FLAG = re.compile(r"""['"], ?(?=['"])|[ \t]{1,16}(?!-)""")
_IN_A_PAIR = re.compile(r"""['"], ?(?=b?['"][^'"\n]{1,4096}+['"]\))""")
_IN_A_LIST = re.compile(r"""['"], ?(?=b?['"][^'"\n]{1,4096}+['"]\])""")
_IN_A_TABLE = re.compile(r"[*`]{0,2} {0,40}\| {1,40}`?((?=[^\s|]{0,40}\d)[^\s|`]{6,4096}+)`? {0,40}\|")
_AS_GO_PRINTS = re.compile(r":\[(?!REDACTED)([^\[\]\n]{1,4096}+)\]")

# A validation error names the field first, and repeats its value further on.
_REFUSED = re.compile(
    r"""(?:\.\w{1,40})?\n {1,16}[^\n]{0,400}?input_value=([^\n]{1,400}?), input_type="""
    r"""|['"],?[\])], ?['"]msg['"]: ?[^\n]{0,400}?['"]input['"]: ?('[^'\n]*+'|"[^"\n]*+")"""
)
_QUOTED = re.compile(r"""[bfr]?(\\{0,3}['"`])((?:(?!\1)(?:\\.|[^\n]))*+)""")
_BARE = re.compile(r"""(?:[^\s'"&;,\\]|[&;,](?![\w -]{1,40}=|\s|$)|\\(?![n'"]))++""")
_HEADER = re.compile(r"""(?:(?i:bearer|basic|token|digest|bot|apikey) +)?([^\n\r'"\\]*+)""")
_LIST = re.compile(r"""[\[(]\s{0,16}['"][^\])]{0,4096}+[\])]""")
_REFERENCE = re.compile(
    r"""(?:(?:Bearer|Basic|token)\ )?
        (?: \$\{[^}]{1,80}\}+ | \$[A-Z_]+ | \$\(.* | \{\{?[\w\ .\[\]'"()]{0,80}\}?\}?
          | <[\w\ -]{1,40}> | %s | \*+ )?""",
    re.VERBOSE,
)
_EXPRESSION = re.compile(
    r"""[A-Za-z_][A-Za-z_.]{0,80}+(?:\(|\[(?!REDACTED))|[{\[(](?!REDACTED)
      | (?:self|this|os|process|settings|config|cfg|args|env|request|req|ctx|options)\.[A-Za-z_]""",
    re.VERBOSE,
)
_WORD = re.compile(r"[A-Za-z][a-z]{0,15}(?:[_.][a-z]{1,15}){0,4}[.:]?|\W{1,3}|\d{1,3}")
_SETTING = re.compile(r"\w+?[_-][\w-]+")
_LAST_WORD = re.compile(r"""[a-z]{8,16}(?:[\r\n'"]|$)""")
_HEADERS = ("authorization", "cookie")
_NOT_VALUES = words("""
    none null nil undefined true false yes no str string bytes int bool dict any secretstr await new not is
    required missing invalid empty expired field
""")


def find_assignments(text: str, lowered: str) -> Iterator[Span]:
    done = 0
    for at in sorted(at for stem in STEMS if stem in lowered for at in _places(stem, lowered)):
        if at < done:
            continue
        start = at - len(_name_part(text[max(at - 64, 0) : at][::-1], 0))
        end = done = at + len(_name_part(text, at))
        name = text[start:end]
        if is_secret(name) and (span := _laid_out(text, name, end) or _value(text, name, start, end)):
            done = span[1]
            yield span


def _places(stem: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(stem, at + 1)) >= 0:
        yield at


def _name_part(text: str, at: int) -> str:
    return match[0] if (match := _NAME_PART.match(text, at)) else ""


def _laid_out(text: str, name: str, end: int) -> Span | None:
    """Return the secret's span if the name heads a validation error, a table's row or a header in Go."""
    if (refused := _REFUSED.match(text, end)) and "=missing" not in refused[0]:
        start, end = refused.span(refused.lastindex or 0)
        return (start + 1, end - 1) if text[start] in "'\"" else (start, end)
    found = _IN_A_TABLE.match(text, end) or (_AS_GO_PRINTS.match(text, end) if name[0].isupper() else None)
    return found.span(1) if found else None


def _value(text: str, name: str, start: int, end: int) -> Span | None:
    """Return where the secret stands that the name at `text[start:end]` is given, if it is given one."""
    before = text[max(start - 2, 0) : start]
    separator = _SEPARATOR.match(text, end)
    if not separator and name.startswith("--"):
        separator = _AFTER_FLAG.match(text, end)
    opening = text[max(start - 3, 0) : start].replace("b", "")[-2:]
    if not separator and opening in ("('", '("'):
        separator = _IN_A_PAIR.match(text, end)
    if not separator and opening in ("['", '["') and ("-" in name or name.lower().endswith(_HEADERS)):
        separator = _IN_A_LIST.match(text, end)
    if not separator or (before.endswith("/") and ":" in separator[0]):  # `/etc/passwd: denied`
        return None
    at = separator.end()
    if quoted := _QUOTED.match(text, at):
        if before[-1:] == quoted[1] and text[end] != quoted[1]:  # the quote closes: `input("Password: ")`
            return None
        return None if _REFERENCE.fullmatch(quoted[2]) else quoted.span(2)
    if listed := _LIST.match(text, at):
        return listed.span()
    if _EXPRESSION.match(text, at):
        return None
    if name.lower().endswith(_HEADERS) and (header := _HEADER.match(text, at)):
        return None if _REFERENCE.fullmatch(header[1]) else header.span(1)
    if not (bare := _BARE.match(text, at)):
        return None
    value = bare[0] if bare[0].endswith("[REDACTED]") else bare[0].rstrip(")]}")
    if _REFERENCE.fullmatch(bare[0]) or value.lower().rstrip(".:") in _NOT_VALUES:
        return None
    passed_on = text.startswith((",", ")"), at + len(value)) and _WORD.fullmatch(value) and is_secret(value)
    in_prose = " " in separator[0] and not name.startswith("--") and "pass" not in name.lower()
    if in_prose and _SETTING.fullmatch(name) and _LAST_WORD.match(text, at):  # `client_secret: swordfish`
        in_prose = is_secret(value)
    return None if passed_on or (in_prose and _WORD.fullmatch(value)) else (at, at + len(value))
