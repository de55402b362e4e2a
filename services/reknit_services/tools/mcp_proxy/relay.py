"""Passing lines between the client, on stdin and stdout, and a server, until one of them is done."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from reknit.model.calls import Call
from reknit_services.tools.mcp_proxy.tool_calls import ToolCalls

_EXIT_SECONDS = 5  # for a server to end by itself once the client has closed its input
_LAST_CALLS_SECONDS = 60  # the same, while it still owes results
_KILL_SECONDS = 1  # after a signal; clients wait two before they kill the proxy
_POLL_SECONDS = 0.05

_log = logging.getLogger("reknit")


class McpServer(Protocol):
    """The proxy's connection to a server."""

    def start(self, deliver: Callable[[bytes], None]) -> None:
        """Begin to hand each of the server's lines to `deliver`, from another thread."""

    def send(self, line: bytes) -> None: ...

    def close_input(self) -> None:
        """Say that the client has no more to send."""

    def signal(self, number: int) -> None:
        """Tell the server to end."""

    def wait(self, timeout: float) -> int | None:
        """Return the exit status once the server has ended and its last line is delivered, or else None."""

    def failure(self, since: float) -> Call:
        """Describe how the server ended, for a call that had been running since this time."""


class Relay:
    """Runs one session. Whatever goes wrong in recording, every line still passes."""

    def __init__(self, server: McpServer, start_recording: Callable[[], ToolCalls]) -> None:
        self._server = server
        self._writing = threading.Lock()
        self._left_at: float | None = None  # when the client closed its end
        self._signalled_at: float | None = None
        self._has_warned = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, lambda number, _: self._stop(number))
        self._calls: ToolCalls | None = None
        try:
            self._calls = start_recording()
        except Exception as error:
            _log.warning("reknit: tool calls pass unrecorded: %s", error)

    def run(self) -> int:
        """Relay until the server has ended, and return its exit status as a shell would."""
        self._server.start(self._from_server)
        threading.Thread(target=self._read_client, daemon=True).start()
        while (status := self._server.wait(_POLL_SECONDS)) is None:
            if self._signalled_at is None and self._has_outstayed_the_client():
                self._stop(signal.SIGTERM)
            elif self._signalled_at and time.monotonic() > self._signalled_at + _KILL_SECONDS:
                self._server.signal(signal.SIGKILL)
                status = self._server.wait(_KILL_SECONDS / 2) or -signal.SIGKILL
                break
        was_told_to_end = self._signalled_at or (self._left_at and status == 0)
        if self._calls:
            try:
                self._calls.close(None if was_told_to_end else self._server.failure)
            except Exception as error:
                self._warn(error)
        return status if status >= 0 else 128 - status

    def _has_outstayed_the_client(self) -> bool:
        grace = _LAST_CALLS_SECONDS if self._calls and self._calls.is_busy else _EXIT_SECONDS
        return self._left_at is not None and time.monotonic() > self._left_at + grace

    def _stop(self, number: int) -> None:
        self._signalled_at = self._signalled_at or time.monotonic()
        self._server.signal(number)

    def _read_client(self) -> None:
        # Not sys.stdin: Python cannot exit while a thread is reading that.
        with suppress(OSError), open(0, "rb", 65536, closefd=False) as stdin:
            for line in stdin:
                self._from_client(line)
        self._left_at = time.monotonic()
        self._server.close_input()

    def _from_client(self, line: bytes) -> None:
        reply = b""
        try:
            if self._calls:
                line, reply = self._calls.from_client(line)
        except Exception as error:
            self._warn(error)
        if reply:
            self._write(reply)
        if line:
            self._server.send(line)

    def _from_server(self, line: bytes) -> None:
        try:
            if self._calls:
                line = self._calls.from_server(line)
        except Exception as error:
            self._warn(error)
        self._write(line)

    def _write(self, line: bytes) -> None:
        rest = memoryview(line)
        try:
            with self._writing:
                while rest:
                    rest = rest[os.write(1, rest) :]
        except OSError:  # nobody is reading
            self._left_at = self._left_at or time.monotonic()

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            _log.warning("reknit: a tool call passed unrecorded: %s", type(error).__name__)
