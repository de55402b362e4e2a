"""The dispatcher's and recovery's real rules, run with no bus, on a simulated clock."""

from random import Random

from reknit.model.change import Send
from reknit.model.events import Event
from reknit.model.nodes import NodeState
from reknit.model.orders import NewOrder
from reknit.model.outcomes import AttemptEnded, Report
from reknit.settings import Settings
from reknit_services.dispatcher.rules import orders, verdicts
from reknit_services.recovery.rules import agents, failures, incidents, patterns, retry_budget
from reknit_services.recovery.rules.next_attempt import FleetState

TIMEOUT, DIES = "timeout", "dies"


def node(name, pod="implementation", roles=("coding",), agent=None, online=True):
    return NodeState(nodeId=name, agent=agent or name, pod=pod, roles=list(roles), capacity=1, online=online)


def done(**fields):
    return {"status": "completed", "result": "ok", **fields}


def failed(error, **fields):
    return {"status": "failed", "error": error, **fields}


def refused(reason):
    return {"status": "refused", "reason": reason}


class Simulation:
    def __init__(self, *nodes, seed=0, **recovery):
        self.nodes = {each.nodeId: each for each in nodes}
        self.settings = Settings.model_validate({"recovery": recovery})
        self.random = Random(seed)
        self.now = 1_800_000_000.0
        self.barred = frozenset()
        self.agents, self.patterns, self.incidents, self.events = {}, {}, {}, []
        self.budget = None
        self._submitted = 0

    def run(self, behave, first=None, **terms):
        """See an order through. `behave(node, order)` gives a report's fields, TIMEOUT or DIES."""
        self._submitted += 1
        asked = NewOrder(role="coding", payload="task", node=first or next(iter(self.nodes)), **terms)
        order = orders.submit(f"o{self._submitted}", asked, "task", 300, self.now).state
        return self.go_on(order, behave)

    def go_on(self, order, behave):
        while not order.is_settled:
            self.now = max(self.now, order.turn.start_at)
            chosen = self.nodes[order.turn.nodes[0]]
            orders.assign(order, chosen, self.now)
            orders.acknowledge(order, [chosen.nodeId], self.now)
            self.take(order, self._attempt(order, behave(chosen, order)))
        return order

    def take(self, order, change):
        """What the recovery worker does when an attempt ends."""
        ended = next(effect for effect in change.effects if isinstance(effect, AttemptEnded))
        ended.ts = self.now
        trouble = None if ended.outcome == "completed" else self.recognise(ended)
        incident = self.incidents.get(ended.incident)
        if trouble:
            incident = self.apply(order, incidents.fail(incident, order, ended, trouble, self._situation()))
        elif incident:
            self.apply(order, incidents.recover(incident, ended, "ok", self._situation()))
        if change := agents.record(self.agents.get(ended.agent), ended, trouble, incident):
            self.agents[ended.agent] = change.state
        for involved in patterns.involved(incident, incident.steps[-1]) if incident else ():
            known = self.patterns.get(involved.pattern)
            if change := patterns.learn(known, involved, incident, incident.steps[-1]):
                self.patterns[involved.pattern] = change.state
                self.events += change.effects
        if incident and incident.status == "recovering":
            self.budget = retry_budget.spend(
                self.budget, self.settings.recovery.retries_per_minute, self.now
            ).state

    def recognise(self, ended):
        trouble = failures.recognise(ended, self.settings)
        return patterns.with_learning(
            trouble, self.patterns.get(trouble.pattern), self.settings.recovery, self.now
        )

    def apply(self, order, change):
        """Store an incident's change, and have the order obey its ruling."""
        self.incidents[order.incident] = change.state
        self.events += [effect for effect in change.effects if isinstance(effect, Event)]
        for effect in change.effects:
            if isinstance(effect, Send):
                assert orders.apply_ruling(order, effect.body, self.now)
        return change.state

    def _attempt(self, order, outcome):
        self.now += order.turn.seconds if outcome == TIMEOUT else 1
        if outcome == TIMEOUT:
            return verdicts.time_out(order, self.now)
        if outcome == DIES:
            return orders.fail(order, "node_lost", "the node went offline while it held the order", self.now)
        report = Report(orderId=order.orderId, **outcome)
        error = report.error or report.reason or ""
        return verdicts.take_report(
            order, order.attempts[-1].nodeId, report, error, self.settings.recovery, self.now
        )

    def _situation(self):
        return FleetState(
            nodes=list(self.nodes.values()),
            barred=self.barred,
            agents=self.agents,
            settings=self.settings.recovery,
            budget_at=retry_budget.next_retry_at(self.budget, self.settings.recovery.retries_per_minute),
            chance=self.random.random(),
            now=self.now,
        )
