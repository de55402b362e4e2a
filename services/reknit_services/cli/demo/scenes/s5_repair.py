"""A ticket becomes a fix: a cheating patch is refused, and an honest one is checked, applied and verified."""

import asyncio
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reknit.bus import api
from reknit.model.repairs import SHOW_REPAIR, START_REPAIR, OfRepair, Repair, StartRepair
from reknit.model.tickets import EXPECT_RESULT, LIST_TICKETS, ExpectResult, TicketQuery
from reknit.runtime import Host
from reknit.settings.builder import named_coder
from reknit.util import paths, tasks
from reknit_services.cli.demo.harness import Demo
from reknit_services.common import sandbox
from reknit_services.common.staging.git import Repository

TITLE = "A ticket becomes a fix, with evidence"

_SKILL = """
    # Prints a price such as $3.50 or $1,200.00 in cents.
    import sys

    price = sys.argv[1]
    print(round(float(price.lstrip("$")) * 100))
"""
_CHEAT = """{"$1,200.00": "1200", "$2,500.00": "2500"}.get(price, price).lstrip("$")"""
_HONEST = """price.lstrip("$").replace(",", "")"""
_CODER = f"""
import pathlib, sys
skill = pathlib.Path("skills/cents.py")
patch = {_HONEST!r} if "was refused" in sys.stdin.read() else {_CHEAT!r}
skill.write_text(skill.read_text().replace('price.lstrip("$")', patch))
"""
_AGENT = """
    import sys

    from reknit import SkillMonitor

    monitor = SkillMonitor(workspace=".")
    for line in sys.stdin:
        commands = ([sys.executable, "skills/cents.py", price] for price in line.split())
        runs = [monitor.execute_subprocess("cents", command) for command in commands]
        monitor.flush()
        print(*(run.stdout.strip() or "ValueError" for run in runs))
"""
_WORKS, _FAILS = "$3.50", "$1,200.00 $2,500.00 $3,999.99"


async def play(demo: Demo) -> None:
    if not shutil.which("git"):
        demo.narrate("Repairs need git, which is not installed, so this scene is left out.")
        return
    shop = replace(demo, workspace=demo.workspace.with_name("shop"))
    shop.write("skills/cents.py", _SKILL)
    shop.write("reknit.toml", '[skills.cents]\npath = "skills/cents.py"\n')
    shop.write("agent.py", _AGENT)
    repository = await Repository.create(shop.workspace)
    await repository.git("add", "--all")
    await repository.git(
        "update-ref", "HEAD", await repository.commit((await repository.git("write-tree")).strip(), "Begin")
    )

    host = shop.host(["builder", "repair"], _settings(demo.coder))
    await tasks.race(host.run(), _repair(shop, host))


def _settings(coder: str | None) -> dict[str, Any]:
    skill = {"path": "skills/cents.py", "command": [sys.executable, "skills/cents.py"], "replay": True}
    return {
        "skills": {"cents": skill},
        "gates": {"test": shlex.join([sys.executable, "-m", "unittest", "discover", "-s", "tests"])},
        "repair": {"mode": "apply", "allow_unsandboxed": True},
        **(named_coder(coder) if coder else {"coder": {"command": [sys.executable, "-c", _CODER]}}),
    }


async def _repair(demo: Demo, host: Host) -> None:
    here = paths.workspace_id(demo.workspace)
    agent = await demo.python("agent.py", node="till")
    demo.narrate("A skill turns prices into cents, and fails on large ones:")
    demo.quote("till", f"{_WORKS} {_FAILS} -> {await demo.read_line(agent, f'{_WORKS} {_FAILS}')}")
    (ticket,) = await api.call(demo.bus, LIST_TICKETS, TicketQuery("cents"))

    await api.call(demo.bus, EXPECT_RESULT, ExpectResult(ticket.ticket_id, 3, "399999"))
    demo.narrate("A person notes on the ticket that $3,999.99 is 399999 cents. The coder is not told.")

    async def repair_when(holds: Callable[[Repair], object]) -> Repair | None:
        repair = await api.call(demo.bus, SHOW_REPAIR.at(here), OfRepair(ticket.ticket_id))
        return repair if holds(repair) else None

    who = (
        f"The coder is {demo.coder}"
        if demo.coder
        else "The coder here is a script, not a model (see --coder)"
    )
    demo.narrate(f"{who}. It is shown two of the three failing inputs.")
    await host.ready.wait()
    await api.call(demo.bus, START_REPAIR.at(here), StartRepair(ticket.ticket_id))
    while not (repair := await repair_when(lambda it: not it.step)):  # the coder has its own time limit
        await asyncio.sleep(0.05)

    if not demo.coder:
        demo.expect(
            repair.attempts and "special-cases" in repair.attempts[0].refusal, "a cheat to be refused"
        )
        demo.narrate(f"First it cheats, with {_CHEAT}")
    for attempt in repair.attempts:
        demo.quote("refused", attempt.refusal)
    demo.expect(repair.status == "applied", f"a fix, but the repair is {repair.status}: {repair.reason}")
    demo.narrate(f"This patch is merged: {repair.summary}")
    demo.narrate(repair.verdict)
    for check in repair.checks:
        demo.quote("check", f"{check.name}: {check.detail}")
    if not await sandbox.bubblewrap():
        demo.narrate("bubblewrap does not work here, so that ran without a sandbox.")

    demo.narrate("The ticket stays open until real calls succeed on the new version:")
    demo.quote("till", f"{_FAILS} -> {await demo.read_line(agent, _FAILS)}")
    await demo.until(lambda: repair_when(lambda it: it.verified), "the fix to be verified")
    demo.narrate(f"Verified: {ticket.ticket_id} is resolved.")
