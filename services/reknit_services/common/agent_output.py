"""Reading an agent program's output: what it spent, and whether it is only an error of its API."""

import re
from contextlib import suppress
from typing import Any

from reknit.diagnosis import diagnose
from reknit.errors import Rejected
from reknit.util import codec
from reknit_services.common.run_command import Finished

_LONGEST_ERROR = 4000
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_API_ERROR = re.compile(
    r"\W*(?:API Error\b ?[:(]|Error code: [45]\d\d\b|stream error:|Execution error$|Error: Reached max turns"
    r"|(?:litellm|openai|anthropic)\.[\w.]*(?:Error|Exception|Timeout):"
    r"|(?:Invalid API key|Not logged in|OAuth token [\w ]+|Credit balance is too low|Prompt is too long"
    r"|Request timed out|You've (?:hit|reached) your [\w -]*limit|[\w -]{0,30} limit reached)(?:\.?$| ?[·∙|])"
    r"|Failed to authenticate\. API Error|Your credit balance is too low to"
    r"|You exceeded your current quota,)",
    re.IGNORECASE,
)
_SOME_ERROR = re.compile(
    r"\W*(?:[\w.]*(?:error|exception)(?: \(?\d{3}\)?)?:|HTTP[ /][\d. ]*[45]\d\d\b)", re.I
)
_API_KINDS = ("auth", "billing", "rate_limit", "unavailable", "network", "timeout")
_API_WORDS = re.compile(r"\b(?:status(?: code)?|HTTP):? [45]\d\d\b|\b(?:invalid_request|api)_error\b", re.I)
_EXPLANATION = re.compile(
    r"\b(?:means|indicates|signals|(?:occurs|happens|appears) (?:when|if|because)|is (?:caused|raised|thrown"
    r"|returned|what)|was caused|to fix|the fix|I (?:\w+ed|found|have|made|think)|I've|I'll|should now)\b",
    re.IGNORECASE,
)
_NOISE = re.compile(r"\W*(?:retrying|reconnecting|warning:|request[ _-]?id:)", re.IGNORECASE)
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_ENVELOPE = {"type", "error", "message", "code", "status", "request_id", "is_error"}


def failure_in(finished: Finished) -> str | None:
    """Return why a command that exited with 0 has failed all the same, or None if its output is an answer."""
    output = _COLOUR.sub("", finished.stdout).lstrip("\ufeff").strip()
    if not output:
        return finished.stderr.strip() or "the command exited with 0 and printed nothing"
    if objects := _objects(output):
        return _failure_of(objects[-1], is_alone=len(objects) == 1)
    lines = [line.strip() for line in output.splitlines() if line.strip() and not _NOISE.match(line)]
    return output if len(output) <= _LONGEST_ERROR and _is_only_an_error(lines) else None


def spent(finished: Finished) -> dict[str, Any]:
    """Return the cost and tokens in the JSON that Claude Code or Codex ends with, as a report's fields."""
    last = (_objects(finished.stdout.lstrip("\ufeff").strip()) or [{}])[-1]
    if last.get("type") not in ("result", "turn.completed"):
        return {}
    usage, cost = last.get("usage"), last.get("total_cost_usd")
    counts = usage.items() if isinstance(usage, dict) else ()
    tokens = {name: it for name, it in counts if type(it) is int and 0 <= it < 10**11}
    return {
        "cost": cost if isinstance(cost, int | float) and 0 <= cost < 10**11 else None,
        "input_tokens": sum(tokens.get(it, 0) for it in _INPUT_TOKENS) or None,
        "output_tokens": tokens.get("output_tokens"),
    }


def answer_in(output: str) -> str:
    """Return the answer within the JSON of Claude Code or Codex, or else the whole output."""
    output = output.lstrip("\ufeff").strip()
    last = (_objects(output) or [{}])[-1]
    if last.get("type") == "result" and isinstance(last.get("result"), str):
        return str(last["result"]).strip()
    if last.get("type") == "turn.completed":
        items = (it.get("item") for line in reversed(output.splitlines()) for it in _objects(line))
        said = (it.get("text") for it in items if isinstance(it, dict) and it.get("type") == "agent_message")
        return str(next(said, "")).strip()
    return output


def _objects(output: str) -> list[dict[str, Any]]:
    """Parse the output as a JSON object, an array of them, or a stream whose last line alone counts."""
    for text in (output, output.rpartition("\n")[2]):
        with suppress(Rejected):
            value = codec.loads(text)
            values = value if isinstance(value, list) else [value]
            values = values if text == output else [{}, *values]
            return values if all(isinstance(each, dict) for each in values) else []
    return []


def _failure_of(last: dict[str, Any], *, is_alone: bool) -> str | None:
    is_a_result = last.get("type") == "result"
    if last.get("is_error") is True and (is_alone or is_a_result):
        return str(last.get("result") or last.get("errors") or last.get("subtype") or last)
    if last.get("type") == "turn.failed" or (is_alone and last.get("error") and last.keys() <= _ENVELOPE):
        return codec.encode(last).decode()
    if is_a_result and last.get("result") == "":
        return "the agent's result is empty"
    return None


def _is_only_an_error(lines: list[str]) -> bool:
    text = "\n".join(lines)
    words, brace, body = text.partition("{")
    if brace and body.rstrip(")].").endswith("}"):  # an error's JSON body may say anything, on many lines
        lines = words.splitlines()
    if not lines or _EXPLANATION.search("\n".join(lines)):
        return False
    if not all(_API_ERROR.match(line) or _SOME_ERROR.match(line) for line in lines):
        return False
    is_named = any(map(_API_ERROR.match, lines)) or bool(_API_WORDS.search(text))
    return is_named or diagnose("", text, "").kind in _API_KINDS
