"""The credentials for the server, from variables of which the nats CLI reads all but the inbox prefix."""

import logging
import os
import ssl
from typing import Any
from urllib.parse import unquote, urlsplit

from reknit.util import names


def login(url: str) -> tuple[str | None, str | None, str | None]:
    """Return the user, the password and the token. Those in the address win over the environment's."""
    address, env = urlsplit(url), os.environ.get
    user, password, token = env("NATS_USER"), env("NATS_PASSWORD"), env("NATS_TOKEN")
    if address.password is not None:
        user, password, token = unquote(address.username or ""), unquote(address.password), None
    elif address.username:
        user, password, token = None, None, unquote(address.username)
    return user, password, token


def options(url: str) -> dict[str, Any]:
    (user, password, token), env = login(url), os.environ.get
    for name in ("NATS_CREDS", "NATS_NKEY", "NATS_CA", "NATS_CERT", "NATS_KEY"):
        if (path := env(name)) and not os.access(path, os.R_OK):
            raise OSError(f"{name} names {path}, which cannot be read")
    chosen = {
        "user": user,
        "password": password,
        "token": token,
        "user_credentials": env("NATS_CREDS"),
        "nkeys_seed": env("NATS_NKEY"),
        "tls": _tls(env("NATS_CA"), env("NATS_CERT"), env("NATS_KEY")),
        # So that permissions can keep one user's replies from another.
        "inbox_prefix": env("NATS_INBOX_PREFIX") or (user and f"_INBOX.{names.escape(user)}"),
    }
    return {option: value for option, value in chosen.items() if value}


def _tls(authority: str | None, certificate: str | None, key: str | None) -> ssl.SSLContext | None:
    if not (authority or certificate):
        return None
    logging.getLogger("asyncio").addFilter(_is_worth_logging)
    context = ssl.create_default_context(cafile=authority or None)
    if certificate:
        context.load_cert_chain(certificate, key or None)
    return context


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Filter out asyncio's needless warning when nats-py closes a TLS connection."""
    return "eof_received() has no effect" not in str(record.msg)
