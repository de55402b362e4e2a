"""Which skills are quarantined, and where."""

from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

from reknit.model.events import Event
from reknit.model.ledger import Failure, OfSkill
from reknit.model.places import Endpoint, Nothing, Record, Table
from reknit.model.tickets import ticket_id
from reknit.model.window import Streak, Window
from reknit.text import one_line

if TYPE_CHECKING:  # pydantic would double the time that a command takes to start
    from reknit.settings import MonitorConfig

State = Literal["closed", "open", "half_open"]


class Circuit(msgspec.Struct, kw_only=True):
    state: State = "closed"
    reason: str | None = None
    retry_at: float | None = None  # when a probe may be claimed; while half open, when its lease ends
    ticket_id: str | None = None


class CircuitView(Circuit, kw_only=True):
    """A value in `reknit-circuits`: the fleet's circuit, and those of single nodes. No value means closed."""

    nodes: dict[str, Circuit] = {}
    changed_at: float = 0  # always later than the value before
    cleared_at: float = 0  # the last reset or good probe; processes forget their own failures too

    @property
    def quarantined(self) -> bool:
        """Anywhere."""
        return self.state != "closed" or bool(self.nodes)

    def on(self, node: str) -> Circuit | None:
        """The circuit that quarantines the skill on a node, if one does."""
        return self if self.state != "closed" else self.nodes.get(node)

    def blocks(self, node: str, now: float) -> bool:
        """Whether a call on this node would be refused, with no chance to probe."""
        circuit = self.on(node)
        return circuit is not None and now < (circuit.retry_at or 0)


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

    def copy(self) -> Self:
        return msgspec.structs.replace(self)


FLEET = ""
"""The key of the quarantine that holds on every node."""


class Breaker(Record):
    skill: str
    quarantines: dict[str, Quarantine] = {}  # by node, or FLEET
    window: Window = msgspec.field(default_factory=Window)
    streaks: dict[str, Streak] = {}  # by node
    successes: dict[str, float] = {}  # each node's last
    culprits: dict[str, "Culprit"] = {}  # recent errors, by fingerprint
    config: dict[str, Any] = {}
    changed_at: float = 0
    cleared_at: float = 0

    def due(self) -> float | None:
        return min((each.lease_until for each in self.quarantines.values() if each.lease_until), default=None)

    def view(self) -> CircuitView:
        nodes = {node: _circuit(quarantine) for node, quarantine in self.quarantines.items()}
        fleet = msgspec.structs.asdict(nodes.pop(FLEET, Circuit()))
        return CircuitView(**fleet, nodes=nodes, changed_at=self.changed_at, cleared_at=self.cleared_at)


class Culprit(msgspec.Struct, array_like=True):
    description: str
    deterministic: bool
    faults: int
    event: str | None

    @classmethod
    def of(cls, failure: Failure) -> Self:
        description = one_line(f"{failure.error_type}: {failure.error_message}", 160)
        return cls(description, failure.error_class == "deterministic", failure.faults, failure.event)

    def ticket(self, fingerprint: str, config: "MonitorConfig") -> str | None:
        """The ticket that this error has once it has quarantined its skill."""
        is_due = config.quarantine_ticket or self.faults >= config.auto_ticket_threshold
        return ticket_id(fingerprint) if self.deterministic and is_due else None


def _circuit(quarantine: Quarantine) -> Circuit:
    return Circuit(
        state="half_open" if quarantine.lease_until else "open",
        reason=quarantine.reason,
        retry_at=quarantine.lease_until or quarantine.cooled_at,
        ticket_id=quarantine.ticket_id,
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


class Claim(OfSkill):
    node: str


class Verdict(msgspec.Struct):
    granted: bool  # also when the circuit turns out to be closed
    circuit: CircuitView


class Hasten(OfSkill):
    cause: str | None = None


PROBE = Endpoint("circuit.probe", Claim, Verdict)
RELEASE = Endpoint("circuit.release", Claim, Nothing)  # give up a lease without a verdict
HASTEN = Endpoint("circuit.hasten", Hasten, Nothing)  # end the cooldown now
RESET = Endpoint("circuit.reset", OfSkill, CircuitView)
