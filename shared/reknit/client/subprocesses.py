"""Running a skill that is a program, and describing how it failed."""

import codecs
import os
import re
import select
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from reknit import limits
from reknit.client.capture import environment, error_output
from reknit.diagnosis import parse_error
from reknit.model.calls import Call
from reknit.util.processes import kill_group

Command = str | Sequence[str | os.PathLike[str]]

_KEPT_BYTES = 4 * limits.TRACEBACK_BYTES
_CHUNK_BYTES = 64 * limits.KIB
_STDOUT, _STDERR = 1, 2


def run(
    command: Command,
    *,
    timeout: float | None,
    stdin: str | None,
    cwd: str | os.PathLike[str] | None,
    env: Mapping[str, str] | None,
    echo: bool,
) -> subprocess.CompletedProcess[str]:
    """Run a command like `subprocess.run`, but kill all that it started on a time-out or an interrupt.

    With `echo`, its output goes where ours does, and only the end is returned. A terminal is left to the
    command as its stdout, so none of that is returned.
    """
    with subprocess.Popen(
        command,
        shell=isinstance(command, str),
        cwd=cwd,
        env=env,
        stdin=None if stdin is None else subprocess.PIPE,
        stdout=None if echo and os.isatty(_STDOUT) else subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as process:
        given = None if stdin is None else stdin.encode(errors="surrogateescape")
        out, err = _Output(process.stdout, _STDOUT * echo), _Output(process.stderr, _STDERR * echo)
        process.stdout = process.stderr = None
        deadline = None if timeout is None else time.monotonic() + timeout
        try:
            process.communicate(given, timeout)
            if echo:
                out.drain()
                err.drain()
            elif not (out.join(deadline) and err.join(deadline)):
                raise subprocess.TimeoutExpired(command, timeout or 0)
        except BaseException as error:
            kill_group(process.pid)
            process.wait()
            if isinstance(error, subprocess.TimeoutExpired):
                error.stdout, error.stderr = (it.partial_output() for it in (out, err))
            raise
    return subprocess.CompletedProcess(command, process.returncode, out.text, err.text)


def failure(exit_code: int, stdout: str, stderr: str, command: str | Sequence[str] = "") -> Call:
    """Build a failed call from how a program ended. The caller must redact it."""
    said = error_output(stdout, stderr)
    error_type, message, _ = parse_error(said)
    if not said and _is_curl(command):  # with -s, its exit code is all that tells an outage from a bug
        message = f"Command 'curl' ended with exit status {exit_code}"
    return Call(
        ok=False,
        error_type="CalledProcessError",
        error_message=": ".join(filter(None, (error_type, message))) or f"exit status {exit_code}",
        traceback=said,
        exit_code=exit_code,
        environment=environment(),
    )


def _is_curl(command: str | Sequence[str]) -> bool:
    if isinstance(command, str):
        command = [] if re.search(r"[|;\n]|&&", command) else command.split()
    return bool(command) and Path(command[0]).name == "curl"


def _write(descriptor: int, data: bytes) -> bool:
    """Write all of some bytes, and return whether that could be done."""
    try:
        while data:
            select.select([], [descriptor], [])
            with suppress(BlockingIOError):
                data = data[os.write(descriptor, data) :]
    except OSError:
        return False
    return True


class _Output:
    """Reads a pipe as text, holding one copy of it. Of what it echoes, only the end is kept."""

    def __init__(self, pipe: IO[bytes] | None, echo: int) -> None:
        """Start reading. `echo` is the file descriptor to pass the output on to, or 0."""
        self.text = ""
        self._writing = threading.Lock()
        self._thread = threading.Thread(target=self._read, args=(pipe, echo), daemon=True)
        self._thread.start()

    def join(self, deadline: float | None) -> bool:
        self._thread.join(None if deadline is None else max(deadline - time.monotonic(), 0))
        return not self._thread.is_alive()

    def drain(self) -> None:
        """Wait for a slow reader to take what an ended command left, but not for what it left running."""
        for _ in range(3):  # a chunk in hand, a full pipe, and its end
            with self._writing:
                pass
            if self.join(time.monotonic() + 0.15):
                return

    def partial_output(self) -> bytes | None:
        """Return what a command had printed when it was killed, as `TimeoutExpired` holds it."""
        self.join(time.monotonic() + 0.5)
        return self.text.encode() or None

    def _read(self, pipe: IO[bytes] | None, echo: int) -> None:
        if pipe is None:
            return
        text, decoder = "", codecs.getincrementaldecoder("utf-8")("replace")
        with pipe:
            for chunk in iter(lambda: pipe.read(_CHUNK_BYTES), b""):
                text += decoder.decode(chunk)  # grows in place, where joining would need a second copy
                if echo:
                    self.text = text = text[-_KEPT_BYTES:]
                    with self._writing:
                        if not _write(echo, chunk) and echo == _STDOUT:
                            break  # the command now learns that nobody reads it, as under `| head`
        text += decoder.decode(b"", final=True)
        self.text = text
