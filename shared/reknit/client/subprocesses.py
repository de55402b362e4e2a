"""Running a skill that is a program, and describing how it failed."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from reknit import limits
from reknit.client.capture import environment, telling_output
from reknit.diagnosis import parse_error
from reknit.model.calls import Call
from reknit.processes import kill_group

Command = str | Sequence[str | os.PathLike[str]]

_KEPT_BYTES = 4 * limits.TRACEBACK_BYTES


def run(
    command: Command,
    *,
    timeout: float | None,
    stdin: str | None,
    cwd: str | os.PathLike[str] | None,
    env: Mapping[str, str] | None,
    echo: bool,
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run`, but a time-out or an interrupt ends all that the command started.

    With `echo`, its output goes where ours does, and only the end of stderr is returned.
    """
    with subprocess.Popen(
        command,
        shell=isinstance(command, str),
        cwd=cwd,
        env=env,
        stdin=None if stdin is None else subprocess.PIPE,
        stdout=None if echo else subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        given = None if stdin is None else stdin.encode(errors="surrogateescape")
        tee = _Tee(process) if echo else None
        try:
            out, err = process.communicate(given, timeout)
        except BaseException:
            kill_group(process.pid)
            process.wait()
            raise
    return subprocess.CompletedProcess(
        command, process.returncode, _text(out), _text(tee.end() if tee else err)
    )


def failure(exit_code: int, stdout: str, stderr: str, command: str | Sequence[str] = "") -> Call:
    """Build a failed call from how a program ended. The caller must redact it."""
    said = telling_output(stdout, stderr)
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


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


class _Tee:
    """Takes over a process's stderr, passing it on as it comes."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._kept = b""
        self._thread = threading.Thread(target=self._copy, args=(process.stderr,), daemon=True)
        process.stderr = None
        self._thread.start()

    def end(self) -> bytes:
        self._thread.join(0.5)  # something that it left running may hold the pipe open
        return self._kept

    def _copy(self, pipe: IO[bytes]) -> None:
        while chunk := os.read(pipe.fileno(), 65536):
            self._kept = (self._kept + chunk)[-_KEPT_BYTES:]
            with suppress(OSError):
                while chunk:
                    chunk = chunk[os.write(sys.stderr.fileno(), chunk) :]
