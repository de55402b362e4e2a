"""Finding the placeholders, such as TODO, that were left in a file. Prose about them does not count."""

import re

_MARK = r"(?:TODO|TBD|FIXME|XXX)"
_START = r"^[\s>#*_+-]*(?:\d+[.)]\s+)?(?:\[.\]\s+)?"
_CHORE = r"(?i:implement|add|write|fill|finish|fix|describe|document|complete|explain|replace)\b"
_A_LEGEND = re.compile(rf"^\|\s*{_MARK}\s*\|\s*(?!{_MARK})\w|(?i:\b(?:like|such as|e\.g\.) +(?://|#|/\*))")
_LISTED_WORD = re.compile(r"\s*[-*+] +([A-Z_ ]+)")
_LEFT = re.compile(
    rf"(?:{_START}|[.!?]\s+|(?://|/\*|<!--|\s#)\s*|@\w+\s+)"
    rf"{_MARK}(?:\([\w@ ]*\))?\s*(?::|\s[-\u2014]\s|[.*_]*$|-->|\*/)"
    rf"|(?:{_START}|^\s*(?://|/\*|<!--)\s*)(?:{_MARK}[*_:]*|[Tt]odo:)\s+{_CHORE}"
    rf"|\({_MARK}(?::[^)]*)?\)\.?\s*$"
    rf"|{_START}(?:PLACEHOLDER|(?i:coming soon|to be (?:written|done|determined|completed)))[.*_]*\s*$"
    rf"|(?i:\[(?:describe|your|add)\b[^\]]* here\](?!\())"
    rf"|(?::\**|\|)\s*[\"']?{_MARK}(?::|[\"']?[.,]?\s*(?:$|\|))"
    rf"|[\[<]{_MARK}\b[^\]>]*[\]>](?!\()"
    r"|(?i:[\[<](?:insert|fill[ -]in|placeholder)\b[^\]>]*[\]>](?!\()|lorem ipsum dolor)"
)
_SLOT = re.compile(r"(?<!\$)\{\{\s*[\w .-]+\s*\}\}")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+-]*)")
_INLINE_CODE = re.compile(r"`[^`]*`")
_QUOTED = re.compile(r"\"[^\"]*\"|(?<!\w)'[^']*'")
# A marker in a regular expression: escaped, one of several choices, or between slashes.
_PATTERN = re.compile(
    r"\\[\[<][\w |:-]+\\?[\]>]|(?<![\w/*<])/(?![/*\s])[^/\n]*[^/\s*]/[gimsuy]*(?![\w/])"
    r"|(?<=[^\s|]\|)[\[<][\w -]+[\]>]|[\[<][\w -]+[\]>](?=\|[^\s|])"
)
_FILLED_IN = ("agent", "skill", "workflow")
_SHOWN_NOT_WRITTEN = ("", "text", "txt", "diff", "markdown", "md", "console")


def unfinished(text: str, kind: str, *, strict: bool = True) -> list[str]:
    """Return the lines that are placeholders. Only `strict` looks at examples and at `{{slots}}`."""
    found = []
    fence = language = ""
    lines = text.splitlines()
    for number, line in enumerate(lines, start=1):
        if (mark := _FENCE.match(line)) and (not fence or (mark[1].startswith(fence) and not mark[2])):
            fence, language = ("", "") if fence else (mark[1], mark[2])
            continue
        if fence and (not strict or language in _SHOWN_NOT_WRITTEN):
            continue
        if _A_LEGEND.search(line[:2000]) or _is_one_of_a_set(line, lines[max(number - 2, 0) : number + 1]):
            continue
        said = _PATTERN.sub("_", _INLINE_CODE.sub("_", line[:2000]))
        if not (kind == "schema" or re.match(r"[\w-]+:\s*[\"']", said)):  # there, quotes hold the value
            said = _QUOTED.sub("_", said)
        is_a_value = re.match(r"(?:name|description): *\W?\{\{", said)
        has_slot = (strict or is_a_value) and not fence and kind in _FILLED_IN and _SLOT.search(said)
        if has_slot or _LEFT.search(said):
            found.append(f"line {number} is unfinished: {line.strip()[:80]}")
    return found


def _is_one_of_a_set(line: str, around: list[str]) -> bool:
    """Return whether a line is in a list of markers or statuses: TODO, FIXME; TODO, DOING, DONE."""
    words = {found[1] for each in around if (found := _LISTED_WORD.fullmatch(each))}
    return len(words) > 1 and bool(_LISTED_WORD.fullmatch(line))
