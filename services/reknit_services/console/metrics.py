"""Prometheus metrics, read from the bus at each scrape. No label has more than a fixed number of values."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response

from reknit.bus import Missing, streams
from reknit.diagnosis import Fault
from reknit.model import orders
from reknit.model.costs import LIST_COSTS, CostQuery, CostRow
from reknit.model.jobs import JOBS
from reknit.model.latency import BOUNDS_MS
from reknit.model.ledger import SkillRecord
from reknit.model.nodes import NODES
from reknit.model.tickets import PRIORITIES
from reknit.model.timeline import LAST_HOUR, start_of
from reknit.runtime import Context
from reknit.runtime.worker_status import worker_states
from reknit.util.times import DAY
from reknit_services.common import order_queries, skill_queries
from reknit_services.console import dismissals, rows, slow_answers
from reknit_services.console.web import context

_SKILLS_NAMED = 50
_OUTCOMES = {"success": "successes", "transient": "transient", "deterministic": "deterministic"}
_BUCKETS = range(BOUNDS_MS.index(1), BOUNDS_MS.index(2**18) + 1, 3)  # each doubling, from 1 ms to 262 s

Samples = Mapping[str, float] | Mapping[tuple[str, ...], float]


@dataclass(frozen=True)
class _Scraped:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


async def scrape(request: Request) -> Response:
    ctx = context(request)
    parts = [await part(ctx) for part in (_skills, _work, _costs, _infrastructure)]
    return Response(
        generate_latest(_Scraped([it for part in parts for it in part])), media_type=CONTENT_TYPE_LATEST
    )


async def _skills(ctx: Context) -> list[Metric]:
    summaries = await skill_queries.summaries(ctx)
    records = sorted((record for record, _ in summaries), key=lambda it: -it.calls)
    statuses = _count_each((it.status for _, it in summaries), ("healthy", "degraded", "quarantined"))
    circuits = {
        "fleet": sum(it.circuit.state != "closed" for _, it in summaries),
        "node": sum(len(it.circuit.nodes) for _, it in summaries),
        "caller": sum(len(it.circuit.callers) for _, it in summaries),
    }
    quarantined = [record.skill for record, it in summaries if it.is_quarantined][:_SKILLS_NAMED]
    tickets = await rows.tickets(ctx, LAST_HOUR)
    pending = _count_each((it.priority for it in tickets if it.ticket.pending), PRIORITIES)
    return [
        *_calls(records),
        *_latency(records),
        *_failures(rows.errors_of(records, LAST_HOUR, ctx.now()), tickets),
        _gauge("tickets", "Pending repair tickets.", "priority", pending),
        _gauge("skills", "Skills.", "status", statuses),
        _gauge("open_circuits", "Circuits that are open or half open.", "scope", circuits),
        _gauge("skill_quarantined", "1 for a quarantined skill.", "skill", dict.fromkeys(quarantined, 1)),
    ]


def _calls(records: list[SkillRecord]) -> list[Metric]:
    fleet = CounterMetricFamily("reknit_calls", "Calls of all skills.", labels=["outcome"])
    each = CounterMetricFamily(
        "reknit_skill_calls", f"Calls of the {_SKILLS_NAMED} busiest skills.", labels=["skill", "outcome"]
    )
    for outcome, field in _OUTCOMES.items():
        fleet.add_metric([outcome], sum(getattr(record, field) for record in records))
        for record in records[:_SKILLS_NAMED]:
            each.add_metric([record.skill, outcome], getattr(record, field))
    refused = sum(it.refused for it in records)
    return [
        fleet,
        each,
        CounterMetricFamily("reknit_refused_calls", "Calls that quarantines refused.", refused),
    ]


def _latency(records: list[SkillRecord]) -> list[Metric]:
    def add(family: HistogramMetricFamily, labels: list[str], of: list[SkillRecord]) -> None:
        counts = [0] * len(BOUNDS_MS)
        for record in of:
            for bucket, count in record.latency.items():
                counts[bucket] += count
        within = list(accumulate(counts))
        buckets = [*((f"{BOUNDS_MS[it] / 1000:g}", within[it]) for it in _BUCKETS), ("+Inf", within[-1])]
        family.add_metric(labels, buckets, sum(it.total_ms for it in of) / 1000)

    fleet = HistogramMetricFamily("reknit_call_duration_seconds", "How long calls take.")
    each = HistogramMetricFamily(
        "reknit_skill_call_duration_seconds",
        f"The same, for the {_SKILLS_NAMED} busiest skills.",
        labels=["skill"],
    )
    add(fleet, [], records)
    for record in records[:_SKILLS_NAMED]:
        add(each, [record.skill], [record])
    return [fleet, each]


def _failures(errors: list[rows.ErrorRow], tickets: list[rows.TicketRow]) -> list[Metric]:
    """Count failures by fault. These are gauges, since a verdict that changes moves earlier failures too."""
    fleet, each = Counter(dict.fromkeys(get_args(Fault), 0)), Counter[tuple[str, ...]]()
    for it in errors:
        fleet[it.error.fault] += it.count
        each[it.record.skill, it.error.fault] += it.count
    trends = _count_each((it.trend or "" for it in rows.pressing(errors, tickets)), ("new", "rising"))
    worst = dict(each.most_common(_SKILLS_NAMED))
    return [
        _gauge("failures_last_hour", "Failures in the last hour.", "fault", fleet),
        _gauge(
            "skill_failures_last_hour", f"The {_SKILLS_NAMED} largest parts of those.", "skill fault", worst
        ),
        _gauge(
            "errors", "Errors that began or rose in the last hour, as on the first page.", "trend", trends
        ),
    ]


async def _work(ctx: Context) -> list[Metric]:
    statuses = await slow_answers.latest(ctx, _order_statuses)
    nodes = _count_each(
        ("online" if it.online else "offline" for it in await ctx.scan(NODES)), ("online", "offline")
    )
    return [
        _gauge("orders", "Orders that are stored.", "status", statuses or {}),
        _gauge("nodes", "Nodes.", "state", nodes),
    ]


async def _order_statuses(ctx: Context) -> dict[str, int]:
    counts = Counter[str]()
    with suppress(Missing):  # no dispatcher has ever run
        counts = await order_queries.count_by_status(ctx)
    return {status: counts[status] for status in get_args(orders.Status)}


async def _spent_today(ctx: Context) -> list[CostRow]:
    return await ctx.call(LIST_COSTS, CostQuery(by="role", days=1, limit=1000), timeout=120)


async def _costs(ctx: Context) -> list[Metric]:
    spent, today = await slow_answers.latest(ctx, _spent_today), start_of(ctx.now(), DAY)
    cost: dict[str, float] = {
        "coders": sum(it.cost for it in (await ctx.mirrored(JOBS)).values() if it.created >= today)
    }
    tokens: dict[tuple[str, ...], float] = {}
    for source in () if spent is None else ("reports", "spans"):
        own = [it for it in spent or () if it.source == source]
        cost[source] = sum(it.cost for it in own)
        tokens[source, "input"] = sum(it.input_tokens for it in own)
        tokens[source, "output"] = sum(it.output_tokens for it in own)
    return [
        _gauge("cost_today", "Cost since midnight UTC. Reports and spans may overlap.", "source", cost),
        _gauge("tokens_today", "Agents' tokens since midnight UTC.", "source direction", tokens),
    ]


async def _infrastructure(ctx: Context) -> list[Metric]:
    replicas: Counter[str] = Counter()
    lags: dict[str, float] = {}
    dismissed = await dismissals.dismissed(ctx)
    for worker in await worker_states(ctx.bus, ctx.session.replicas.counts()):
        if worker.replicas or dismissals.id_of(worker) not in dismissed:
            replicas[worker.name] += worker.replicas
            has_left = worker.workspace and not worker.replicas
            lags[worker.name] = max(lags.get(worker.name, 0), 0 if has_left else worker.lag_seconds)
    stored = {info["config"]["name"]: info for info in await streams.ours(ctx.bus)}
    held = {name: info["state"]["messages"] for name, info in stored.items()}
    room = {name: info["config"]["max_msgs"] for name, info in stored.items()}
    return [
        _gauge("worker_replicas", "Running copies of a worker.", "worker", replicas),
        _gauge("worker_lag_seconds", "How long its oldest unhandled message has waited.", "worker", lags),
        _gauge("stream_messages", "Messages in a stream or bucket.", "stream", held),
        _gauge("stream_limit", "How many it can hold.", "stream", room),
    ]


def _count_each(values: Iterable[str], kinds: Iterable[str]) -> dict[str, int]:
    counts = Counter(values)
    return {kind: counts[kind] for kind in kinds}


def _gauge(name: str, description: str, labels: str, values: Samples) -> Metric:
    gauge = GaugeMetricFamily(f"reknit_{name}", description, labels=labels.split())
    for key, value in values.items():
        gauge.add_metric([key] if isinstance(key, str) else key, value)
    return gauge
