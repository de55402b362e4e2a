"""The console worker: runs the HTTP server beside the other workers."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import nullcontext

import uvicorn

from reknit.errors import ReknitError
from reknit.runtime import Host, Worker
from reknit.settings.operations import ConsoleSettings
from reknit.util import files, paths
from reknit_services.common.network import address_of, listen
from reknit_services.console.access import Tokens
from reknit_services.console.app import application
from reknit_services.console.dismissals import DISMISSALS
from reknit_services.console.traces.receipts import RECEIPTS

DEFAULT_PORT = 8420

worker = Worker(
    "console", "Serves the web console, the HTTP intake and metrics.", owns=[RECEIPTS, DISMISSALS]
)
worker.forgets(DISMISSALS)
worker.forgets(RECEIPTS)


@worker.beside
async def serve(host: Host) -> AsyncIterator[None]:
    settings = host.settings.console
    with _listen(settings) as listener:
        tokens = Tokens.of(settings)
        address = f"http://{address_of(settings.host, listener.getsockname()[1])}"
        config = uvicorn.Config(
            application(host, tokens),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,  # a link holds the token
            server_header=False,
            limit_concurrency=512,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext  # type: ignore[method-assign, assignment]  # those are the host's
        serving = asyncio.create_task(server.serve([listener]))
        link = f"{address}/?token={tokens.console}"
        files.write_atomically(paths.console_file(), link.encode(), private=True)
        host.notices.append(f"Console: {address if settings.token else link}")  # a chosen token is not logged
        try:
            yield
        finally:
            server.should_exit = True
            await serving


def _listen(settings: ConsoleSettings) -> socket.socket:
    """Open the console's socket. If no port was asked for and the usual one is taken, any will do."""
    for port in (DEFAULT_PORT, 0) if settings.port is None else (settings.port,):
        try:
            return listen(settings.host, port)
        except OSError as error:
            reason = error.strerror
    raise ReknitError(
        f"The console cannot listen on port {port} of {settings.host}: {reason}. "
        "Choose another with --http-port (0 for any free one)."
    )
