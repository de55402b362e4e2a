"""What a tool's span says of its call: the name, arguments and caller, and how it ended."""

import re
from typing import Any

from reknit import limits
from reknit.client import error_results
from reknit.diagnosis.fault import UNEXPLAINED
from reknit.errors import Rejected
from reknit.model.calls import Call
from reknit.util import codec
from reknit.util.text import trim
from reknit_services.common.otlp.spans import STATUS_ERROR, Attributes, Span, content, text

_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value", "ai.toolCall.args", "tool_arguments")
_RESULT = ("gen_ai.tool.call.result", "output.value", "ai.toolCall.result", "tool_response")
_CALLER = (
    *("gen_ai.conversation.id", "session.id", "ai.telemetry.metadata.sessionId"),
    *("ai.telemetry.metadata.conversationId", "ai.telemetry.metadata.threadId", "mcp.session.id"),
)
_INTERRUPTIONS = ("CancelledError", "KeyboardInterrupt", "GeneratorExit", "AbortError")
_INVALID_PARAMS = "-32602"  # of JSON-RPC
_OPENAI_AGENTS_STATUS = re.compile(
    r"Error running tool[^{]*: \{'tool_name': '[^']*', 'error': .(.*).\}", re.S
)
_LANGCHAINS_SCHEMA_CHECK = ", in _parse_input\n"


def name(span: Span, attributes: Attributes) -> str:
    if found := text(attributes, *_NAME):
        return found
    if "openinference.span.kind" in attributes and span.name:
        return span.name
    for operation in ("execute_tool ", "tools/call "):
        if found := span.name.partition(operation)[2]:
            return found
    raise Rejected("it does not name its tool, as in `gen_ai.tool.name`")


def call(span: Span, attributes: Attributes) -> Call | None:
    """Return a span's call, or None if it was paused, interrupted or a handoff. The caller must redact it."""
    if "pydantic_ai.tool.deferral.name" in attributes:
        return None
    if span.name.startswith("handoff to ") and "tool.name" not in attributes:
        return None
    result = _result(attributes)
    if span.status.code == STATUS_ERROR or "error.type" in attributes:
        made = _failure(span, attributes, result)
        if (made.error_type or "").rpartition(".")[2] in _INTERRUPTIONS:
            return None
    else:
        made = error_results.failure_in(result) or Call(ok=True)
    if caller := text(attributes, *_CALLER):
        made.caller = trim(caller, limits.NAME_BYTES)
    given = _parsed(raw := content(attributes, *_ARGUMENTS))
    if given is None or isinstance(given, dict):
        made.input_args = given
    else:  # one argument without its name, or JSON that the exporter cut short
        made.input_args, made.replayable = {"input": raw}, False
    return made


def _failure(span: Span, attributes: Attributes, result: Any) -> Call:
    declared = text(attributes, "error.type")
    if events := [it.attributes for it in span.events if it.name == "exception"]:
        made = Call(
            ok=False,
            error_type=_type(text(events[-1], "exception.type") or declared),
            error_message=text(events[-1], "exception.message") or span.status.message,
            traceback=text(events[-1], "exception.stacktrace") or None,
        )
    else:
        made = _without_exception(declared, span.status.message, result)
    if text(attributes, "pydantic_ai.tool.retry.cause") == "model_retry":
        made.error_type = "ModelRetry"  # as the tool raised it, before the framework wrapped it
    made.expected = (
        declared == _INVALID_PARAMS
        or (made.error_message or "").startswith("Invalid JSON input for tool")
        or text(attributes, "pydantic_ai.tool.failure_stage") == "validation"
        or (made.error_type or "").endswith("SkillQuarantined")
        or (
            "ValidationError" in (made.error_type or "")
            and _LANGCHAINS_SCHEMA_CHECK in (made.traceback or "")
        )
    )
    return made


def _without_exception(declared: str, status: str, result: Any) -> Call:
    """Describe a failure by its `error.type`, its status and its result."""
    declared = "" if declared in ("tool_error", "_OTHER") else declared
    if wrapped := _OPENAI_AGENTS_STATUS.fullmatch(status):  # its result is then only a stock phrase
        status, result = "" if "details are redacted" in wrapped[1] else wrapped[1], None
    if not (declared or status or result):
        return Call(ok=False, error_type=UNEXPLAINED, error_message="the span has no details of the error")
    marked = {"isError": True, "message": status, "content": result}
    made = error_results.failure_in(result) or error_results.failure_in(marked) or Call(ok=False)
    if declared and made.error_type == "ToolError":
        made.error_type = declared
    return made


def _type(given: str) -> str:
    return given.removeprefix("builtins.") or "Error"


def _result(attributes: Attributes) -> Any:
    """Return what the tool gave back, without the message that a framework put around it."""
    raw = content(attributes, *_RESULT)
    if isinstance(raw, str) and len(raw) > error_results.LONGEST:
        return raw
    result = _parsed(raw)
    if not isinstance(result, dict):
        return result
    if result.get("type") == "tool" and isinstance(message := result.get("data"), dict):  # LangChain's
        said = message.get("content")
        return {"isError": True, "content": said} if message.get("status") == "error" else said
    return result


def _parsed(value: Any) -> Any:
    """Return the JSON in some text, or else the text."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", '"'):
        return value
    try:
        return codec.loads(value)
    except Rejected:
        return value
