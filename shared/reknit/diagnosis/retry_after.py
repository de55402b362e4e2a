"""How long a service asked its caller to wait."""

from reknit.diagnosis.patterns import compiled

_PART = r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|milli|s|m|h|)[a-z]{0,7}"
_STATED = (
    r"(?i)(?:retry[ _-]?(?:after|delay|in)(?P<ms>[_-]?ms)?"
    r"|(?:try again|retry|resets?) (?:in|after)|please wait)"
    rf"""(?:[ _-]?seconds)?[\\'" :={{]{{1,8}}(?:seconds: )?(?P<wait>(?:{_PART}){{1,3}})(?![\d:-]|\.\d)"""
)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


def retry_after(text: str) -> float | None:
    """Seconds, from `Retry-After: 30`, `"retryDelay": "7s"`, `try again in 1m3.2s` and the like."""
    if not (stated := compiled(_STATED).search(text)):
        return None
    usual = "ms" if stated["ms"] else "s"
    parts = compiled(_PART).findall(stated["wait"].lower())
    return round(sum(float(number) * _SECONDS[unit or usual] for number, unit in parts), 6)
