"""Running an operator's command: input on stdin, bounded output, and nothing left running after."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from reknit import limits
from reknit.diagnosis.parser import lines_of_error
from reknit.errors import Rejected
from reknit.util.processes import die_with_parent, kill_group

_WATCH_SECONDS = 0.5


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str  # its end

    @property
    def error_text(self) -> str:
        """Why the command failed: its stderr, with the end of its stdout if stderr names no error."""
        how = f"killed by signal {-self.code}" if self.code < 0 else f"exit code {self.code}"
        said, printed = self.stderr.strip(), self.stdout.strip()[-1000:]
        if said and printed and not lines_of_error(said):
            return f"{said}\n{printed}" if lines_of_error(printed) else f"{printed}\n{said}"
        return said or f"{how}: {printed}".removesuffix(": ")


async def run(
    command: Sequence[str],
    stdin: bytes,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    inherit: bool = True,
) -> Finished:
    """Run a command to its end. Cancelling this kills the command and all that it started.

    Its streams are files, not pipes, so a child that it leaves behind cannot keep us waiting.
    """
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=given,
            stdout=out,
            stderr=err,
            cwd=cwd,
            env={**(os.environ if inherit else {}), **(env or {})},
            start_new_session=True,
            preexec_fn=die_with_parent(),
        )
        ended = asyncio.create_task(process.wait())
        try:
            while not ended.done():
                await asyncio.wait([ended], timeout=_WATCH_SECONDS)
                size = max(os.fstat(file.fileno()).st_size for file in (out, err))
                if size > limits.BLOB_BYTES:
                    raise Rejected(f"the output reached {size:,} bytes; the limit is {limits.BLOB_BYTES:,}")
        finally:
            kill_group(process.pid)
            await ended
        out.seek(0)
        err.seek(max(err.seek(0, os.SEEK_END) - limits.TRACEBACK_BYTES, 0))
        return Finished(ended.result(), *(file.read().decode(errors="replace") for file in (out, err)))
