"""Following an evolution, and showing it gate by gate."""

import asyncio
import sys

from reknit.model.evolution import EVOLUTIONS, Evolution, GateRun
from reknit.store.table import Store
from reknit_services.cli.display import say
from reknit_services.cli.options import Options
from reknit_services.evolve.rules.lifecycle import GATE_NAMES


async def follow(options: Options, evolution: Evolution, *, told: int) -> None:
    """Exits with 1 if a gate stopped it."""
    for gate in () if options.json else evolution.gates[told:]:
        _tell(gate)
    evolution = await settled(options, evolution)
    options.show(evolution, conclude)
    if evolution.gates[told:] and not evolution.gates[-1].passed:
        sys.exit(1)


async def settled(options: Options, evolution: Evolution) -> Evolution:
    async with await options.connect() as bus:
        while evolution.is_working:
            await asyncio.sleep(0.05)
            told = len(evolution.gates)
            evolution = await Store(bus, EVOLUTIONS).get((evolution.workspace, evolution.id)) or evolution
            for gate in () if options.json else evolution.gates[told:]:
                _tell(gate)
    return evolution


def _tell(gate: GateRun) -> None:
    say(
        f"{GATE_NAMES[gate.phase]:9}{'passed' if gate.passed else 'not passed'}",
        "green" if gate.passed else "red",
    )
    for note in gate.notes:
        say(f"  {note}")


def recount(evolution: Evolution) -> None:
    for gate in evolution.gates:
        _tell(gate)
    conclude(evolution)


def conclude(evolution: Evolution) -> None:
    request = evolution.request
    where = f", at {request.place.path}" if evolution.status == "enabled" else ""
    say(f"{evolution.id}, the {request.type} {request.name}: {evolution.status}{where}", "bold")
    if evolution.abortedReason and not (evolution.gates and not evolution.gates[-1].passed):
        say(evolution.abortedReason)
    if evolution.recommendedAction:
        say(evolution.recommendedAction)
    elif evolution.status == "queued":
        say("It starts when those before it have ended; see `reknit evolve status`.")
