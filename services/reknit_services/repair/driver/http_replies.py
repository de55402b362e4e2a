"""Serving a call's recorded HTTP replies to httpx, requests and aiohttp, and noticing any other request."""

from __future__ import annotations

import asyncio
import importlib
import io
import json
import re
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import responses
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote_plus

_REDACTED = "[REDACTED]"
_LOOPBACK = re.compile(r"localhost|127\..*|::1|None")


class NotRecorded(OSError):
    """The skill made a request that the call did not make in production."""


class Replies:
    """The replies for the call that is being replayed."""

    def __init__(self) -> None:
        self.missed = False  # it asked for something that is not recorded
        self.tried_loopback = False
        self._exchanges: list[dict[str, Any]] = []
        self._served: set[int] = set()
        self._is_hooked = False
        sys.addaudithook(self._audit)

    @contextmanager
    def serving(self, exchanges: list[dict[str, Any]]) -> Iterator[None]:
        if exchanges and not self._is_hooked:
            self._is_hooked = True
            for name, hook in _HOOKS.items():
                with suppress(ImportError):
                    hook(importlib.import_module(name), self)
        self._exchanges, self._served, self.missed, self.tried_loopback = exchanges, set(), False, False
        try:
            yield
        finally:
            self._exchanges = []

    def __bool__(self) -> bool:
        return bool(self._exchanges)

    def answer(self, method: str, url: str, body: Any, kind: str) -> tuple[int, dict[str, str], bytes]:
        """Return the next reply to such a request. A GET that is repeated gets its last reply again."""
        text = body.decode(errors="replace") if isinstance(body, bytes) else body
        text = (unquote_plus(text) if "urlencoded" in kind else text) if isinstance(text, str) else ""
        alike = [
            number
            for number, it in enumerate(self._exchanges)
            if it["method"] == method
            and _same_address(it["url"], unquote_plus(url))
            and _same(_parsed(it.get("request", "")), _parsed(text))
        ]
        due = [number for number in alike if number not in self._served] or alike[-1:] * (method == "GET")
        found: dict[str, Any] = self._exchanges[due[0]] if due else {"whole": False}
        if not found.get("whole", True) or (not found.get("read", True) and found["status"] == 200):
            self.missed = True
            raise NotRecorded("no reply to this request was recorded")
        self._served.add(due[0])
        headers = {
            name: re.sub(r"charset=[\w-]+", "charset=utf-8", it)
            for name, it in found.get("headers", {}).items()
        }
        return found["status"], headers, found.get("body", "").encode()

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(args[1], tuple)):
            is_local = bool(_LOOPBACK.fullmatch(str(args[1][0] if event == "socket.connect" else args[0])))
            self.tried_loopback |= is_local
            self.missed |= not is_local


def _same_address(recorded: str, asked: str) -> bool:
    """Compare URLs, but not the order of their parameters, nor those whose values were secret."""
    (place, query), (other_place, other_query) = (
        it.partition("://")[2].partition("?")[::2] for it in (recorded, asked)
    )
    secret = {it.partition("=")[0] for it in query.split("&") if _REDACTED in it}
    ours, theirs = (
        sorted(it for it in each.split("&") if it and it.partition("=")[0] not in secret)
        for each in (query, other_query)
    )
    return ours == theirs and _same(place.rpartition("@")[2], other_place.rpartition("@")[2])


def _same(recorded: Any, given: Any) -> bool:
    if isinstance(recorded, str) and _REDACTED in recorded:
        return bool(re.fullmatch(".*".join(map(re.escape, recorded.split(_REDACTED))), str(given), re.DOTALL))
    if isinstance(recorded, dict) and isinstance(given, dict):
        return recorded.keys() == given.keys() and all(_same(recorded[key], given[key]) for key in given)
    if isinstance(recorded, list) and isinstance(given, list):
        return len(recorded) == len(given) and all(map(_same, recorded, given))
    return bool(recorded == given)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _hook_httpx(httpx: Any, replies: Replies) -> None:
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    def reply(request: Any) -> Any:
        body, kind = vars(request).get("_content"), request.headers.get("content-type", "")
        status, headers, content = replies.answer(request.method, str(request.url), body, kind)
        return httpx.Response(status, headers=headers, stream=httpx.ByteStream(content))

    async def handle_async(self: Any, request: Any) -> Any:
        return reply(request) if replies else await send_async(self, request)

    httpx.HTTPTransport.handle_request = lambda self, request: (
        reply(request) if replies else send(self, request)
    )
    httpx.AsyncHTTPTransport.handle_async_request = handle_async


def _hook_requests(requests: Any, replies: Replies) -> None:
    send, urllib3 = requests.adapters.HTTPAdapter.send, importlib.import_module("urllib3")

    def reply(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if not replies:
            return send(self, request, *args, **kwargs)
        kind = request.headers.get("content-type", "")
        status, headers, content = replies.answer(request.method, request.url, request.body, kind)
        raw = urllib3.HTTPResponse(
            io.BytesIO(content), headers, status, reason=responses.get(status, ""), preload_content=False
        )
        return self.build_response(request, raw)

    requests.adapters.HTTPAdapter.send = reply


def _hook_aiohttp(aiohttp: Any, replies: Replies) -> None:
    """Connect it to a thread that speaks HTTP, since its responses cannot be built by hand."""
    connect = aiohttp.TCPConnector._create_connection

    class Handler(BaseHTTPRequestHandler):
        def reply(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            url, kind = f"http://{self.headers['host']}{self.path}", self.headers.get("content-type", "")
            with suppress(NotRecorded):
                status, headers, content = replies.answer(self.command, url, body, kind)
                self.send_response_only(status)
                for header in {**headers, "content-length": str(len(content))}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = reply

    def serve(end: socket.socket) -> None:
        with end, suppress(OSError):
            Handler(end, ("", 0), None)  # type: ignore[arg-type]

    async def connect_to_replies(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not replies:
            return await connect(self, *args, **kwargs)
        ours, theirs = socket.socketpair()
        threading.Thread(target=serve, args=(ours,), daemon=True).start()
        return (await asyncio.get_running_loop().create_connection(self._factory, sock=theirs))[1]

    aiohttp.TCPConnector._create_connection = connect_to_replies


_HOOKS = {"httpx": _hook_httpx, "httpx2": _hook_httpx, "requests": _hook_requests, "aiohttp": _hook_aiohttp}
