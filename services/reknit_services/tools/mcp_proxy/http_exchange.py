"""One line of the client's, posted to an HTTP server, and the replies that come back for it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx2

from reknit.util.text import one_line
from reknit_services.tools.mcp_proxy import messages
from reknit_services.tools.mcp_proxy.messages import Json, RequestId, as_object


@dataclass(eq=False)
class MessageExchange:
    """Hands the server's lines to `deliver`, and sees to it that every request gets one answer."""

    line: bytes
    deliver: Callable[[bytes], None]
    on_response: Callable[[Json, Json], None]  # is given a request and its response
    first: Json = field(init=False)
    unanswered: dict[RequestId, Json] = field(init=False)
    is_under_way: asyncio.Event = field(default_factory=asyncio.Event)  # so the next line may be posted
    last_event: str = ""  # from which a broken stream resumes
    retry_seconds: float = 1

    def __post_init__(self) -> None:
        batch = messages.parse(self.line)
        self.first = batch[0] if batch else {}
        self.unanswered = {id: it for it in batch if (id := messages.request_id(it)) is not None}

    @property
    def method(self) -> object:
        return self.first.get("method")

    def receive(self, body: bytes) -> None:
        """Pass on a message or a batch. A line break in JSON is only white space, so it becomes a blank."""
        if not (line := body.strip().replace(b"\r", b" ").replace(b"\n", b" ")):
            return
        for response in messages.parse(line) if self.unanswered else ():
            if (id := messages.answered_id(response)) is not None and id in self.unanswered:
                self.on_response(self.unanswered.pop(id), response)
        self.deliver(line + b"\n")

    def receive_event(self, event: httpx2.ServerSentEvent) -> None:
        self.last_event = event.id or self.last_event
        if event.retry is not None:
            self.retry_seconds = max(event.retry / 1000, 0.01)
        if event.event == "message":
            self.receive(event.data.encode())

    def receive_refusal(self, response: httpx2.Response) -> None:
        """Answer the requests with the JSON-RPC error in an HTTP error's body, or else with its status."""
        error = as_object(next(iter(messages.parse(response.content)), {}).get("error"))
        is_about_the_request = response.status_code in (400, 404)
        if is_about_the_request and isinstance(error.get("code"), int) and "message" in error:
            for id in list(self.unanswered):  # the server may not have read as far as the id
                self.receive(messages.to_line({"jsonrpc": "2.0", "id": id, "error": error}))
            return
        reason = f"The MCP server answered HTTP {response.status_code} {response.reason_phrase}"
        if wait := response.headers.get("Retry-After"):
            reason += f" (Retry-After: {wait})"
        is_a_page = "html" in response.headers.get("Content-Type", "")
        said = "" if is_a_page else one_line(str(error.get("message") or response.text[:1000]), 300)
        self.fail(f"{reason}: {said}" if said else reason)

    def fail(self, reason: str) -> None:
        """Answer the requests that are still open with an error."""
        for id in list(self.unanswered):
            self.receive(messages.to_line(messages.error_response(id, reason)))
