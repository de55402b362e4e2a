"""Reaching the error that a gateway, or a program's JSON result, has wrapped in words of its own."""

import json

from reknit.diagnosis.message_rules import CATCH_ALLS
from reknit.diagnosis.regex import compiled

_LITELLM = r"\blitellm\.(?:exceptions\.)?(\w{1,60}): (?:\1: )?"
_PROVIDER = r"(?:\w{1,40}(?:Exception|Error)(?: \w{1,30}Error)? ?- ?)"
_FALLBACKS = r"(?s)\.?\s{0,9}(?:Received Model Group|No fallback model group|LiteLLM Retried).*"
_RESULTS = ("result", "text", "output", "content")


def behind_gateway(error_name: str, message: str) -> tuple[str, bool]:
    """Return what a catch-all type was given to wrap, and whether the gateway's own code raised it.

    LiteLLM names the provider in what comes from one. All else in its `APIConnectionError` is its own.
    """
    marks = list(compiled(_LITELLM).finditer(message))
    name, inner = (marks[-1][1], message[marks[-1].end() :]) if marks else (error_name, message)
    if name not in CATCH_ALLS:
        return "", False
    inner = compiled(_FALLBACKS).sub("", inner)
    provider = compiled(_PROVIDER).match(inner)
    inner = inner[provider.end() if provider else 0 :].strip()
    is_garbled = inner.startswith(("Expecting value", "Unterminated string"))  # as a cut reply is
    return inner, bool(marks and inner) and name == "APIConnectionError" and not provider and not is_garbled


def stated_error(message: str) -> str:
    """Return the text of a result that marks itself as an error, as those of agent CLIs and MCP tools do."""
    if "is_error" not in message and "isError" not in message:
        return message
    try:
        value = json.loads(message[max(message.rfind("\n{"), 0) :])
    except (ValueError, RecursionError):
        return message
    if not isinstance(value, dict) or not (value.get("is_error") or value.get("isError")):
        return message
    said = next((value[name] for name in _RESULTS if value.get(name)), None)
    if isinstance(said, list):
        said = "\n".join(str(part.get("text", "")) for part in said if isinstance(part, dict))
    return said if said and isinstance(said, str) else message
