"""Telling a limit that waiting restores from one that never allows the request."""

from reknit.diagnosis.kinds import KindMatch
from reknit.diagnosis.regex import compiled

_NUMBER = r"[:=]? ?~?(\d[\d,]{0,14})(?![\d.]\d)"
_LIMIT = rf"(?i)\b(?:limit|quota_?(?:limit_?)?value)(?: of| is)?['\"]?{_NUMBER}"
_REQUESTED = rf"(?i)\brequested{_NUMBER}"

# OpenAI says this of an empty account, and Google of a rate limit.
_CHECK_YOUR_PLAN = r"(?i)exceeded your current quota"


def permanent_limit(message: str) -> KindMatch | None:
    lowered = message.lower()
    if "openai" in lowered and "google" not in lowered and compiled(_CHECK_YOUR_PLAN).search(message):
        return KindMatch("billing", "OpenAI's words for an account without credit")
    if not (limit := compiled(_LIMIT).search(message)):
        return None
    allowed, requested = _count(limit[1]), compiled(_REQUESTED).search(message)
    if allowed == 0 and "quota" in lowered:
        return KindMatch("billing", "a quota of 0")
    if requested and _count(requested[1]) > allowed and compiled(r"token|tpm").search(lowered):
        return KindMatch("bad_input", "a request that is larger than the whole limit")
    return None


def _count(digits: str) -> int:
    return int(digits.replace(",", ""))
