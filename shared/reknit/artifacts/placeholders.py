"""Telling a gap that was left in a file from prose about such gaps."""

import re

_MARK = r"(?:TODO|TBD|FIXME|XXX)"
_LEFT = re.compile(
    rf"(?:^[\s>#*+-]*(?:\d+[.)]\s+)?(?:\[.\]\s+)?|[.!?]\s+|(?://|/\*|<!--|\s#)\s*|@\w+\s+)"
    rf"{_MARK}(?:\([\w@ ]*\))?\s*(?::|\s-\s|\.?$|-->|\*/)"
    rf"|^\s*(?://|/\*|<!--)\s*{_MARK}\s+(?:implement|add|write|fill|finish|fix)\b"
    rf"|(?::\**|\|)\s*[\"']?{_MARK}(?::|[\"']?[.,]?\s*(?:$|\|))"
    rf"|[\[<]{_MARK}\b[^\]>]*[\]>](?!\()"
    r"|(?i:[\[<](?:insert|fill[ -]in|placeholder)\b[^\]>]*[\]>](?!\()|lorem ipsum dolor)"
)
_SLOT = re.compile(r"(?<!\$)\{\{\s*[\w .-]+\s*\}\}")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+-]*)")
_INLINE_CODE = re.compile(r"`[^`]*`")
_QUOTED = re.compile(r"\"[^\"]*\"|(?<!\w)'[^']*'")
_SHOWN_NOT_WRITTEN = ("", "text", "txt", "diff", "markdown", "md", "console")


def unfinished(text: str, kind: str, *, strict: bool = True) -> list[str]:
    """The lines that are placeholders. Only `strict` looks at examples and at `{{slots}}`."""
    found = []
    fence = language = ""
    for number, line in enumerate(text.splitlines(), start=1):
        if (mark := _FENCE.match(line)) and (not fence or (mark[1].startswith(fence) and not mark[2])):
            fence, language = ("", "") if fence else (mark[1], mark[2])
            continue
        if fence and (not strict or language in _SHOWN_NOT_WRITTEN):
            continue
        said = _INLINE_CODE.sub("_", line[:2000])
        if not (
            kind == "schema" or re.match(r"[\w-]+:\s*[\"']", said)
        ):  # there, the quoted text is the value
            said = _QUOTED.sub("_", said)
        has_slot = strict and not fence and kind in ("agent", "skill", "workflow") and _SLOT.search(said)
        if has_slot or _LEFT.search(said):
            found.append(f"line {number} is unfinished: {line.strip()[:80]}")
    return found
