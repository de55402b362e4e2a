"""What recovery has learned: about error patterns, about agents, and about itself."""

from typing import Annotated, Literal

import msgspec

from reknit.model.places import Endpoint, Nothing, Record, Table
from reknit.util.times import DAY

_FORGOTTEN_AFTER = 90 * DAY

Source = Literal["built-in", "learned", "operator"]


class PatternCase(msgspec.Struct, array_like=True):
    """How an incident that began with some pattern ended."""

    incident: str
    ended: float
    tried: list[int]
    recovered_at: int | None


class Pattern(Record, kw_only=True):
    pattern_id: str
    kind: str
    description: str
    route: list[int]  # before learning and edits
    action: str
    frequency: int = 0
    last_seen: float = 0
    cases: list[PatternCase] = []
    announced: float = 0  # when it was last said to be recurring
    edited_level: int | None = None
    edited_action: str | None = None

    def due(self) -> float | None:
        return None if self.edited_level or self.edited_action else self.last_seen + _FORGOTTEN_AFTER


class SuccessCount(msgspec.Struct):
    attempts: int = 0
    successes: int = 0
    success_rate: float | None = None  # None until there is something to measure


class Strategy(msgspec.Struct, kw_only=True):
    level: int
    action: str
    success_rate: float | None


class PatternView(msgspec.Struct, kw_only=True):
    pattern_id: str
    error_type: str
    kind: str
    source: Source
    frequency: int
    recovery_strategy: Strategy
    by_level: dict[str, SuccessCount]


class PatternEdit(msgspec.Struct, kw_only=True):
    pattern_id: str
    level: Annotated[int, msgspec.Meta(ge=1, le=4)] | None = None
    action: Annotated[str, msgspec.Meta(min_length=1, max_length=1000)] | None = None
    reset: bool = False  # first drop earlier edits, and what was learned


class TakenOrder(msgspec.Struct, array_like=True):
    """An order that an agent took, however many tries it had at it."""

    orderId: str
    ended: float
    succeeded: bool
    seconds: float
    rescuing: str | None  # the pattern of another agent's failure, if it was called in for one


class AgentRecord(Record):
    agent: str
    jobs: list[TakenOrder] = []
    updated: float = 0
    alerted: dict[str, float] = {}  # when a person was told of its key or its credit

    def due(self) -> float:
        return self.updated + _FORGOTTEN_AFTER


class AgentView(msgspec.Struct, kw_only=True):
    agent: str
    orders: int
    successes: int
    success_rate: float | None
    avg_seconds: float | None
    rescues: dict[str, SuccessCount]  # by pattern


class Overall(msgspec.Struct, kw_only=True):
    total_failures: int
    auto_recovered: int
    human_intervention: int
    in_progress: int
    recovery_rate: float | None


class Escalations(msgspec.Struct):
    attempts: int
    escalation_rate: float | None


class ByLevel(msgspec.Struct):
    level_1: SuccessCount
    level_2: SuccessCount
    level_3: SuccessCount
    level_4: Escalations


class Performance(msgspec.Struct):
    avg_recovery_time_sec: dict[str, float | None]


class RecoveryStats(msgspec.Struct, kw_only=True):
    period: str = "last_30_days"
    overall: Overall
    by_level: ByLevel
    by_error_type: dict[str, SuccessCount]
    performance: Performance
    recommendations: list[str]


PATTERNS = Table("patterns", Pattern, limit=100_000)
AGENTS = Table("agents", AgentRecord, limit=100_000)

LIST_PATTERNS = Endpoint("pattern.list", Nothing, list[PatternView])
EDIT_PATTERN = Endpoint("pattern.edit", PatternEdit, PatternView)
LIST_AGENTS = Endpoint("recovery.agents", Nothing, list[AgentView])
RECOVERY_STATS = Endpoint("recovery.stats", Nothing, RecoveryStats)
