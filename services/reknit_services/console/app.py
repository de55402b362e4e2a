"""The console's routes, and what every request passes through."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from reknit.errors import ReknitError
from reknit.runtime import Host
from reknit_services.common.discovery import modules
from reknit_services.console import access, circuit_routes, intake, metrics
from reknit_services.console.traces import route as traces
from reknit_services.console.web import LastPress, context, render, way_back

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def application(host: Host, tokens: access.Tokens) -> Starlette:
    async def guard(request: Request, handle: RequestResponseEndpoint) -> Response:
        try:
            response = access.admit(request, tokens, host.settings.console.names) or await handle(request)
        except HTTPException as refusal:
            response = _plain_error(request, refusal)
        response.headers.update(_HEADERS)
        return response

    app = Starlette(
        routes=[
            Route("/healthz", _alive),
            Route("/readyz", _ready),
            Route("/metrics", metrics.scrape),
            *intake.ROUTES,
            *circuit_routes.ROUTES,
            Route(traces.PATH, traces.TraceIntake().export, methods=["POST"]),
            *(route for page in modules("reknit_services.console.pages") for route in page.site.routes),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers={ReknitError: _error_response, HTTPException: _error_response},
    )
    app.state.host, app.state.last_press = host, LastPress()
    return app


async def _alive(_: Request) -> Response:
    return PlainTextResponse("ok\n")


async def _ready(request: Request) -> Response:
    await context(request).bus.jetstream("INFO")
    return PlainTextResponse("ready\n")


async def _error_response(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        status = error.status if isinstance(error, ReknitError) else 500
        error = HTTPException(status, str(error), {"Retry-After": "2"} if status == 503 else None)
    if request.scope["path"].startswith(("/v1/", "/readyz", "/metrics")):
        return _plain_error(request, error)
    return render(request, "problem", {"problem": error, "back": way_back(request)}, error.status_code)


def _plain_error(request: Request, refusal: HTTPException) -> Response:
    if request.scope["path"] == traces.PATH:
        return traces.refusal(request, refusal.status_code, refusal.detail, refusal.headers)
    if request.scope["path"].startswith("/v1/"):
        return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
    return PlainTextResponse(f"{refusal.detail}\n", refusal.status_code, refusal.headers)
