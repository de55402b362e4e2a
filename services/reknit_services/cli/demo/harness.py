"""What the demo's scenes run in: a workspace, a running fleet, and child processes."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent
from typing import Any, TypeVar

from reknit.bus import Bus
from reknit.errors import NotFound, ReknitError
from reknit.runtime import Host
from reknit.settings import Settings
from reknit.util.processes import die_with_parent
from reknit_services.cli.display import say
from reknit_services.tools import workers

T = TypeVar("T")

_TIMEOUT_SECONDS = 20


class DemoFailed(ReknitError):
    """What the demo was about to show did not happen."""


@dataclass
class Demo:
    workspace: Path
    url: str
    bus: Bus
    children: list[asyncio.subprocess.Process] = field(default_factory=list)
    coder: str | None = None  # a real one, in the place of the script

    def narrate(self, text: str) -> None:
        say(f"  {text}")

    def quote(self, speaker: str, text: str) -> None:
        for line in text.strip().splitlines():
            say(f"    {speaker} | {line}", "dim")

    def expect(self, happened: object, what: str) -> None:
        if not happened:
            raise DemoFailed(f"the demo expected {what}")

    def write(self, relative: str, text: str) -> None:
        path = self.workspace / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"))

    def host(self, names: list[str], sections: dict[str, Any]) -> Host:
        """Return a host for these workers in this workspace, with these settings."""
        settings = Settings.model_validate(sections | {"lessons": {"embeddings": False}})
        return Host(workers.load(names), self.workspace, settings, self.url)

    async def python(self, *arguments: str, node: str) -> asyncio.subprocess.Process:
        """Start a Python process in the workspace, with pipes to and from it. It ends with the demo."""
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-B", "-u", *arguments),
            cwd=self.workspace,
            env=os.environ | {"REKNIT_URL": self.url, "REKNIT_NODE": node},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            preexec_fn=die_with_parent(),
        )
        self.children.append(child)
        return child

    async def read_line(self, child: asyncio.subprocess.Process, prompt: str | None = None) -> str:
        """Return the next line that a process prints, after giving it `prompt` as a line of input."""
        assert child.stdin and child.stdout
        if prompt is not None:
            child.stdin.write(f"{prompt}\n".encode())
        line = await self.until(child.stdout.readline, "a line from a process")
        return line.decode().rstrip()

    async def until(self, probe: Callable[[], Awaitable[T | None]], what: str) -> T:
        """Poll `probe` until it returns a true value, and return that."""
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                while True:
                    with suppress(NotFound):
                        if found := await probe():
                            return found
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise DemoFailed(f"the demo waited in vain for {what}") from None

    async def clear(self) -> None:
        """End the processes of the last scene."""
        for child in self.children:
            if child.returncode is None:
                child.terminate()
        await asyncio.gather(*(child.wait() for child in self.children))
        self.children.clear()
