"""Following an evolution, and showing it gate by gate."""

import sys

from reknit.errors import ReknitError
from reknit.model.evolution import EVOLUTIONS, Evolution, GateRun
from reknit.model.trials import TRIALS, Trial
from reknit_services.cli.display import say
from reknit_services.cli.options import Options
from reknit_services.evolve.rules.lifecycle import GATE_NAMES
from reknit_services.tools.follow import follow


async def follow_evolution(options: Options, evolution: Evolution, *, told: int) -> Evolution:
    """Print each gate after the first `told` as it is run, until the evolution ends or needs someone."""

    def is_settled(now: Evolution) -> bool:
        nonlocal told
        for gate in () if options.json else now.gates[told:]:
            _print_gate(gate)
        told = len(now.gates)
        return not now.is_working

    evolution = await follow(options, "evolve", EVOLUTIONS, (evolution.workspace, evolution.id), is_settled)
    options.show(evolution, conclude)
    return evolution


async def follow_gates(options: Options, evolution: Evolution, *, told: int) -> None:
    """Follow an evolution, and exit with 1 if a gate stopped it."""
    evolution = await follow_evolution(options, evolution, told=told)
    if evolution.gates[told:] and not evolution.gates[-1].passed:
        sys.exit(1)


async def follow_trial(options: Options, trial: Trial) -> None:
    """Follow a trial to its verdict, and exit with 1 if that is worse."""
    if not options.json:
        sides = "the other text and its own" if trial.baseline else "no text and its own"
        say(f"Running {len(trial.cases)} cases of {trial.name} with {sides}, on {trial.runner}.")
    trial = await follow(options, "evolve", TRIALS, (trial.workspace, trial.id), lambda it: not it.is_running)
    if trial.result is None:
        raise ReknitError(f"the trial stopped after {trial.done} runs: {trial.stopped}")
    options.show(trial, _print_trial)
    if trial.result.verdict == "worse":
        sys.exit(1)


def _print_trial(trial: Trial) -> None:
    for number, run in enumerate(trial.runs["candidate"], start=1):
        if not run.passed:
            say(f"  Case {number} failed: {run.failure}")
    say(f"{trial.name} is {trial.result}".replace(" is not shown", " is not shown to differ"), "bold")


def _print_gate(gate: GateRun) -> None:
    say(
        f"{GATE_NAMES[gate.phase]:9}{'passed' if gate.passed else 'not passed'}",
        "green" if gate.passed else "red",
    )
    for note in gate.notes:
        say(f"  {note}")


def print_gates(evolution: Evolution) -> None:
    for gate in evolution.gates:
        _print_gate(gate)
    conclude(evolution)


def conclude(evolution: Evolution) -> None:
    request = evolution.request
    where = f", at {request.place.path}" if evolution.status == "enabled" else ""
    for line in evolution.diff.splitlines():
        say(line, {"+": "green", "-": "red"}.get(line[:1], "dim"))
    what = f"{'a revision of ' * request.revise}the {request.type} {request.name}"
    verdict = f" ({evolution.verdict})" if evolution.verdict else ""
    say(f"{evolution.id}, {what}: {evolution.status}{where}{verdict}", "bold")
    if evolution.rolledBack:
        say(f"It was rolled back: {evolution.rolledBack}")
    if evolution.abortedReason and not (evolution.gates and not evolution.gates[-1].passed):
        say(evolution.abortedReason)
    if evolution.recommendedAction:
        say(evolution.recommendedAction)
    elif evolution.status == "queued":
        say("It starts when those before it have ended; see `reknit evolve status`.")
