"""A simulation: how many failures each policy recovers, and how many attempts it wastes.

The dispatcher's and recovery's own rules decide; the agents and the clock are scripted. Every
policy meets the same orders, and the same luck for a given order, agent and try.

    python tests/benchmarks/recovery_mix.py [ORDERS [SEEDS]]
"""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1]))

from reknit_services.recovery.rules import failures
from support.simulation import DIES, TIMEOUT, Simulation, done, failed, node, refused

CODERS = ["c1", "c2", "c3", "c4"]
SPECIALISTS = ["q1", "q2", "m1"]
SLIP = 0.05  # the chance that an able agent fails all the same, when it is put on a troubled order


@dataclass(frozen=True)
class Fault:
    percent: float
    outcome: object
    cure: str | None  # "time" passes; a "peer" of the first agent or a specialist can; only a "specialist"


MIX = {
    "rate limit": Fault(3, failed("HTTP 429 Too Many Requests. Retry-After: 5"), "time"),
    "brief outage": Fault(2, failed("HTTP 503 Service Unavailable"), "time"),
    "malformed output": Fault(2, failed("JSONDecodeError: Expecting value: line 1 column 1"), "time"),
    "node dies": Fault(1, DIES, "time"),
    "refusal": Fault(2, refused("this is not my field"), "peer"),
    "slow agent": Fault(1, TIMEOUT, "peer"),
    "one agent's bug": Fault(3, failed("KeyError: 'currency'"), "peer"),
    "poor quality": Fault(2, done(quality=40), "peer"),
    "design flaw": Fault(1, failed("a design flaw: the schema cannot hold this"), "specialist"),
    "the pod's blind spot": Fault(2, failed("AssertionError: totals do not balance"), "specialist"),
    "long outage": Fault(1, failed("ConnectionRefusedError: [Errno 111] Connection refused"), None),
    "unclear requirement": Fault(1, refused("the requirement is ambiguous"), None),
    "impossible task": Fault(1, failed("RuntimeError: no solution satisfies the constraints"), None),
}


class Unlearning(Simulation):
    def recognise(self, ended):
        return failures.recognise(ended, self.settings)


class Walking(Simulation):
    """Levels 1, 2 and 3 in order, whatever the error. It picks agents as reknit does."""

    route = (1, 2, 3)

    def recognise(self, ended):
        return replace(failures.recognise(ended, self.settings), route=list(self.route))


class Retrying(Walking):
    route = (1,)


POLICIES = {
    "no recovery": (Simulation, {"max_attempts": 1}),
    "plain retry": (Retrying, {}),
    "levels in order": (Walking, {}),
    "reknit, learning off": (Unlearning, {}),
    "reknit": (Simulation, {}),
}


def script(seed, number):
    """One order: its fault, its first agent, and how each agent does at it."""
    dice = Random(f"{seed}/{number}")
    weights = [fault.percent for fault in MIX.values()]
    (fault,) = dice.choices([*MIX.values(), None], [*weights, 100 - sum(weights)])
    first, lasts = dice.choice(CODERS), dice.choice([1, 1, 1, 2])
    peers = [name for name in CODERS if name != first]
    able = {"peer": [*dice.sample(peers, 2), *SPECIALISTS], "specialist": dice.sample(SPECIALISTS, 2)}

    def behave(chosen, order):
        if fault is None:
            return done()
        tries = sum(attempt.nodeId == chosen.nodeId for attempt in order.attempts)
        is_cured = order.number > lasts if fault.cure == "time" else chosen.nodeId in able.get(fault.cure, ())
        slips = Random(f"{seed}/{number}/{chosen.nodeId}/{tries}").random() < SLIP
        return done(quality=90) if is_cured and not slips else fault.outcome

    return fault, first, behave


def measure(policy, orders, seed):
    """Wasted attempts are those that fail after the first, in the second half of the run."""
    kind, settings = POLICIES[policy]
    pods = {"c": "implementation", "q": "qa", "m": "meta"}
    sim = kind(*(node(name, pods[name[0]]) for name in CODERS + SPECIALISTS), seed=seed, **settings)
    counts = Counter()
    for number in range(orders):
        fault, first, behave = script(seed, number)
        order = sim.run(behave, first)
        sim.now += 60
        if fault:
            counts["recoverable" if fault.cure else "unrecoverable"] += 1
            counts["recovered"] += order.status == "completed"
        if number >= orders // 2:
            counts["wasted"] += sum(attempt.outcome != "completed" for attempt in order.attempts[1:])
    return counts


def main(orders=1000, seeds=10):
    runs = {policy: [measure(policy, orders, seed) for seed in range(seeds)] for policy in POLICIES}
    totals = {policy: sum(counts, Counter()) for policy, counts in runs.items()}
    walked = totals["levels in order"]
    print(f"{seeds} seeds of {orders} orders: {walked['recoverable']} recoverable failures, ", end="")
    print(f"{walked['unrecoverable']} unrecoverable\n")
    print(
        f"{'policy':22}{'recovered':>10}{'worst seed':>12}{'wasted':>8}{'of in order':>13}{'worst seed':>12}"
    )
    for policy, total in totals.items():
        least = min(run["recovered"] / run["recoverable"] for run in runs[policy])
        pairs = zip(runs[policy], runs["levels in order"], strict=True)
        most = max(run["wasted"] / peer["wasted"] for run, peer in pairs)
        print(
            f"{policy:22}{total['recovered'] / total['recoverable']:10.1%}{least:12.1%}"
            f"{total['wasted']:8}{total['wasted'] / walked['wasted']:13.0%}{most:12.0%}"
        )
    ours = totals["reknit"]
    return ours["recovered"] >= 0.95 * ours["recoverable"] and ours["wasted"] <= 0.7 * walked["wasted"]


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else "a target was missed")
