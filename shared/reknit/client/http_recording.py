"""Recording the HTTP exchanges that a call makes with httpx, requests or aiohttp, for a repair to replay.

The hooks only keep references. A reply's body is looked at once the call has ended, and only if the skill
read it whole, so a stream is never consumed.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

from reknit import limits
from reknit.diagnosis import secrets_in
from reknit.model.calls import Exchange
from reknit.util import codec

_RECORDINGS: ContextVar[tuple["Recording", ...]] = ContextVar("reknit_http", default=())
_HEADERS_LEFT_OUT = ("set-cookie", "content-encoding", "content-length", "transfer-encoding", "connection")
_SESSION_COOKIE = re.compile(r"(?:^|[;,] *)(?!(?i:domain|path|expires)=)[^=;, ]+=\"?([^;,\" ]{12,})")

_hooked: set[str] = set()


class Recording:
    """The exchanges of one call. It is false until it has one."""

    def __init__(self) -> None:
        self._seen: list[tuple[Any, Any, Any]] = []  # a request, its body and its response

    def __bool__(self) -> bool:
        return bool(self._seen)

    def add(self, request: Any, body: Any, response: Any) -> None:
        if len(self._seen) < limits.EXCHANGES:
            self._seen.append((request, body, response))

    def exchanges(self) -> list[Exchange]:
        """Return what was recorded. The caller must redact it."""
        found = []
        for request, body, response in list(self._seen):
            with suppress(Exception):  # a mock may lack any of this
                found.append(_exchange(request, body, response))
        return found

    def secrets(self) -> list[str]:
        """Return the credentials in headers, cookies, addresses and forms, which a reply may repeat."""
        found = []
        for request, body, response in list(self._seen):
            with suppress(Exception):
                found += secrets_in({name: it.rpartition(" ")[2] for name, it in request.headers.items()})
            with suppress(Exception):  # once these are decoded, nothing shows where a value ends
                form = _sent_text(body) if _is_a_form(request) else ""
                fields = parse_qsl(f"{urlsplit(str(request.url)).query}&{form}")
                found += secrets_in([{name: it} for name, it in fields])
            with suppress(Exception):
                headers = [*request.headers.items(), *response.headers.items()]
                cookies = ";".join(it for name, it in headers if name.lower() in ("cookie", "set-cookie"))
                found += _SESSION_COOKIE.findall(cookies)
        return found


@contextmanager
def into(recording: Recording) -> Iterator[None]:
    """Record the exchanges of this block, and of the tasks that it starts."""
    token = _RECORDINGS.set((*_RECORDINGS.get(), recording))
    try:
        yield
    finally:
        with suppress(ValueError):  # an abandoned coroutine is closed in another context
            _RECORDINGS.reset(token)


def install(enclosing: Callable[[], Recording | None]) -> None:
    """Hook the libraries that are loaded. `enclosing` gives the recording of a framework's tool call."""

    def recordings() -> Iterable[Recording]:
        return {*_RECORDINGS.get(), *(() if (outer := enclosing()) is None else (outer,))}

    for name in {"httpx", "httpx2", "requests", "aiohttp"} - _hooked:
        if library := sys.modules.get(name):
            with suppress(AttributeError):  # it is still being imported
                _hook(name, library, recordings)
                _hooked.add(name)


def request_text(body: Any) -> str:
    """Return a request's body as text, or "" if it is a stream or a file."""
    if isinstance(body, bytes):
        return body[: 4 * limits.HTTP_BYTES].decode(errors="replace")
    return body if isinstance(body, str) else ""


def _hook(name: str, library: Any, recordings: Callable[[], Iterable[Recording]]) -> None:
    def note(args: tuple[Any, ...], kwargs: dict[str, Any], response: Any) -> None:
        with suppress(Exception):
            for recording in recordings():
                if name == "aiohttp":
                    first = (*response.history, response)[0]
                    recording.add(first.request_info, kwargs, response)
                else:
                    request = args[1] if args[1:] else kwargs["request"]
                    recording.add(request, vars(request).get("_content", vars(request).get("body")), response)

    def watched(send: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(send)
        def recorded(*args: Any, **kwargs: Any) -> Any:
            note(args, kwargs, response := send(*args, **kwargs))
            return response

        return recorded

    def watched_async(send: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(send)
        async def recorded(*args: Any, **kwargs: Any) -> Any:
            note(args, kwargs, response := await send(*args, **kwargs))
            return response

        return recorded

    if name == "requests":
        library.adapters.HTTPAdapter.send = watched(library.adapters.HTTPAdapter.send)
    elif name == "aiohttp":
        library.ClientSession._request = watched_async(library.ClientSession._request)
    else:
        blocking, awaited = library.HTTPTransport, library.AsyncHTTPTransport
        blocking.handle_request = watched(blocking.handle_request)
        awaited.handle_async_request = watched_async(awaited.handle_async_request)


def _sent_text(sent: Any) -> str:
    if isinstance(sent, dict):  # aiohttp's keywords
        data = sent.get("data")
        sent = (
            urlencode(data) if isinstance(data, dict) else data if sent.get("json") is None else sent["json"]
        )
        sent = codec.encode(sent) if isinstance(sent, dict | list) else sent
    return request_text(sent)


def _is_a_form(request: Any) -> bool:
    return "urlencoded" in request.headers.get("content-type", "")


def _exchange(request: Any, sent: Any, response: Any) -> Exchange:
    headers = {name.lower(): value for name, value in response.headers.items()}
    return Exchange(
        method=str(request.method),
        url=unquote_plus(str(request.url)),
        request=unquote_plus(_sent_text(sent)) if _is_a_form(request) else _sent_text(sent),
        status=int(getattr(response, "status_code", None) or response.status),
        headers={name: value for name, value in headers.items() if name not in _HEADERS_LEFT_OUT},
        **_body(getattr(response, "_content", getattr(response, "_body", None))),
    )


def _body(content: Any) -> dict[str, Any]:
    """Return a reply's text, and whether that is all of it. Only UTF-8 is kept, since it can be redacted."""
    if isinstance(content, bytes):
        if len(content) > 4 * limits.HTTP_BYTES:
            return {"body": content[: 4 * limits.HTTP_BYTES].decode(errors="ignore"), "whole": False}
        with suppress(UnicodeDecodeError):
            return {"body": content.decode()}
        return {"whole": False}
    return {"read": False}
