"""How long a service asked its caller to wait."""

from contextlib import suppress

from reknit.diagnosis.regex import any_of, compiled
from reknit.util import times

_UNIT = r"ms|milli[a-z]{0,7}|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|秒|分钟?"
_PART = rf"(\d{{1,9}}(?:\.\d{{1,12}})?|\ban?(?= )|\bone) ?({_UNIT})(?![a-z])"
_SPAN = rf"(?:{_PART}(?:,? and |,? )?){{1,4}}"
_BARE = r"\d{1,9}(?:\.\d{1,12})?(?![\w:/-]|\.\d| (?:attempts|retries|tries|times|requests|failures))"
_GAP = r"""[\\'" :={(~]{1,8}(?:, b?['"])?(?:seconds['"]?: )?(?:about |approximately |at least |another )?"""

# After these a bare number is seconds too.
_FIELDS = any_of(r"""
    retry[ _-]?(?:after|delay|in), (?:try|retry) (?:\w+ ){0,3}(?:in|after), resets?[ _-]?(?:in|after),
    rate-?limit-reset(?:-after|-requests|-tokens)?, please wait, flood_wait_?, estimated_time
""")
_PHRASES = any_of(r"""
    wait(?: for| of| time)?, (?:available|retrying|back) (?:again )?in, cool(?:ing)?[ _-]?down(?: for| of)?,
    back(?:ing)? ?off(?: for)?
""")
_WAITS = (
    rf"(?i){_FIELDS}(?:[ _-]?(?P<ms>ms|millis\w{{0,6}})|[ _-]?(?:seconds|secs?))?(?:{_GAP}|(?<=_))"
    rf"(?P<wait>{_SPAN}|{_BARE})",
    rf"(?i)\b{_PHRASES}{_GAP}(?P<wait>{_SPAN})",
    rf"(?i)(?<![a-z\d.])(?P<wait>{_SPAN})(?:remaining|before (?:retrying|trying)|[后後])",
)
_SECONDS = {"s": 1, "秒": 1, "m": 60, "分": 60, "h": 3600, "d": 86_400}

_MOMENT = (
    r"(?i)(?:retry[ _-]?after|(?:try again|retry|resets?)[ _-]?(?:at|on)|reset|until|limit reached\|)"
    r"""[\\'" :=]{0,8}(?:(?P<epoch>1\d{9})(?:\d{3})?\b|(?P<date>\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT"""
    r"|\d{4}-\d\d-\d\d[T ][\d:.]{5,18}(?:Z|[+-]\d\d:\d\d)?))"
)


def retry_after(text: str, now: float | None = None) -> float | None:
    """Return the seconds in `Retry-After: 30`, `"retryDelay": "7s"`, `try again in 1m3.2s` and the like.

    With `now`, also from a date or a Unix time that lies ahead.
    """
    for pattern in _WAITS:
        if stated := compiled(pattern).search(text):
            return _seconds(stated["wait"].lower(), is_ms=bool(stated.groupdict().get("ms")))
    if now is not None and (moment := compiled(_MOMENT).search(text)):
        with suppress(ValueError):
            wait = _timestamp(moment["epoch"] or moment["date"]) - now
            return round(wait, 6) if wait > 0 else None
    return None


def from_header(value: str, now: float) -> float:
    """Return the seconds in a `Retry-After` header. Raise `ValueError` unless it is a number or a date."""
    return min(max(0.0, _timestamp(value) - now if "GMT" in value else float(value)), 1e9)


def _seconds(wait: str, *, is_ms: bool) -> float:
    parts = compiled(_PART).findall(wait) or [(wait, "ms" if is_ms else "s")]
    return round(sum((float(count) if count[0].isdigit() else 1) * _unit(unit) for count, unit in parts), 6)


def _unit(name: str) -> float:
    return 0.001 if name.startswith(("ms", "milli")) else _SECONDS[name[0]]


def _timestamp(date: str) -> float:
    """Parse an HTTP date, or anything that `times.parse` reads."""
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    return parsedate_to_datetime(date).timestamp() if "GMT" in date.upper() else times.parse(date)
