"""Honest drafts, a scripted coder that writes them, and a short way to drive the evolve worker."""

import re
import sys

import msgspec

from reknit.model import evolution as api
from reknit.util import paths
from reknit_services.evolve.rules import templates
from support.waiting import eventually

NEED = "Reconcile ledger invoices against bank statements"
NAMES = {
    "agent": "ledger-reconciler",
    "skill": "s3-reconcile",
    "workflow": "feature-development-workflow",
    "hook": "pre-bash-guard",
    "schema": "statement-schema",
    "template": "statement-report",
}
EXAMPLE = "```python run\nassert sum([1, 2]) == 3\n```"
CODER = """
import pathlib, re, sys
prompt = sys.stdin.read()
path = pathlib.Path(re.search(r"in the file (\\S+)\\.", prompt)[1])
assert "## Design Decisions" in pathlib.Path("RESEARCH.md").read_text()
text = re.sub(r"TODO: a complete.*", EXAMPLE, path.read_text())
count = 0 if "is unfinished" in prompt else 1  # careless until it is told
path.write_text(re.sub(r'TODO: [^"\\n]*', NEED + " when a month ends", text, count=count))
"""


SKILL = "---\nname: prices\ndescription: Use when quoting a price.\n---\n\nRepeat the number in the task.\n"
RULE, HARM, IDLE = "Always add EUR.\n", "Never answer.\n", "Be brief.\n"
AGENT = """
import sys
text, _, task = sys.stdin.read().rpartition("## Task")
print("no" if "Never answer" in text else task.split()[-1] + " EUR" * ("add EUR" in text))
"""


def agent():
    """A command that does as `SKILL` and its rules say."""
    return [sys.executable, "-S", "-c", AGENT]


def price_cases(count=9, unit=" EUR"):
    return "".join(f"- task: Quote {n}\n  pattern: ^{n}{unit}\n" for n in range(100, 100 + count))


def coder():
    return {"command": [sys.executable, "-S", "-c", f"NEED, EXAMPLE = {NEED!r}, {EXAMPLE!r}{CODER}"]}


def request(kind="skill", **fields):
    usual = {
        "id": "evo-1",
        "type": kind,
        "name": NAMES[kind],
        "need": NEED,
        "created": 1,
        "trigger": "A test",
    }
    return api.Request(**usual | fields)


def draft(kind="skill", example="```json\n{}\n```", house_rules=True, **fields):
    text = templates.template(request(kind, **fields), house_rules=house_rules)
    text = re.sub(r"TODO: a complete.*", lambda _: example, text)
    return re.sub(r'TODO: [^"\n]*', f"{fields.get('need', NEED)} when a month ends", text)


def put(workspace, relative, text):
    (workspace / relative).parent.mkdir(parents=True, exist_ok=True)
    (workspace / relative).write_bytes(text if isinstance(text, bytes) else text.encode())
    return workspace / relative


def tree(workspace):
    """Every file but those that reknit keeps whatever happens."""
    found = {str(path.relative_to(workspace)): path for path in workspace.rglob("*") if path.is_file()}
    kept = re.compile(
        rf".*evolution-state|memory/|agent_|\.reknit/|\.claude/schemas/({'|'.join(NAMES)})-schema"
    )
    return {name: path.read_bytes() for name, path in found.items() if not kept.match(name)}


class Driver:
    def __init__(self, fleet, workspace=None):
        self.fleet = fleet
        self.id = paths.workspace_id(workspace or fleet.workspace)

    async def ask(self, endpoint, **fields):
        return await self.fleet.ask(endpoint.at(self.id), msgspec.convert(fields, endpoint.request))

    async def act(self, endpoint, **fields):
        """Ask, and wait until the evolution has ended or needs someone."""
        return await self.settled((await self.ask(endpoint, **fields)).id)

    async def settled(self, id):
        async def at_rest():
            found = await self.ask(api.SHOW_EVOLUTION, id=id)
            return not found.is_working and (found.started or found.ended) and found

        return await eventually(at_rest, timeout=90)

    async def start(self, kind="skill", **fields):
        usual = {"type": kind, "name": NAMES[kind], "need": NEED, "manual": True}
        return await self.act(api.START_EVOLUTION, **usual | fields)

    async def revise(self, name="prices", **fields):
        return await self.start(name=name, revise=True, **fields)

    async def to_lock(self, web, kind="skill", **fields):
        await self.start(kind, **fields)
        return await self.act(api.SUBMIT_PHASE, findings=web.findings())

    async def through(self, web, kind="skill", **fields):
        await self.to_lock(web, kind, **fields)
        return await self.act(api.SUBMIT_PHASE, content=draft(kind, **fields))
