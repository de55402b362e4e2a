"""Choosing who tries a failed order next, or that it is time for a person."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from reknit.model.incidents import Incident
from reknit.model.nodes import DEFAULT_POD, LEFT, NodeState
from reknit.model.orders import Turn
from reknit.model.recovery import AgentRecord
from reknit.settings.orders import RecoverySettings
from reknit.util.text import plural
from reknit_services.recovery.rules import agents
from reknit_services.recovery.rules.failures import SAME_AGENT_ONLY

_MORE_TIME = 1.5
_JITTER = 0.25
_OUTAGE_BACKOFF = 4
_FAIR_TRIAL = 3  # orders
_NODES_KILLED = 2
_LATELY = 60  # seconds


@dataclass(frozen=True, kw_only=True)
class FleetState:
    """The fleet at the moment of a failure."""

    nodes: Sequence[NodeState]  # online or not
    barred: frozenset[str] = frozenset()  # nodes on which a skill that the order needs is quarantined
    agents: Mapping[str, AgentRecord]
    settings: RecoverySettings
    budget_at: float = 0  # when the fleet can next afford a retry
    chance: float  # from 0 to 1, for jitter
    now: float


@dataclass(frozen=True)
class Plan:
    why: str
    turn: Turn | None = None  # None calls a person


@dataclass(frozen=True)
class _Choice:
    level: int
    nodes: list[str]
    why: str
    delay: float | None = None  # only an agent that tries again has to wait


def plan(incident: Incident, fleet: FleetState) -> Plan:
    return _Planner(incident, fleet).plan()


class _Planner:
    def __init__(self, incident: Incident, fleet: FleetState) -> None:
        self.incident, self.fleet, self.settings = incident, fleet, fleet.settings
        self.walk = incident.walk
        self.failures = [step.trouble for step in self.walk if step.trouble]
        self.usable = [node for node in fleet.nodes if node.nodeId not in fleet.barred]
        if any(it.online and not it.ejected and self._fits(it) for it in self.usable):
            self.usable = [node for node in self.usable if not node.ejected]
        self.ends_at = incident.walk_began + (incident.terms.max_seconds or self.settings.max_seconds)

        first = self.walk[0]
        origin = next((node for node in fleet.nodes if node.nodeId == first.nodeId), None)
        self.agent = first.agent or (origin.agent if origin else None)
        self.pod = first.pod or (origin.pod if origin else None)
        self.retries = [step for step in self.walk[1:] if step.level == 1]

    def plan(self) -> Plan:
        choice = self._cap_reached() or self._choose()
        if isinstance(choice, str):
            return Plan(choice)
        why, start_at = choice.why, self.fleet.now + (choice.delay or 0)
        if self.fleet.budget_at > start_at:
            start_at = self.fleet.budget_at
            why += f"; the fleet's retry budget is spent, so it waits {start_at - self.fleet.now:.0f} s"
        if start_at > self.ends_at:
            return Plan(f"the next try could not start within the time cap ({why})")
        seconds = (self.incident.terms.deadline_seconds or 0) * (1 if choice.delay is None else _MORE_TIME)
        turn = Turn(
            seconds=seconds,
            level=choice.level,
            nodes=choice.nodes,
            advice=self.failures[-1].action,
            start_at=start_at,
            start_by=self.ends_at,
        )
        return Plan(why, turn)

    def _cap_reached(self) -> str | None:
        terms, cost = self.incident.terms, sum(step.cost for step in self.walk)
        max_cost = terms.max_cost or self.settings.max_cost
        if not terms.retry:
            return "the order must not run twice"
        if sum(step.detection == "node_lost" and step.error != LEFT for step in self.walk) >= _NODES_KILLED:
            return "a node has died twice while holding it, so the order may be what kills them"
        if len(self.walk) >= (terms.max_attempts or self.settings.max_attempts):
            return f"it reached its cap of {plural(len(self.walk), 'attempt')}"
        if max_cost and cost >= max_cost:
            return f"it has cost {cost:g}, and its cap is {max_cost:g}"
        if self.fleet.now >= self.ends_at:
            return f"it reached its time cap of {self.ends_at - self.incident.walk_began:.0f} s"
        return None

    def _choose(self) -> _Choice | str:
        latest = self.failures[-1]
        if not latest.route:
            return f"no agent can put this right ({latest.description})"
        if latest.route == SAME_AGENT_ONLY:
            return self._outlast_outage()
        levels = {1: self._same_agent, 2: self._other_agent, 3: self._other_pod}
        route = self._route()
        for level in route:
            if choice := levels[level]():
                return choice
        if 2 in route and (choice := self._other_agent(forgiving=True)):
            return choice
        if 1 in route and (choice := self._same_agent(even_offline=True)):
            return choice
        return "no suitable agent is left to try"

    def _route(self) -> list[int]:
        """Return the levels to try: by the first agent's latest failure, unless any needs another pod."""
        own = [step.trouble for step in (self.walk[0], *self.retries) if step.trouble]
        return [3] if any(failure.route == [3] for failure in self.failures) else own[-1].route

    def _outlast_outage(self) -> _Choice | str:
        """Wait for an outage to pass, and try one other node in case only this one's connection is broken."""
        hit = list(
            takewhile(lambda it: it.trouble and it.trouble.route == SAME_AGENT_ONLY, reversed(self.walk))
        )
        nodes, last = {step.nodeId for step in hit}, hit[0]
        if len(hit) > self.settings.retries:
            shared = "another node met it too" if len(nodes) > 1 else "no other node could be tried"
            return f"the outage has outlasted the retries, and {shared}"
        delay = self._delay(_OUTAGE_BACKOFF ** (len(hit) - 1))
        tried = {step.nodeId for step in self.walk}
        peers = [
            it
            for it in self.usable
            if it.online and it.capacity and self._fits(it) and it.nodeId not in tried
        ]
        working = [it for it in peers if self._has_succeeded_lately(it.agent)]
        if len(nodes) == 1 and (peers := working or (peers if len(hit) == self.settings.retries else [])):
            peer = min(peers, key=lambda it: (not it.has_room, it.agent != last.agent, it.nodeId))
            why = f"the outage may be only {last.nodeId}'s, so another node tries in {delay:.1f} s"
            return _Choice(max(last.level, 1 if peer.agent == last.agent else 2), [peer.nodeId], why, delay)
        why = f"other agents may hit the same outage, so it retries in {delay:.1f} s"
        return _Choice(max(last.level, 1), [last.nodeId], why, delay)

    def _has_succeeded_lately(self, agent: str) -> bool:
        record = self.fleet.agents.get(agent)
        latest = record.jobs[-1] if record and record.jobs else None
        return latest is not None and latest.succeeded and latest.ended > self.fleet.now - _LATELY

    def _same_agent(self, even_offline: bool = False) -> _Choice | None:
        first, delay = self.walk[0].nodeId, self._delay()
        if len(self.retries) >= self.settings.retries or self.fleet.now + delay > self.ends_at:
            return None
        nodes = [
            node.nodeId
            for node in self.usable
            if node.online or even_offline
            if node.nodeId == first or (node.agent, node.pod) == (self.agent, self.pod)
            if self._fits(node)
            or node.nodeId == first == self.incident.terms.node  # its roles may have changed
        ]
        # The first retry is for a passing fault; a later one moves, in case the machine is to blame.
        nodes.sort(key=lambda node: (node == first) == bool(self.retries))
        why = f"retry {len(self.retries) + 1} of {self.settings.retries}, in {delay:.1f} s, with more time"
        why += ", if the node comes back" if even_offline else ""
        return _Choice(1, nodes, why, delay) if nodes else None

    def _other_agent(self, forgiving: bool = False) -> _Choice | None:
        if sum(step.level == 2 for step in self.walk) >= self.settings.agents_per_pod:
            return None
        named = self.settings.alternatives.get(self.agent or "", [])
        trusted = [it for it in self._untried() if self._qualifies(it.agent, forgiving)]
        pod = [node for node in trusted if self.pod in (None, node.pod)]
        suited = [node for node in trusted if node.agent in named or (node in pod and self._fits(node))]
        # Sharing a pod says that agents can stand in for each other, unless nobody chose that pod.
        return self._best(2, suited or ([] if self.pod in (None, DEFAULT_POD) else pod), "another agent")

    def _other_pod(self) -> _Choice | None:
        tries = Counter(step.pod for step in self.walk if step.level == 3)
        for pod in self.settings.pods_above(self.pod):
            nodes = [node for node in self._untried() if node.pod == pod]
            if nodes and tries[pod] < self.settings.agents_per_pod:
                return self._best(3, nodes, f"an agent of the pod {pod}")
        return None

    def _best(self, level: int, nodes: Iterable[NodeState], who: str) -> _Choice | None:
        ranked = sorted(
            nodes, key=lambda node: (-self._ranking_rate(node.agent), not node.has_room, node.nodeId)
        )
        if not ranked:
            return None
        agent = ranked[0].agent
        rate, basis = self._success_rate(agent)
        record = "has no history yet" if rate is None else f"succeeds {rate:.0%} of the time {basis}"
        return _Choice(level, [it.nodeId for it in ranked if it.agent == agent], f"{who}, which {record}")

    def _untried(self) -> list[NodeState]:
        tried = {step.agent for step in self.walk}
        return [node for node in self.usable if node.online and node.capacity and node.agent not in tried]

    def _qualifies(self, agent: str, forgiving: bool) -> bool:
        """Return whether an agent succeeds often enough. `forgiving` excuses a newcomer's one failure."""
        record = agents.overall(self.fleet.agents.get(agent), self.fleet.now)
        slipped_once = record.attempts - record.successes == 1 and record.attempts < _FAIR_TRIAL
        return self._ranking_rate(agent) >= self.settings.min_success_rate or (forgiving and slipped_once)

    def _fits(self, node: NodeState) -> bool:
        return self.incident.role in node.roles

    def _ranking_rate(self, agent: str) -> float:
        """Return an agent's success rate. With no history it just qualifies, and ranks below proven ones."""
        rate, _ = self._success_rate(agent)
        return self.settings.min_success_rate if rate is None else rate

    def _success_rate(self, agent: str) -> tuple[float | None, str]:
        record, now = self.fleet.agents.get(agent), self.fleet.now
        if rescues := agents.on_pattern(record, self.incident.troubles[0].pattern, now):
            return rescues.success_rate, "on this kind of failure"
        return agents.overall(record, now).success_rate, "overall"

    def _delay(self, factor: float = 1) -> float:
        usual = self.settings.retry_delay_seconds
        wait = max(usual * factor, self.failures[-1].retry_after or 0)
        return wait + usual * factor * _JITTER * self.fleet.chance
