"""An MCP server that runs as a child process."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BufferedReader
from typing import IO, cast

from reknit.client import subprocesses
from reknit.model.calls import Call
from reknit.util import times
from reknit.util.processes import die_with_parent, kill_group

_STDERR_CHUNKS = 64  # kept as evidence of a crash
_STDERR_CHUNK_BYTES = 4096
_DRAIN_SECONDS = 0.5


class StdioServer:
    """Starts a command with this process's environment. Nothing in its process group outlives it."""

    def __init__(self, command: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=65536,
            start_new_session=True,
            preexec_fn=die_with_parent(),
        )
        self._stdin = cast(IO[bytes], self._process.stdin)
        self._said: deque[tuple[float, bytes]] = deque(maxlen=_STDERR_CHUNKS)
        self._output_ended = threading.Event()
        self._is_delivering = False
        self._stderr = threading.Thread(target=self._pass_stderr, daemon=True)

    def start(self, deliver: Callable[[bytes], None]) -> None:
        self._stderr.start()
        threading.Thread(target=self._pass_stdout, args=(deliver,), daemon=True).start()

    def send(self, line: bytes) -> None:
        with suppress(OSError):  # it has ended, which `wait` reports
            self._stdin.write(line)
            self._stdin.flush()

    def close_input(self) -> None:
        with suppress(OSError):
            self._stdin.close()

    def signal(self, number: int) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def wait(self, timeout: float) -> int | None:
        if self._output_ended.wait(timeout):
            try:
                self._process.wait(_DRAIN_SECONDS)
            except subprocess.TimeoutExpired:
                if not self._stdin.closed:  # its client would wait for answers that cannot come
                    self.signal(signal.SIGTERM)
        if (status := self._process.poll()) is None:
            return None
        kill_group(self._process.pid)
        if not self._output_ended.wait(_DRAIN_SECONDS) and self._is_delivering:  # to a slow client
            return None
        self._stderr.join(_DRAIN_SECONDS)
        return status

    def failure(self, since: float) -> Call:
        said = b"".join(chunk for at, chunk in list(self._said) if at >= since)
        return subprocesses.failure(self._process.returncode, "", said.decode(errors="replace"))

    def _pass_stdout(self, deliver: Callable[[bytes], None]) -> None:
        for line in self._process.stdout or ():
            self._is_delivering = True
            deliver(line)
            self._is_delivering = False
        self._output_ended.set()

    def _pass_stderr(self) -> None:
        pipe = cast(BufferedReader, self._process.stderr)
        while chunk := pipe.read1(_STDERR_CHUNK_BYTES):
            self._said.append((times.now(), chunk))
            with suppress(OSError):
                while chunk:
                    chunk = chunk[os.write(sys.stderr.fileno(), chunk) :]
