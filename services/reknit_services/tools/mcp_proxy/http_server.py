"""An MCP server that is reached by streamable HTTP, with or without sessions."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

import httpx2

from reknit.errors import Rejected
from reknit.model.calls import Call
from reknit.util import tasks
from reknit.util.backoff import Backoff
from reknit_services.tools.mcp_proxy import http_headers, messages
from reknit_services.tools.mcp_proxy.http_exchange import MessageExchange
from reknit_services.tools.mcp_proxy.http_headers import SESSION, VERSION
from reknit_services.tools.mcp_proxy.messages import Json, as_object

_CONNECT_SECONDS = 30
_ORDER_SECONDS = 5  # the longest that one line holds up the next
_GOODBYE_SECONDS = 0.8
_RESUMPTIONS = 3  # in a row that bring nothing new
_CONNECTIONS = 1000
_INITIALIZED = "notifications/initialized"


class HttpServer:
    """Posts the client's lines in order, on an event loop of its own. Their replies may overlap."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = _checked(url)
        self._http = httpx2.AsyncClient(
            headers={
                "Accept": "application/json, text/event-stream",
                "Content-Type": "application/json",
                **headers,
            },
            timeout=httpx2.Timeout(
                _CONNECT_SECONDS, read=None
            ),  # a tool may take as long as its client waits
            limits=httpx2.Limits(max_connections=_CONNECTIONS, max_keepalive_connections=20),
            follow_redirects=True,
            event_hooks={"request": [self._check_origin]},
        )
        self._loop = asyncio.new_event_loop()
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._stopping, self._renewing = asyncio.Event(), asyncio.Lock()
        self._ended = threading.Event()
        self._status = 0
        self._running: dict[MessageExchange, asyncio.Task[None]] = {}
        self._listener: asyncio.Task[None] | None = None
        self._session: dict[str, str] = {}  # as headers
        self._handshake = b""  # the client's `initialize`, for when the session expires
        self._schemas: dict[str, Json] = {}

    def start(self, deliver: Callable[[bytes], None]) -> None:
        self._deliver = deliver
        threading.Thread(target=self._loop.run_until_complete, args=(self._run(),), daemon=True).start()

    def send(self, line: bytes) -> None:
        if line.strip():
            self._loop.call_soon_threadsafe(self._lines.put_nowait, line)

    def close_input(self) -> None:
        self._loop.call_soon_threadsafe(self._lines.put_nowait, None)

    def signal(self, number: int) -> None:
        self._status = self._status or -number
        self._loop.call_soon_threadsafe(self._stopping.set)

    def wait(self, timeout: float) -> int | None:
        return self._status if self._ended.wait(timeout) else None

    def failure(self, since: float) -> Call:
        return Call(ok=False, error_type="ConnectionError", error_message="the connection was closed")

    async def _run(self) -> None:
        try:
            await tasks.race(self._post_lines(), self._stopping.wait())
            await tasks.cancel(filter(None, [*self._running.values(), self._listener]))
            if SESSION in self._session:
                with suppress(httpx2.HTTPError):
                    await self._http.delete(self._url, headers=self._session, timeout=_GOODBYE_SECONDS)
        finally:
            self._ended.set()

    async def _post_lines(self) -> None:
        while line := await self._lines.get():
            exchange = MessageExchange(line, self._deliver, self._note_response)
            if self._cancel_by_hanging_up(exchange.first):
                continue
            self._running[exchange] = asyncio.create_task(self._complete(exchange))
            with suppress(TimeoutError):
                async with asyncio.timeout(None if exchange.method == "initialize" else _ORDER_SECONDS):
                    await exchange.is_under_way.wait()
        if owed := [task for it, task in self._running.items() if it.method != "subscriptions/listen"]:
            await asyncio.wait(owed)

    def _cancel_by_hanging_up(self, message: Json) -> bool:
        """Close the stream of a request that a message cancels. Return whether the server needs no more."""
        if (id := messages.cancelled_id(message)) is None:
            return False
        for exchange, task in self._running.items():
            if id in exchange.unanswered:
                del exchange.unanswered[id]
                if not exchange.unanswered:
                    task.cancel()
        return not self._handshake  # only the versions that have one also have this notification

    async def _complete(self, exchange: MessageExchange) -> None:
        try:
            if exchange.method == "initialize":
                self._handshake = exchange.line
            async with self._renewing:
                session = self._session
            if not await self._post(exchange, may_renew=SESSION in session):
                await self._renew_session(session)
                await self._post(exchange)
            if exchange.method == _INITIALIZED:
                self._start_listening()
            exchange.fail("Connection closed before the MCP server answered")
        except Exception as error:
            exchange.fail(f"Network error on the way to the MCP server: {type(error).__name__}: {error}")
        finally:
            exchange.is_under_way.set()
            del self._running[exchange]

    async def _post(self, exchange: MessageExchange, *, may_renew: bool = False) -> bool:
        """Post a line, and pass on its replies. Return False instead if the session needs renewing."""
        begins_a_session = exchange.method == "initialize"

        async def trace(event: str, _: object) -> None:
            if event.endswith("send_request_body.complete") and exchange.unanswered and not begins_a_session:
                exchange.is_under_way.set()

        headers = (
            {}
            if begins_a_session
            else self._session | http_headers.for_routing(exchange.first, self._schemas)
        )
        async with self._http.stream(
            "POST", self._url, content=exchange.line.strip(), headers=headers, extensions={"trace": trace}
        ) as response:
            if response.status_code == 404 and may_renew and not begins_a_session:
                return False
            if begins_a_session and response.is_success:
                self._session = {SESSION: response.headers[SESSION]} if SESSION in response.headers else {}
            exchange.is_under_way.set()
            await self._read(exchange, response)
        await self._resume(exchange)
        return True

    async def _read(self, exchange: MessageExchange, response: httpx2.Response) -> None:
        if not response.is_success:
            await response.aread()
            exchange.receive_refusal(response)
        elif _is_a_stream(response):
            # The stream is read to its end, so that its connection is used again.
            with suppress(TimeoutError, httpx2.TransportError):
                async with asyncio.timeout(None) as limit:
                    async for event in httpx2.EventSource(response, max_event_size=None):
                        exchange.receive_event(event)
                        if not exchange.unanswered and limit.when() is None:
                            limit.reschedule(self._loop.time() + 1)
        elif (body := await response.aread()) and exchange.unanswered:
            if any(messages.parse(body)):
                exchange.receive(body)
            exchange.fail(
                f"The MCP server's reply, of type {response.headers.get('Content-Type')}, is no answer"
            )

    async def _resume(self, exchange: MessageExchange) -> None:
        """Ask for the rest of a stream that ended before its answer, if the server numbers its events."""
        fruitless = 0
        while exchange.unanswered and (last := exchange.last_event) and fruitless < _RESUMPTIONS:
            await asyncio.sleep(exchange.retry_seconds)
            fruitless += 1
            with suppress(httpx2.TransportError):
                headers = self._session | {"Last-Event-ID": last}
                async with self._http.stream("GET", self._url, headers=headers) as response:
                    if not _is_a_stream(response):
                        return
                    await self._read(exchange, response)
                    fruitless = 0

    async def _renew_session(self, expired: dict[str, str]) -> None:
        """Repeat the handshake, since a client on stdio cannot know that it should."""
        async with self._renewing:
            if self._session is expired:
                for line in (self._handshake, messages.to_line({"jsonrpc": "2.0", "method": _INITIALIZED})):
                    await self._post(MessageExchange(line, lambda _: None, self._note_response))
                self._start_listening()

    def _start_listening(self) -> None:
        if self._listener:
            self._listener.cancel()
        self._listener = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        """Keep open the stream of what the server says unasked, unless it offers none."""
        stream, backoff = MessageExchange(b"", self._deliver, self._note_response), Backoff(longest=30)
        while True:
            with suppress(httpx2.HTTPError):
                headers = self._session | ({"Last-Event-ID": stream.last_event} if stream.last_event else {})
                async with self._http.stream("GET", self._url, headers=headers) as response:
                    if _is_a_stream(response):
                        async for event in httpx2.EventSource(response, max_event_size=None):
                            stream.receive_event(event)
                    elif response.status_code < 500 and response.status_code not in (409, 429):
                        return
            await asyncio.sleep(max(stream.retry_seconds, backoff.delay()))

    def _note_response(self, request: Json, response: Json) -> None:
        """Keep what later requests must repeat in their headers."""
        result = as_object(response.get("result"))
        if request["method"] == "initialize" and isinstance(version := result.get("protocolVersion"), str):
            self._session[VERSION] = version
        elif request["method"] == "tools/list" and isinstance(tools := result.get("tools"), list):
            for tool in map(as_object, tools):
                self._schemas[str(tool.get("name"))] = as_object(tool.get("inputSchema"))

    async def _check_origin(self, request: httpx2.Request) -> None:
        """Stop a redirect from taking the user's headers to another server."""
        if (request.url.scheme, request.url.netloc) != (self._url.scheme, self._url.netloc):
            raise httpx2.RequestError(f"it redirects to another server, {request.url.host}")


def _is_a_stream(response: httpx2.Response) -> bool:
    return response.is_success and "text/event-stream" in response.headers.get("Content-Type", "").lower()


def _checked(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        if (parsed := httpx2.URL(url)).scheme in ("http", "https") and parsed.host:
            return parsed
    raise Rejected("the server's URL must begin with http:// or https://, and name a host")
