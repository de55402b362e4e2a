"""W3C trace ids, which tie a call to a trace in the team's own viewer."""

import re

_FORMS = re.compile(r"(?:[\da-f]{2}-)?([\da-f]{32})(?:-[\da-f]{16}-[\da-f]{2})?")


def parse(given: object) -> str | None:
    """Return an id as 32 hex digits, from those, a number, a UUID or a `traceparent`. Otherwise None."""
    text = f"{given:032x}" if isinstance(given, int) else str(given).strip().lower()
    found = _FORMS.fullmatch(text) or _FORMS.fullmatch(text.replace("-", ""))
    return found[1] if found and found[1].strip("0") else None
