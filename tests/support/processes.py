"""reknit and agents as real child processes."""

import asyncio
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from textwrap import dedent

from reknit.util.processes import die_with_parent, kill_group
from support.waiting import eventually

REKNIT = (sys.executable, "-m", "reknit_services.cli")


@dataclass
class Child:
    process: subprocess.Popen
    files: tuple

    @property
    def out(self):
        return self.files[0].read_text()

    @property
    def err(self):
        return self.files[1].read_text()

    @property
    def code(self):
        return self.process.poll()

    async def says(self, text):
        await eventually(lambda: text in self.out or self.code is not None, timeout=90)
        assert text in self.out, f"exit {self.code}: {self.out}{self.err}"
        return self

    async def wait(self, timeout=120):
        await eventually(lambda: self.code is not None, timeout)
        return self

    def tell(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    async def kill(self):
        kill_group(self.process.pid)
        await self.wait()


class Processes:
    """Starts children in the workspace, and kills those left when the test ends."""

    def __init__(self, workspace, logs):
        self.workspace = workspace
        self.logs = logs
        self.env = {}
        self._children = []

    def spawn(self, *command, cwd=None, **env):
        files = tuple(self.logs / f"{len(self._children)}.{name}" for name in ("out", "err"))
        with files[0].open("w") as out, files[1].open("w") as err:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=cwd or self.workspace,
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | self.env | env,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                start_new_session=True,
                preexec_fn=die_with_parent(),
            )
        self._children.append(Child(process, files))
        return self._children[-1]

    def python(self, source, *arguments, **env):
        script = self.workspace / f"agent_{len(self._children)}.py"
        script.write_text(dedent(source))
        return self.spawn(sys.executable, script, *arguments, **env)

    async def start(self, *arguments, **env):
        """Start a reknit command that keeps running, and wait until it is ready."""
        return await self.spawn(*REKNIT, *arguments, **env).says("reknit ready")

    async def run(self, *arguments, stdin="", **env):
        """Run a reknit command to its end."""
        child = self.spawn(*REKNIT, *arguments, **env)
        await asyncio.to_thread(child.process.communicate, stdin.encode(), 150)
        return child

    async def json(self, *arguments, **env):
        child = await self.run(*arguments, "--json", **env)
        assert child.code == 0, child.err
        return json.loads(child.out)

    def close(self):
        for child in self._children:
            if child.code is None:
                kill_group(child.process.pid)
            child.process.wait()
            print(f"--- {child.process.args[1:]}\n{child.out[-2000:]}{child.err[-4000:]}")
