"""What pages are made with: routes, templates, buttons, and requests to workers."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from reknit import limits
from reknit.bus.connection import NoResponders
from reknit.errors import NotFound, Stalled
from reknit.model import triage
from reknit.model.places import Endpoint, Reply
from reknit.model.places import Request as Asked
from reknit.runtime import Context
from reknit.util import names
from reknit.util.text import plural, printable
from reknit.util.times import ago, iso

T = TypeVar("T")

Values = Mapping[str, Any]
Form = Mapping[str, str]

CHANGED = "It has changed since you opened the page, so nothing was approved. Go back, and read it again."

_DOUBLE_CLICK_SECONDS = 1


@dataclass
class LastPress:
    """The button that was pressed last. Pressing it again at once shares its outcome, and does no more."""

    what: object = None
    outcome: asyncio.Future[object] | None = None
    at: float = field(default_factory=time.monotonic)

    async def press(self, what: object, act: Callable[[], Awaitable[object]]) -> None:
        last, is_recent = self.outcome, time.monotonic() - self.at < _DOUBLE_CLICK_SECONDS
        if last is None or what != self.what or (last.done() and (not is_recent or last.exception())):
            last = asyncio.ensure_future(act())
            self.what, self.outcome, self.at = what, last, time.monotonic()
        await asyncio.shield(last)  # a browser drops the first request of a double click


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
                pressed = partial(act, context(request), form, **_names(request))
                await request.app.state.last_press.press((request.url.path, form), pressed)
                return RedirectResponse(way_back(request) or "/", 303)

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


async def ask(
    ctx: Context, worker: str, endpoint: Endpoint[Asked, Reply], request: Asked, workspace: str | None = None
) -> Reply:
    """Ask a worker, which is `workspace`'s own if that is given. If it is not running, say which it is."""
    try:
        return await ctx.call(endpoint.at(workspace) if workspace else endpoint, request)
    except NoResponders:
        where = (
            ""
            if workspace is None
            else " in this workspace"
            if workspace == ctx.workspace_id
            else f" in the workspace {workspace}"
        )
        raise Stalled(
            f"The {worker} worker is not running{where}, so nothing was changed. "
            f"Start it with `reknit run {worker}`, and try again."
        ) from None


def way_back(request: Request) -> str | None:
    """Return the console's page from which a request came, if it did."""
    back = urlsplit(request.headers.get("referer", ""))
    if back.netloc != request.headers.get("host"):
        return None
    path = back.path.lstrip("/\\")
    return f"/{path}?{back.query}".rstrip("?")


def render(request: Request, template: str, values: Values, status: int = 200) -> Response:
    return HTMLResponse(_templates().get_template(f"{template}.html").render(values, request=request), status)


def link(section: str, *parts: str) -> str:
    return "/".join(["", section, *map(names.escape, parts)])


def _line(text: str, limit: int) -> str:
    return text if len(text := " ".join(text.split())) <= limit else f"{text[: limit - 1].rstrip()}\u2026"


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _duration(ms: float) -> str:
    return f"{ms:.2g} ms" if ms < 10 else f"{ms:.0f} ms" if ms < 1000 else f"{ms / 1000:,.1f} s"


def _money(amount: float) -> str:
    return f"{amount:.4f}" if 0 < amount < 0.1 else f"{amount:,.2f}"


def _utc(instant: float) -> str:
    return iso(instant).replace("T", " ").replace("Z", " UTC")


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
    templates.globals.update(link=link, plural=plural, zip=zip)
    templates.filters.update(
        ago=ago,
        iso=iso,
        line=_line,
        number="{:,}".format,
        percent=_percent,
        duration=_duration,
        money=_money,
        utc=_utc,
        confinement=triage.describe,
        json=lambda value: (
            value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        ),
    )
    return templates
