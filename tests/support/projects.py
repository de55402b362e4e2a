"""A workspace that is a git repository, a scripted coder for it, and agents that call its skills."""

import asyncio
import json
import shlex
import subprocess
import sys
from textwrap import dedent

from reknit.model.repairs import SHOW_REPAIR, START_REPAIR, OfRepair, StartRepair
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from reknit.util import paths
from support.waiting import eventually

WORKERS = ("ledger", "breaker", "tickets", "builder", "repair")
UNITTEST = {"test": f"{shlex.quote(sys.executable)} -m unittest discover -s tests"}

_AGENT = """
import asyncio, contextlib, importlib, inspect, json, sys
from reknit import SkillMonitor

monitor = SkillMonitor()
for name, settings, inputs in json.loads(sys.argv[1]):
    for given in inputs:
        with contextlib.suppress(Exception):
            if "command" in settings:
                monitor.execute_subprocess(name, settings["command"] + given[:-1], input=given[-1])
                continue
            run = importlib.import_module(settings["entry"].partition(":")[0]).run
            check = importlib.import_module(f"checks.{name}").check if "check" in settings else None
            if inspect.iscoroutine(result := monitor.execute(name, run, (), given, check=check)):
                asyncio.run(result)
monitor.flush()
"""

_CODER = """
cd_back=$PWD; cd {folder}; run=$(($(cat count) + 1)); echo $run > count; cat > prompt.$run; env > env.$run
step=$PWD/step.$run; [ -e "$step" ] || step=$PWD/step.last; cd "$cd_back"; . "$step"
"""


def writes(files):
    """Shell lines that write files."""
    return "\n".join(
        f'mkdir -p "$(dirname {shlex.quote(path)})"; printf %s {shlex.quote(text)} > {shlex.quote(path)}'
        for path, text in files.items()
    )


class Coder:
    """Runs the given shell steps, one on each run and the last from then on."""

    def __init__(self, folder, *steps):
        self.folder = folder
        folder.mkdir()
        (folder / "count").write_text("0")
        (folder / "coder.sh").write_text(_CODER.format(folder=shlex.quote(str(folder))))
        for name, step in [*enumerate(steps, start=1), ("last", steps[-1])]:
            (folder / f"step.{name}").write_text(step)
        self.settings = {"command": ["sh", str(folder / "coder.sh")]}

    @property
    def runs(self):
        return int((self.folder / "count").read_text() or 0)

    def prompt(self, run):
        return (self.folder / f"prompt.{run}").read_text()


class Project:
    def __init__(self, folder, files=None, bugs=()):
        self.folder, self.bugs = folder, bugs
        self.id = paths.workspace_id(folder)
        self.skills = {bug.name: bug.settings for bug in bugs}
        self.git("init", "--quiet", "--initial-branch=main")
        tables = (
            f"[skills.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in own.items())
            for name, own in self.skills.items()
        )
        sources = {path: text for bug in bugs for path, text in bug.files.items()}
        self.commit({"reknit.toml": "".join(tables), **sources, **(files or {})})

    def git(self, *words):
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgSign=false")
        done = subprocess.run(["git", *identity, *words], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, files):
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(dedent(text))
        self.git("add", "--", *files)
        self.git("commit", "--quiet", "-m", "Work")

    def read(self, path):
        return (self.folder / path).read_text()

    async def call(self, *plan):
        """Have a new process call each skill with its inputs, under the monitor."""
        calls = json.dumps([(bug.name, bug.settings, inputs) for bug, inputs in plan])
        agent = await asyncio.create_subprocess_exec(sys.executable, "-Bc", _AGENT, calls, cwd=self.folder)
        assert await agent.wait() == 0

    async def tickets(self, fleet):
        """Use every skill until it fails, and return each one's ticket."""
        await self.call(*((bug, bug.working + bug.failing) for bug in self.bugs))
        found = await fleet.ask(LIST_TICKETS, TicketQuery())
        assert len(found) == len(self.bugs), [(it.skill_name, it.error_message) for it in found]
        return {ticket.skill_name: ticket.ticket_id for ticket in found}

    async def repair(self, fleet, ticket, timeout=120):
        await fleet.ask(START_REPAIR.at(self.id), StartRepair(ticket, replace=True))
        return await self.settled(fleet, ticket, timeout=timeout)

    async def settled(self, fleet, ticket, when=lambda repair: True, timeout=120):
        async def probe():
            await asyncio.sleep(0.05)
            repair = await fleet.ask(SHOW_REPAIR.at(self.id), OfRepair(ticket))
            assert repair.step is None and when(repair), repair
            return repair

        return await eventually(probe, timeout)
