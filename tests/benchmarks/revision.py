"""A skill that lacks a rule is revised from its failed orders. A harmful and a useless revision follow.

    MODEL=NAME BASE_URL=http://127.0.0.1:8089/v1 tests/benchmarks/run revision

Any OpenAI-compatible address will do, with its key in OPENAI_API_KEY. SYSTEM is put into the skill, which
is the model's system prompt. The model does every task, at its server's usual temperature. It also writes
the first revision's rule, unless DRAFTER=script. A script always writes the other two revisions.
"""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

from reknit import Node, Orders
from reknit.bus import Bus, api
from reknit.model import evolution, trials
from reknit.model.lessons import ADD_LESSON, NewLesson
from reknit.settings.lessons import ModelSettings
from reknit.store.table import Store
from reknit.util import paths, tasks
from reknit_services.common import llm

NAME, PATH = "branch-names", ".claude/skills/branch-names/SKILL.md"
SYSTEM = os.environ.get("SYSTEM", "")
SKILL = f"""---
name: {NAME}
description: Use when naming a git branch.
---
{SYSTEM}
Name a git branch for the change. Use a few lower-case words joined by hyphens. Answer with the name alone.
"""
TASKS = [
    *("Fix the login timeout", "Add CSV export", "Remove the old billing page", "Speed up search"),
    *("Upgrade the mail library", "Translate the menu", "Cache user avatars", "Rename the orders table"),
    *("Log failed payments", "Add dark mode", "Retry webhook calls", "Document the setup"),
    *("Limit upload size", "Sort invoices by date", "Hide empty folders"),
    *("Fix the broken footer link", "Add two-factor sign-in", "Drop the legacy API", "Compress backups"),
    *("Update the privacy page", "Paginate the audit log", "Validate phone numbers", "Split the config file"),
    *("Show prices with tax", "Archive closed tickets", "Fix rounding in totals", "Add a health endpoint"),
    *("Rotate signing keys", "Resize product images", "Merge duplicate contacts", "Index the events table"),
    *("Remove unused styles", "Warn before deleting", "Support time zones", "Import calendar files"),
    *("Fix the flaky cart test", "Queue outgoing email", "Add keyboard shortcuts", "Trim long file names"),
    *("Track coupon use", "Replace the date picker", "Expire old sessions", "Print shipping labels"),
    *("Clean up the build script", "Allow guest checkout"),
]
ANSWER_TOKENS = 24
SCRIPTED_RULE = "Start every name with acme/."
HARMFUL = SKILL + "Write the name in upper case, with underscores.\n"
USELESS = "Read the change carefully.\n"
JUDGE = """
import json, re, sys
name = json.load(sys.stdin)["result"].strip("` \\n")
if not name.startswith("acme/"):
    print(json.dumps({"quality": 0, "reason": "the server refuses a branch that does not start with acme/"}))
elif not re.fullmatch("acme/[a-z0-9-]+", name):
    print(json.dumps({"quality": 0, "reason": "after acme/ come only lower-case words and hyphens"}))
else:
    print(100)
"""
BY_A_MODEL = os.environ.get("DRAFTER", "model") != "script"


def model():
    name, url = f"openai:{os.environ['MODEL']}", os.environ["BASE_URL"]
    return ModelSettings(name=name, base_url=url, timeout_seconds=300)


async def write_rule():
    """Act as the coder: read the evidence and any feedback, and add one rule to the skill."""
    rule, feedback = SCRIPTED_RULE, re.findall(r'(?m)^For ".*', sys.stdin.read())[:2]
    if BY_A_MODEL:
        evidence = re.findall(r"(?s)```text\n(.*?)\n```", Path("EVIDENCE.md").read_text())[:3]
        ask = "Write one short rule to add to the skill that prevents these failures. Give the rule alone."
        skill = Path("SKILL.md").read_text().rpartition("---\n")[2].replace(SYSTEM, "").strip()
        prompt = "\n\n".join([f"Skill: {skill}", *evidence, *feedback, ask])
        rule = await llm.ask(model(), f"{SYSTEM} You improve skills.".strip(), prompt, max_tokens=60)
    with Path("SKILL.md").open("a") as file:
        file.write(" ".join(rule.split()) + "\n")


def settings():
    return f"""
        [model]
        name = {json.dumps(model().name)}
        base_url = {json.dumps(model().base_url)}
        timeout_seconds = 300
        [lessons]
        rewordings_per_day = 0
        embeddings = false
        [recovery]
        judge = {json.dumps([sys.executable, "-S", "-c", JUDGE])}
        [coder]
        command = {json.dumps([sys.executable, str(Path(__file__).resolve()), "--write-rule"])}
        [evolve]
        trial_answer_tokens = {ANSWER_TOKENS}
    """


async def do_real_orders(skill):
    async def handle(order):
        answer = await llm.ask(model(), skill.read_text(), order.task, max_tokens=ANSWER_TOKENS)
        print(f"  {order.task}: {answer.strip()!r}", flush=True)
        return answer

    async def give_orders():
        await node.ready.wait()
        async with Orders() as orders:
            return [await orders.run(task, role=NAME, retry=False) for task in TASKS]

    node = Node(handle, roles=NAME, node="namer")
    done = await tasks.race(node.serve(), give_orders())
    return sum(order.status != "completed" for order in done)


class Evolve:
    def __init__(self, bus, folder):
        self.bus, self.here = bus, paths.workspace_id(folder)

    async def ask(self, endpoint, **fields):
        return await api.call(self.bus, endpoint.at(self.here), endpoint.request(**fields))

    async def act(self, endpoint, **fields):
        """Ask, and print the trials' progress until the evolution ends or needs someone."""
        id, said = (await self.ask(endpoint, **fields)).id, None
        while (now := await self.ask(evolution.SHOW_EVOLUTION, id=id)).is_working or not now.started:
            running = [it for it in await Store(self.bus, trials.TRIALS).scan() if it.is_running]
            doing = [f"{it.purpose} trial, {it.done} of {2 * len(it.cases)} runs" for it in running]
            if said != (said := ", ".join([now.phase, *doing])):
                print(f"  {said}", flush=True)
            await asyncio.sleep(2)
        return now

    async def revise(self, text=None):
        """Have the coder revise the skill, or hand in `text` and stand by it."""
        asked = {"type": "skill", "name": NAME, "need": "Prevent the failures", "revise": True}
        now = await self.act(evolution.START_EVOLUTION, **asked, manual=bool(text))
        for _ in range(2 if text else 0):
            if now.state == "locking":
                now = await self.act(evolution.SUBMIT_PHASE, content=text)
        print(now.diff)
        print(*(f"  {note}" for gate in now.gates[2:] for note in gate.notes), sep="\n", flush=True)
        if not now.ended:
            await self.act(evolution.ABORT_EVOLUTION, id=now.id)
        return now


async def measure(up):
    skill = up.folder / PATH
    skill.parent.mkdir(parents=True)
    skill.write_text(SKILL)
    print("Real orders", flush=True)
    failed = await do_real_orders(skill)
    async with await Bus.connect(up.url.strip()) as bus:
        evolve = Evolve(bus, up.folder)
        while len((await evolve.ask(trials.SHOW_HISTORY, name=NAME)).evidence) < failed:
            await asyncio.sleep(0.2)
        proposed = await evolve.ask(trials.PROPOSE_CASES, name=NAME)
        print(f"The revision from {len(proposed.cases)} failed orders", flush=True)
        needed = await evolve.revise()
        await api.call(bus, ADD_LESSON, NewLesson(text="Be more careful with names", skill=NAME))
        print("The harmful revision", flush=True)
        harmful = await evolve.revise(HARMFUL)
        print("The useless revision", flush=True)
        useless = await evolve.revise(skill.read_text() + USELESS)

    print(f"\n{os.environ['MODEL']} did the tasks, and failed {failed} of {len(TASKS)} real orders.")
    drafter = "the model" if BY_A_MODEL else "a script"
    rows = ("Needed", drafter, needed), ("Harmful", "a script", harmful), ("Useless", "a script", useless)
    for what, author, it in rows:
        print(f"{what} revision, written by {author}: {it.status}; {it.trial or it.gates[-1].notes[0]}")
    return not (needed.success and harmful.verdict == "worse" and not useless.success)


def main():
    if not {"MODEL", "BASE_URL"} <= os.environ.keys():
        raise SystemExit(__doc__)
    if "--write-rule" in sys.argv:
        return asyncio.run(write_rule())
    from harness import fleet

    with fleet(settings()) as up:
        return asyncio.run(measure(up))


if __name__ == "__main__":
    sys.exit(main())
