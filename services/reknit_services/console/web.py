"""What pages are made with: routes, templates, lists that filter and page, and buttons."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl, urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from reknit import limits
from reknit.errors import NotFound
from reknit.runtime import Context
from reknit.util import names
from reknit.util.text import plural, printable
from reknit.util.times import ago, iso

T = TypeVar("T")

Values = Mapping[str, Any]
Form = Mapping[str, str]

_PAGE = 50


class Site:
    """A group of pages and actions. Each function also gets its path's parameters, unescaped."""

    def __init__(self) -> None:
        self.routes: list[Route] = []

    def page(self, path: str) -> Callable[[Callable[..., Awaitable[Values | Response]]], None]:
        """Register a view. It takes `ctx` and the query, and returns values for the template of its name."""

        def register(view: Callable[..., Awaitable[Values | Response]]) -> None:
            async def show(request: Request) -> Response:
                shown = await view(context(request), request.query_params, **_names(request))
                return shown if isinstance(shown, Response) else render(request, view.__name__, shown)

            self.routes.append(Route(path, show))

        return register

    def action(self, path: str) -> Callable[[Callable[..., Awaitable[object]]], None]:
        """Register a POST handler, which takes `ctx` and the form. The browser then goes back."""

        def register(act: Callable[..., Awaitable[object]]) -> None:
            async def submit(request: Request) -> Response:
                form = dict(parse_qsl((await body(request)).decode(errors="replace")))
                await act(context(request), form, **_names(request))
                back = urlsplit(request.headers.get("referer", "/"))
                return RedirectResponse(f"/{back.path.lstrip('/')}?{back.query}".rstrip("?"), 303)

            self.routes.append(Route(path, submit, methods=["POST"]))

        return register


def context(request: Request) -> Context:
    ctx: Context = request.app.state.host.context_of("console")
    return ctx


async def body(request: Request) -> bytes:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > limits.MESSAGE_BYTES:
            raise HTTPException(413, f"The body is over the limit of {limits.MESSAGE_BYTES:,} bytes.")
    return bytes(data)


def found(record: T | None, what: str) -> T:
    if record is None:
        raise NotFound(f"There is no such {what}. It may have been removed with age.")
    return record


@dataclass(frozen=True)
class Listing(Generic[T]):
    rows: list[T]
    total: int
    page: int
    pages: int
    statuses: list[str]
    is_filtered: bool


def listing(
    items: Iterable[T], query: Form, text: Callable[[T], str], status: Callable[[T], str]
) -> Listing[T]:
    """Return one page of the items that match `?q=` and `?status=`."""
    everything, words, wanted = list(items), query.get("q", "").lower().split(), query.get("status")
    rows = [it for it in everything if not wanted or status(it) == wanted]
    rows = [it for it in rows if all(word in text(it).lower() for word in words)] if words else rows
    pages, asked = max(-(-len(rows) // _PAGE), 1), query.get("page", "")
    page = min(max(int(asked[:9]) if asked.isdecimal() else 1, 1), pages)
    statuses = sorted(set(map(status, everything)))
    return Listing(
        rows[(page - 1) * _PAGE : page * _PAGE], len(rows), page, pages, statuses, bool(words or wanted)
    )


def render(request: Request, template: str, values: Values, status: int = 200) -> Response:
    return HTMLResponse(_templates().get_template(f"{template}.html").render(values, request=request), status)


def link(section: str, *parts: str) -> str:
    return "/".join(["", section, *map(names.escape, parts)])


def _line(text: str, limit: int) -> str:
    return text if len(text := " ".join(text.split())) <= limit else f"{text[: limit - 1].rstrip()}\u2026"


def _names(request: Request) -> dict[str, str]:
    return {name: names.unescape(value) for name, value in request.path_params.items()}


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("reknit_services.console"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: "" if value is None else printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(link=link, plural=plural)
    templates.filters.update(
        ago=ago,
        iso=iso,
        line=_line,
        number="{:,}".format,
        percent="{:.1%}".format,
        json=lambda value: (
            value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        ),
    )
    return templates
