"""The console's authentication. The agents' token cannot open a page or press a button."""

from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256
from secrets import compare_digest
from typing import Self
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from reknit.errors import SettingsError
from reknit.settings.operations import ConsoleSettings
from reknit.util import files, paths
from reknit_services.common.network import is_loopback

_OPEN = ("/healthz", "/readyz")
_BEARER = {"WWW-Authenticate": "Bearer"}


@dataclass(frozen=True)
class Tokens:
    console: str
    intake: str

    @classmethod
    def of(cls, settings: ConsoleSettings) -> Self:
        if settings.token and settings.token == settings.intake_token:
            raise SettingsError("console.token and console.intake_token must differ")
        return cls(
            settings.token or files.secret(paths.home() / "console.token"),
            settings.intake_token or files.secret(paths.home() / "intake.token"),
        )


def admit(request: Request, tokens: Tokens, names: Collection[str]) -> Response | None:
    """Raise unless the request is allowed. Return a response if it trades a link's token for a cookie."""
    path = request.scope["path"]
    if path in _OPEN:
        return None
    _check_host_and_origin(request, names)
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""

    if path.startswith("/v1/"):
        if not _matches(bearer, tokens.intake):
            raise HTTPException(401, "Send the intake token as `Authorization: Bearer TOKEN`.", _BEARER)
    elif _matches(bearer, tokens.console) or (path == "/metrics" and _matches(bearer, tokens.intake)):
        pass
    elif request.method == "GET" and _matches(request.query_params.get("token", ""), tokens.console):
        return _sign_in(request, tokens)
    elif not _matches(request.cookies.get(_cookie(tokens), ""), tokens.console):
        raise HTTPException(401, "Open the link that `reknit console` prints.", _BEARER)
    elif request.method not in ("GET", "HEAD") and "origin" not in request.headers:
        raise HTTPException(403, "A change must come from one of the console's own pages.")
    return None


def _check_host_and_origin(request: Request, names: Collection[str]) -> None:
    """Refuse DNS rebinding and cross-site requests."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    try:
        name, source = urlsplit(f"//{host}").hostname or "", urlsplit(origin or f"//{host}").netloc
    except ValueError:
        raise HTTPException(400, "The Host or Origin header is malformed.") from None
    if not (is_loopback(name) or name in map(str.lower, names)):
        raise HTTPException(403, "This host name is not among `[console] names`.")
    if source != host:
        raise HTTPException(403, "Requests from other sites are refused.")


def _sign_in(request: Request, tokens: Tokens) -> Response:
    query = request.url.remove_query_params("token").query
    path = "/" + request.scope["raw_path"].decode("latin-1").lstrip("/\\")
    response = RedirectResponse(f"{path}?{query}" if query else path, 303)
    response.set_cookie(_cookie(tokens), tokens.console, httponly=True, secure=request.url.scheme == "https")
    return response


def _cookie(tokens: Tokens) -> str:
    """Return this fleet's cookie name. Cookies ignore ports, so each fleet needs its own."""
    return f"reknit-{sha256(tokens.console.encode()).hexdigest()[:8]}"


def _matches(given: str, token: str) -> bool:
    return compare_digest(given.encode(), token.encode())
