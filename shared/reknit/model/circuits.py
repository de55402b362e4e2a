"""Which skills are quarantined, and where."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

from reknit.diagnosis import Basis, Fault
from reknit.model.events import Event
from reknit.model.failure_window import CallerFailures, Streak, Window, outage_wait
from reknit.model.ledger import Failure, OfSkill, Run, WhichSkill
from reknit.model.places import Endpoint, Nothing, Record, Table
from reknit.model.tickets import ticket_id
from reknit.settings.labels import Labels
from reknit.util.text import one_line

if TYPE_CHECKING:  # pydantic would double the time that a command takes to start
    from reknit.settings import MonitorConfig

State = Literal["closed", "open", "half_open"]


class Circuit(msgspec.Struct, kw_only=True):
    state: State = "closed"
    reason: str | None = None
    retry_at: float | None = None  # when a probe may be claimed; while half open, when its lease ends
    ticket_id: str | None = None
    manual: bool = False  # an operator opened it, and only a reset closes it


class CircuitView(Circuit, kw_only=True):
    """A value in `reknit-circuits`: the circuits of the fleet, of nodes and of callers. None means closed."""

    project: str | None = None  # whose skill this is
    nodes: dict[str, Circuit] = {}
    callers: dict[str, Circuit] = {}
    rulings: dict[str, Fault] = {}  # by fingerprint, so that each process judges as the operator did
    changed_at: float = 0  # always later than the value before
    cleared_at: float = 0  # the last reset or good probe; processes forget their own failures too

    @property
    def quarantined(self) -> bool:
        """Whether it is quarantined on any node. Refusing single callers does not count."""
        return self.state != "closed" or bool(self.nodes)

    def on(self, node: str) -> Circuit | None:
        """Return the circuit that quarantines the skill on a node, if one does."""
        own = self.nodes.get(node)
        return own if self.state == "closed" or (own and own.manual) else self

    def blocks(self, node: str, now: float) -> bool:
        """Return whether a call on this node would be refused, with no chance to probe."""
        circuit = self.on(node)
        return circuit is not None and now < (circuit.retry_at or 0)


def key_for(skill: str, labels: Labels, circuits: Mapping[str, CircuitView]) -> str:
    """Return the key of the circuit that governs a skill with these labels."""
    if labels.project and labels.apart(skill) in circuits:
        return labels.apart(skill)
    return labels.key(skill, circuits[skill].project if skill in circuits else None)


class Quarantine(msgspec.Struct, kw_only=True):
    reason: str
    failures: int
    since: float  # the first counted failure
    opened_at: float
    cooled_at: float
    fingerprint: str
    ticket_id: str | None
    event: str | None  # the one that opened it
    lease_until: float | None = None
    suspects: list[str] = []  # the nodes that were failing, until a probe confirms that it is everyone
    failed_probes: int = 0
    denied: bool = False  # for want of a key or credit
    manual: bool = False  # an operator's, which only a reset ends
    forget_at: float | None = None  # a caller may never come back to probe

    def copy(self) -> Self:
        return msgspec.structs.replace(self)


FLEET = ""
"""The scope of the quarantine that holds on every node. That of a node is its name."""

_CALLER = "\0"


def caller_scope(caller: str) -> str:
    return _CALLER + caller


def caller_in(scope: str) -> str | None:
    return scope[1:] if scope.startswith(_CALLER) else None


def own_scope(run: Run) -> str | None:
    """Return the scope that a failure is charged to first, if it may be one caller's own trouble."""
    if run.fault == "dependency" and run.caller:
        return caller_scope(run.caller)
    return run.node if run.basis == "access" and run.node else None


class Observed(msgspec.Struct):
    """Calls that a quarantine would have refused, had their callers not been in observe mode."""

    calls: int = 0
    successes: int = 0


class Breaker(Record):
    skill: str
    project: str | None = None
    quarantines: dict[str, Quarantine] = {}  # by scope
    window: Window = msgspec.field(default_factory=Window)
    streaks: dict[str, Streak] = {}  # by node
    callers: CallerFailures = msgspec.field(default_factory=CallerFailures)
    rulings: dict[str, Fault] = {}
    observed: Observed = msgspec.field(default_factory=Observed)
    successes: dict[str, float] = {}  # each node's last
    culprits: dict[str, "Culprit"] = {}  # recent errors, by fingerprint
    config: dict[str, Any] = {}
    changed_at: float = 0
    cleared_at: float = 0

    def due(self) -> float | None:
        deadlines = (each.lease_until or each.forget_at for each in self.quarantines.values())
        return min(filter(None, deadlines), default=None)

    def view(self) -> CircuitView:
        circuits = {scope: _circuit(quarantine) for scope, quarantine in self.quarantines.items()}
        return CircuitView(
            **msgspec.structs.asdict(circuits.pop(FLEET, Circuit())),
            nodes={scope: circuit for scope, circuit in circuits.items() if not caller_in(scope)},
            callers={caller: circuit for scope, circuit in circuits.items() if (caller := caller_in(scope))},
            project=self.project,
            rulings=self.rulings,
            changed_at=self.changed_at,
            cleared_at=self.cleared_at,
        )


class Culprit(msgspec.Struct, array_like=True):
    """An error that may come to quarantine its skill."""

    description: str
    is_bug: bool  # the skill's own fault
    faults: int
    event: str | None
    basis: Basis | None = None
    retry_after: float | None = None

    @classmethod
    def of(cls, failure: Failure) -> Self:
        description = one_line(f"{failure.error_type}: {failure.error_message}", 160)
        basis = failure.blame.basis if failure.blame else None
        is_bug = failure.fault == "skill"
        return cls(description, is_bug, failure.faults, failure.event, basis, failure.retry_after)

    def cooldown(self, failed_probes: int, config: "MonitorConfig") -> float:
        """Return the seconds until a probe. A bug or a dead key waits for a person, and the rest may pass."""
        if self.basis == "access" or (self.is_bug and self.basis != "turned"):
            return config.cooldown_seconds
        return outage_wait(self.retry_after, failed_probes, config)

    def ticket(self, fingerprint: str, config: "MonitorConfig") -> str | None:
        """Return the ticket that this error has once it has quarantined its skill."""
        is_due = config.quarantine_ticket or self.faults >= config.auto_ticket_threshold
        return ticket_id(fingerprint) if self.is_bug and is_due else None


def _circuit(quarantine: Quarantine) -> Circuit:
    return Circuit(
        state="half_open" if quarantine.lease_until else "open",
        reason=quarantine.reason,
        retry_at=quarantine.lease_until or quarantine.cooled_at,
        ticket_id=quarantine.ticket_id,
        manual=quarantine.manual,
    )


BREAKERS = Table("breakers", Breaker)


class CircuitChanged(Event, kw_only=True):
    skill: str
    nodes: list[str]  # empty for the whole fleet


class CircuitOpened(CircuitChanged, tag="circuit.opened", kw_only=True):
    reason: str
    retry_at: float
    fingerprint: str
    ticket_id: str | None
    again: bool = False  # a probe failed


class CircuitProbing(CircuitChanged, tag="circuit.probing"):
    """One caller has the lease to try the skill."""


class CircuitCooled(CircuitChanged, tag="circuit.cooled"):
    """The next caller may probe: a lease ended with no verdict, or a fix cut the cooldown short."""


class CircuitNarrowed(CircuitChanged, tag="circuit.narrowed"):
    """Another node's success arrived late, so only `nodes` stay quarantined."""


class CircuitClosed(CircuitChanged, tag="circuit.closed"):
    pass


class CallerChanged(Event, kw_only=True):
    skill: str
    caller: str


class CallerQuarantined(CallerChanged, tag="caller.quarantined", kw_only=True):
    """One caller is refused a skill, which others may go on using."""

    reason: str
    retry_at: float
    fingerprint: str


class CallerReleased(CallerChanged, tag="caller.released"):
    pass


class ProbeRequest(OfSkill):
    node: str
    caller: str = ""


class QuarantineRequest(WhichSkill):
    """An operator's wish to quarantine a skill."""

    reason: str = ""
    node: str | None = None  # every node if absent


class ProbeAnswer(msgspec.Struct):
    granted: bool  # also when the circuit turns out to be closed
    circuit: CircuitView


class EarlyProbe(OfSkill):
    cause: str | None = None


PROBE = Endpoint("circuit.probe", ProbeRequest, ProbeAnswer)
RELEASE = Endpoint("circuit.release", ProbeRequest, Nothing)  # give up a lease without a verdict
END_COOLDOWN = Endpoint("circuit.hasten", EarlyProbe, Nothing)  # end the cooldown now
QUARANTINE = Endpoint("circuit.quarantine", QuarantineRequest, CircuitView)
RESET = Endpoint("circuit.reset", WhichSkill, CircuitView)
