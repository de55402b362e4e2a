"""A message without the parts that differ between two occurrences of one bug. Part of algorithm 1."""

import re
from collections.abc import Callable

from reknit.diagnosis.codes import statuses
from reknit.diagnosis.quoted_data import QUOTED, after, before, content, is_nested_error
from reknit.diagnosis.regex import any_of, compiled, words

MASK = "*"

# Kept text waits in a list, out of reach of later steps, and one private-use character holds its place.
_HELD = 0xF0000
_PLACE = "[\U000f0000-\U000ffffd]"

# What follows these words is a name in the program, and tells one bug from another.
NAMES = any_of(r"""
    module(?: named)?, package, attribute, property, reading, setting, method, function, class, symbol,
    columns?(?: named)?, table, relation, constraint, fields?, parameters?, param,
    (?<!ambiguous )(?<!invalid )arguments?, keyword,
    option, flag, variable, import name, command, executable, exec, program, tool, filter, target, script,
    extension, (?:missing|required|unrecognized|unknown) keys?, operation, scope, missing, header
""")
_NAME_BEFORE = (
    rf"(?i)\b{NAMES}(?:\(s\))?(?: in input)?[:=]? ?\[?(?:'\w+'(?:,| and|, and) )*$"
    r"""|\b(?:path|loc)['"]?: [\[(] ?(?:['"]\w+['"], )*$"""
)
_NAME_AFTER = r"(?i):? " + any_of(r"""
    object, is not defined, is undefined, is null, is missing, must, field, column, parameter,
    is (?:a )?required,
    is not (?:set|a function|recognized),
    (?:command|executable file) not found, was unexpected, is not a \w+ command
""")
_COMPLAINT = r""": (?:\{['"]?\w+['"]?: ){0,3}\[(?:ErrorDetail|['"][A-Z]\w* )"""  # {'age': ['Not a number.']}
_TYPES = words("NoneType str int float bool list dict tuple set bytes undefined null")
_THINGS = any_of("""
    user, customer, account, order, item, product, city, country, file, folder, directory, document, page,
    ticket, job, task, record, channel, repo, repository, branch, project, contact, recipient, currency,
    language, locale, state, format, unit, topic, tag, label, key, bucket, host, timezone, zone, color, value,
    symbol, ticker, category, sku, note, room, plan, region, team, type, status, date, name, id, query
""")
_PROGRAM_FILE = (
    r"[A-Za-z_.-]{0,60}\.(?:sh|py|[cm]?js|ts|rb|so|env|ini|cfg|conf|toml)"
    r"|(?:config|settings|package|credentials|secrets)\.\w{1,5}"
)
_OS_ERRORS = any_of(r"""
    No such file, Permission denied, Is a directory, Not a directory, File exists, [Cc]annot \w+,
    not in \w+ format, integer expression, invalid number, numeric argument,
    unexpected end of file, Read-only file
""")
_MONTH = any_of(
    "Jan, Feb, Mar, Apr, May, Jun, Jul, Aug, Sep, Oct, Nov, Dec, Mon, Tue, Wed, Thu, Fri, Sat, Sun"
)
_COUNTED = any_of("error, item, row, file, record, result, attempt, time, token, column, field, line, test")
_UNIT = any_of(r"[mnµ]?s, (?:milli)?sec(?:ond)?s?, min(?:ute)?s?, hours?, days?, [KMGT]i?B, bytes?")

# Hints, echoes of the input and details that depend on the version of the language.
_DROPPED = any_of(r"""
    \.? Did you mean.*, \.? Perhaps you meant.*, \[type=\w+\W input_value=.*, (?m:^Require stack:(?s:.*)),
    (?m:^ {0,8}(?:LINE \d+:|DETAIL:|HINT:|CONTEXT:|\[SQL:|\(Background on|For further info|Call log:).*),
    (?m:^ {0,8}(?:\[parameters:|debug_error_string|HTTP response headers).*), \Wgot \d+(?=\)),
    (?m:^.*\n[ \t]*+\^+$), \x20imported from \S+,
    \x20\((?:/|[A-Z]:\\)[^()\n]{1,300}\.py\), \+ actual - expected
""")

# Data that may hold quotes or spaces, and so goes first.
_WHOLES = (
    r"\[REDACTED\]|\S{0,99} \.\.\.\[trimmed\]\.\.\. \S*+",
    r"(?<![\w+.-])[a-z][\w+.-]{1,20}://[^\s'\"<>)]*+",
    r"(?is:<(?:!doctype|html).*)",
)

# Data that stands outside quotes. Where a pattern has a group, only the group is masked.
_VALUES = (
    rf"(?m)^[\w.-]{{1,40}}: (?!line \d|error|fatal|cannot|can't|failed)([^:\n]{{1,200}}): {_OS_ERRORS}",
    rf"(?m)line \d+: [\w\[]{{1,12}}: ([^:\n]{{1,200}}): {_OS_ERRORS}",
    r"(?im)(?:\b(?:to|not) (?:parse|convert|decode):|(?<!module) (?:called|named)(?! (?:with|on|in|by)\b)) "
    r"([^\n:]{1,100})$",
    r"(?i)\bcannot convert (?!undefined|null)(.{1,100}?) to a |\benum constant [\w.$]{1,200}\.(.{1,100})",
    r"(?i)\b(?:user|customer|city|recipient|channel) ([\w.@-]{1,60}) has\b",
    rf"(?im)\bno {_THINGS} (?!{_THINGS}$|found|given|provided|specified)([\w.@-]{{1,60}})$",
    r"^(\S{1,100}) (?:is not|isn't) a valid |(?<=regular expression: )/.{0,200}/",
    r"(?m)^Command failed: \S++ (.+)",
    rf"(?i)\b(?:unknown|unsupported|unrecogni[sz]ed|invalid|no such|bad) (?:[a-z]{{1,12}} )??{_THINGS}"
    r"(?::| (?!(?:for|in|of|or) )) ?([^\s,;:()]{1,60}(?: [^\s,;:()]{1,60}){0,2})(?=$|[\n,;]| \()",
    rf"(?i)\b{_THINGS} (?!{_THINGS} |is |was )(\S{{1,60}}(?: (?-i:[A-Z])\w{{1,30}})?) "
    r"(?:was |is )?(?:not found|does not exist|already exists)",
    rf"(?im)\b{_THINGS} (?:not found|does not exist|already exists): (.{{1,200}})$",
    r"(?i)\b(?:resolve host(?:name)?:?|ENOTFOUND|EAI_AGAIN|lookup(?= \S+(?: on|:))|connect to) ([\w.-]++)",
    r"(?<!error )(?<!errors )\b(?:for|in|to|from|named) ([A-Z][a-z]++(?: [A-Z][a-z]++){0,2})(?![\w.(]\w)",
    r"\b(?!code|type|status|reason|errno|error|err|msg|kind)\w{1,40}=([^\s,;)\]]++)",
    r"(?i)\b(?:request|trace|correlation)[ _-]?id\W{1,3}([\w-]++)",
    r"(?<![\w.+-])[\w.+-]{1,64}+@[\w.-]++",
    rf"\b{_MONTH}[a-z]{{0,6}},?(?= {{1,2}}(?:\d|{_MONTH}))",
    r"(?<![\w.-])(?:[\w-]++\.){1,8}(?:com|org|net|io|dev|internal|local|pdf|txt|csv|json|md|png|jpe?g|docx?|"
    r"xlsx?|html|zip|gz|mp[34]|log|pem|db|sqlite|parquet|tar|wav|svg|gif|webp|pptx?|xml|ya?ml)"
    r"\b(?![.(]\w)|\blocalhost\b",
    r"\b[a-z]{2,8}[_-](?=[a-z]{0,40}+[A-Z])[A-Za-z]{12,}+\b|\b[a-f]{7,}+\b",
    r"\b[A-Za-z]{0,9}(?:[a-z][A-Z]{2}[A-Za-z]{1,3}){3}\w*+",
    rf"(?<![\w.-])(?:[#$+-]|(?=[\w.-]{{0,80}}?\d))(?=[\w.-]{{0,80}}?\d)\w++(?:[.:,+-]\w++)*+%?"
    rf"(?: (?:{_UNIT}|[AP]M)\b)?",
)
_PATH = r"(?<![\w.~/\\-])(?:[A-Za-z]:\\|[\w.~@-]{0,99}+/)[^\s'\",:;()\[\]]++"

# Numbers and words with digits that name a cause.
_CODES = any_of(r"""
    (?i:errno|os error|winerror|sqlstate|exit(?:ed with)? (?:status|code)|signal)[ :=\[]{1,3}-?\w{1,5}\b,
    (?<=curl: )\(\d+\), (?<![\w-])-32\d\d\d\b, \b(?:ORA-|TS|CS|E)\d{4,5}\b, ^\(\d{4}(?=\W ),
    [\w.+-]{1,60}(?=: (?:command )?not found), (?<=command not found: )[\w.+-]+, (?<=spawn )[\w.+-]+,
    \b[A-Z][A-Z0-9]{0,30}(?:_[A-Z][A-Z0-9]{0,30}){1,8}\b, (?<![\w-])--[a-z][\w-]{0,40},
    (?<=column: )[\w.]+, (?<=table: )[\w.]+, (?<=constraint failed: )[\w.]+
""")


class Masker:
    """Masks the messages of one error, and remembers what it took out."""

    def __init__(self) -> None:
        self.masked: list[str] = []
        self._held: list[str] = []

    def message(self, text: str) -> str:
        self._held.clear()
        text = compiled(_DROPPED).sub("", compiled(_PLACE).sub("", text))
        text = compiled(_PLACE).sub(lambda place: self._held[ord(place[0]) - _HELD], self._mask(text, 0))
        # A list of three values says no more than a list of one, nor "2 rows" more than "1 row".
        text = compiled(r"\*(?:[^\w*]{0,12}+\*)++").sub(MASK, " ".join(text.split()))
        text = compiled(r"[\[{(]{1,9}+\*[\]})]++").sub(MASK, text)
        return compiled(rf"(\* (?:[a-z]{{1,20}} )?{_COUNTED})s\b").sub(r"\1", text)

    def hide(self, value: str) -> str:
        if value.strip(MASK) and not compiled(_PLACE).search(value):
            self.masked.append(value)
        return MASK

    def _hold(self, text: str) -> str:
        self._held.append(compiled(_PLACE).sub(lambda place: self._held[ord(place[0]) - _HELD], text))
        return chr(_HELD + len(self._held) - 1)

    def _mask(self, text: str, depth: int) -> str:
        for status in reversed(statuses(text)):
            start, end = status.span(status.lastindex or 0)
            text = text[:start] + self._hold(text[start:end]) + text[end:]
        text = compiled(QUOTED).sub(lambda quoted: self._quoted(quoted, depth), text)
        for pattern in _WHOLES:
            text = _replace(pattern, self.hide, text)
        text = _replace(_PATH, self._path, text)
        text = _replace(_CODES, self._hold, text)
        text = _replace(rf"(?<![\w.-])(?:{_PROGRAM_FILE})(?![\w.])", self._hold, text)
        for pattern in _VALUES:
            text = _replace(pattern, self._value, text)
        return text

    def _value(self, value: str) -> str:
        return value if compiled(_PLACE).search(value) else self.hide(value)

    def _quoted(self, quoted: re.Match[str], depth: int) -> str:
        text = content(quoted)
        is_status = compiled(_PLACE).match(text)
        if depth < 3 and (is_status or is_nested_error(quoted)):
            return self._hold(self._mask(text.replace("\\'", "'").replace('\\"', '"'), depth + 1))
        named = compiled(_NAME_BEFORE).search(before(quoted)) or compiled(_NAME_AFTER).match(after(quoted))
        if named and compiled(r"[\w.@/:\[\]-]{1,120}").fullmatch(text) and not is_id(text):
            return self._hold(f"'{_basename(text) if text.startswith('/') else text}'")
        if compiled(_COMPLAINT).match(after(quoted)) and text.isidentifier() and not is_id(text):
            return self._hold(f"'{text}'")
        if text in _TYPES or is_constant(text):
            return self._hold(f"'{text}'")
        return self._path(text)

    def _path(self, path: str) -> str:
        name = _basename(path)
        if name == path or not compiled(_PROGRAM_FILE).fullmatch(name):
            return self._hold(name) if compiled(_PROGRAM_FILE).fullmatch(name) else self.hide(path)
        self.hide(path.removesuffix(name))
        return self._hold(name)


def is_id(text: str) -> bool:
    return bool(compiled(r"\d{3}|^\d|\d[A-Za-z]{1,3}\d.{0,9}\d|\w@").search(_basename(text)))


def is_constant(text: str) -> bool:
    return bool(compiled(r"[A-Z][A-Z0-9]*+(?:_[A-Z][A-Z0-9]*+)+").fullmatch(text))


def _basename(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _replace(pattern: str, change: Callable[[str], str], text: str) -> str:
    """Change each match's group, or all of the match if it has none."""

    def changed(match: re.Match[str]) -> str:
        start, end = match.span(match.lastindex or 0)
        return text[match.start() : start] + change(text[start:end]) + text[end : match.end()]

    return compiled(pattern).sub(changed, text)
