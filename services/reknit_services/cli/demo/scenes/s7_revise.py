"""A skill that lacks a rule is revised from its failures, and tried. The agent and the coder are scripts."""

import sys
from dataclasses import replace

from reknit import Node, Result
from reknit.bus import api
from reknit.client.order_handler import Order
from reknit.model import evolution
from reknit.model.evolution import Evolution, OfEvolution, Start, Suggestion
from reknit.model.orders import SUBMIT_ORDER, NewOrder
from reknit.model.places import Nothing
from reknit.runtime import Host
from reknit.util import paths, tasks
from reknit_services.cli.demo.harness import Demo
from reknit_services.evolve.rules import edits
from reknit_services.evolve.rules.lifecycle import GATE_NAMES

TITLE = "A skill is revised, and tried"

_NAME = "price-quotes"
_FOLDER = f".claude/skills/{_NAME}"
_SKILL = f"---\nname: {_NAME}\ndescription: Use when quoting a price.\n---\n\nAnswer with the amount.\n"
_CASES = "".join(f"- task: Quote {amount}\n  pattern: ^{amount} EUR$\n" for amount in range(10, 130, 10))
_AGENT = "import sys; told = sys.stdin.read(); print(told.split()[-1] + ' EUR' * ('currency, EUR' in told))"
_CODER = """
import pathlib
if "currency" in pathlib.Path("EVIDENCE.md").read_text():
    print("Always name the currency, EUR.", file=open("SKILL.md", "a"))
"""


async def play(demo: Demo) -> None:
    shop = replace(demo, workspace=demo.workspace.with_name("shop"))
    shop.write(f"{_FOLDER}/SKILL.md", _SKILL)
    shop.write(f"{_FOLDER}/trial-cases.yaml", _CASES)
    settings = {
        "coder": {"command": [sys.executable, "-S", "-c", _CODER]},
        "evolve": {"trial_command": [sys.executable, "-S", "-c", _AGENT]},
    }
    host = shop.host(["evolve", "builder"], settings)
    node = Node(_quote, roles=[_NAME], node="seller", url=demo.url, workspace=shop.workspace)
    await tasks.race(host.run(), node.serve(), _revise(shop, host, node))


async def _quote(order: Order) -> Result:
    return Result(order.task.split()[-1], quality=20, note="The quote must name its currency, EUR")


async def _revise(demo: Demo, host: Host, node: Node) -> None:
    here = paths.workspace_id(demo.workspace)

    async def suggested() -> Suggestion | None:
        known = await api.call(demo.bus, evolution.LIST_SUGGESTIONS.at(here), Nothing())
        return next((it for it in known if it.revise), None)

    async def finished() -> Evolution | None:
        now = await api.call(demo.bus, evolution.SHOW_EVOLUTION.at(here), OfEvolution())
        return None if now.is_working else now

    await demo.until(host.ready.wait, "the workers to start")
    await demo.until(node.ready.wait, "the node to start")
    for amount in (15, 25, 35):
        await api.call(demo.bus, SUBMIT_ORDER, NewOrder(role=_NAME, task=f"Quote {amount}", retry=False))
    found = await demo.until(suggested, "a suggestion")
    demo.narrate(f"Three orders that use the skill {_NAME} score too low. That suggests a revision.")
    demo.narrate("A scripted coder edits it, and a scripted agent does its cases with each text:")
    start = Start(type="skill", name=_NAME, need=found.need, revise=True, suggestion=found.id)
    await api.call(demo.bus, evolution.START_EVOLUTION.at(here), start)
    done = await demo.until(finished, "the revision to end")
    demo.expect(done.success and done.verdict == "better", "a revision that is shown to be better")
    for gate in done.gates[2:]:
        demo.quote(GATE_NAMES[gate.phase].ljust(8), gate.notes[-1])
    for line in edits.changed_lines(done.previous or "", done.draft or "")[1]:
        demo.quote("SKILL.md", f"+ {line}")
