"""What a server's response says about a tool call, and what the proxy tells the model about one."""

from typing import Any

from reknit.client import error_results
from reknit.errors import SkillQuarantined
from reknit.model.calls import Call
from reknit_services.hooks.rules import tool_results
from reknit_services.tools.mcp_proxy import messages
from reknit_services.tools.mcp_proxy.messages import Json, as_object

_URL_ELICITATION_REQUIRED = -32042


def is_paused(response: Json) -> bool:
    """Return whether the tool has not ended: it wants input from the user, or it goes on elsewhere."""
    needs_a_visit = as_object(response.get("error")).get("code") == _URL_ELICITATION_REQUIRED
    return needs_a_visit or as_object(response.get("result")).get("resultType", "complete") != "complete"


def task_id(response: Json) -> str | None:
    """Return the id under which the client will ask for the result, if the server runs the call as a task."""
    result = as_object(response.get("result"))
    id = as_object(result.get("task")).get("taskId")
    return id if isinstance(id, str) and not result.get("content") else None


def failure_in(response: Json, arguments: Json) -> Call | None:
    """Return the failed call that a response reports, if any. The caller must redact it."""
    result = as_object(response.get("result"))
    if error := as_object(response.get("error")):
        text = _without_quoted_lines(tool_results.text_of(error), arguments)
        return _failure(text, f"MCP error {error.get('code')}: {text}")
    if result.get("isError") is True:
        text = _without_quoted_lines(tool_results.text_of(result), arguments)
        return _failure(text, text)
    return error_results.failure_in(_returned_value(result))


def refusal(request: Json, quarantine: SkillQuarantined) -> Json:
    """Build the answer to a call of a quarantined tool: a tool error, since the model gets to read those."""
    text = quarantine.for_model()
    if "task" in messages.params(request):  # whose only valid result is a new task
        return messages.error_response(request["id"], text)
    result = {"content": [{"type": "text", "text": text}], "isError": True, "resultType": "complete"}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def with_notice(response: Json, notice: str) -> Json:
    """Return a failed call's response with a notice after the error's own words."""
    if error := as_object(response.get("error")):
        return response | {"error": error | {"message": f"{error.get('message', '')}\n{notice}"}}
    result = as_object(response.get("result"))
    content = [*(result.get("content") or ()), {"type": "text", "text": notice}]
    return response | {"result": result | {"content": content}}


def _failure(text: str, as_the_client_shows_it: str) -> Call:
    call = error_results.failure_in({"isError": True, "text": text}) or Call(ok=False)
    call.expected = tool_results.is_misuse(None, tool_results.ToolResult(False, as_the_client_shows_it))
    return call


def _without_quoted_lines(text: str, value: Any, name: str = "") -> str:
    """Put an argument's name in place of its text, where an error quotes that on lines of its own.

    Otherwise the code in an edit that does not match would be read as the tool's own trace.
    """
    if isinstance(value, str) and len(value.split()) > 1:
        return text.replace("\r\n", "\n").replace("\n" + value.replace("\r\n", "\n"), f" <{name}>")
    if isinstance(value, dict):
        for key, inner in value.items():
            text = _without_quoted_lines(text, inner, key)
    elif isinstance(value, list):
        for inner in value:
            text = _without_quoted_lines(text, inner, name)
    return text


def _returned_value(result: Json) -> object:
    """Return what a tool gave back. Its structured form comes first: there, a file's text is only data."""
    structured = result.get("structuredContent")
    if structured is None:
        return tool_results.text_of(result).strip()
    is_wrapped = as_object(structured).keys() == {"result"}  # as the Python SDK does with all but objects
    return structured["result"] if is_wrapped else structured
