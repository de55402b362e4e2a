"""The headers of streamable HTTP: the user's own, and those that repeat parts of a message."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator

from reknit.errors import Rejected
from reknit_services.tools.mcp_proxy import messages
from reknit_services.tools.mcp_proxy.messages import Json, as_object

VERSION = "MCP-Protocol-Version"
SESSION = "Mcp-Session-Id"

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_PLAIN_VALUE = re.compile(r"(?:[!-~](?:[ -~]*[!-~])?)?")
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def from_environment(options: Iterable[str]) -> dict[str, str]:
    """Return the headers that options of the form `NAME=VARIABLE` stand for. No error repeats a value."""
    headers = {}
    for option in options:
        name, _, variable = option.partition("=")
        if not (_NAME.fullmatch(name) and variable.isidentifier()):
            raise Rejected(
                "--header takes a header's name and the environment variable that holds its value, "
                "as in --header Authorization=MY_TOKEN"
            )
        if variable not in os.environ:
            raise Rejected(f"the environment variable that --header names for {name} is not set")
        headers[name] = os.environ[variable].strip()
        if not _PLAIN_VALUE.fullmatch(headers[name]):
            raise Rejected(f"the value of the header {name} must be one line of ASCII")
    return headers


def stated_version(message: Json) -> str | None:
    """Return the protocol version that a message carries, as each request does from 2026-07-28 on."""
    version = as_object(messages.params(message).get("_meta")).get("io.modelcontextprotocol/protocolVersion")
    return version if isinstance(version, str) else None


def for_routing(message: Json, schemas: dict[str, Json]) -> dict[str, str]:
    """Return the headers that a request with a stated version needs. `schemas` has each tool's input."""
    if not (version := stated_version(message)):
        return {}
    method, params = str(message.get("method")), messages.params(message)
    name = params.get(_NAMED_BY.get(method, "taskId"))
    values = {VERSION: version, "Mcp-Method": method, "Mcp-Name": name}
    if method == "tools/call":
        values.update(_marked_arguments(schemas.get(str(name), {}), as_object(params.get("arguments"))))
    return {
        header: _encoded(value) for header, value in values.items() if isinstance(value, str | int | float)
    }


def _marked_arguments(schema: Json, arguments: Json) -> Iterator[tuple[str, object]]:
    for name, value in arguments.items():
        own = as_object(as_object(schema.get("properties")).get(name))
        if isinstance(header := own.get("x-mcp-header"), str) and _NAME.fullmatch(header):
            yield f"Mcp-Param-{header}", value
        yield from _marked_arguments(own, as_object(value))


def _encoded(value: str | float) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    is_plain = _PLAIN_VALUE.fullmatch(text) and not text.startswith("=?base64?")
    return text if is_plain else f"=?base64?{b64encode(text.encode()).decode()}?="
