"""Prometheus metrics, read from the bus at each scrape. No label has more than a fixed number of values."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import get_args

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response

from reknit.bus import streams
from reknit.model import orders
from reknit.model.ledger import SkillRecord
from reknit.model.nodes import NODES
from reknit.model.tickets import PRIORITIES, TICKETS
from reknit.runtime import Context
from reknit.runtime.worker_status import worker_states
from reknit_services.common import skill_queries
from reknit_services.console.web import context

_SKILLS_NAMED = 50
_OUTCOMES = {"success": "successes", "transient": "transient", "deterministic": "deterministic"}


@dataclass(frozen=True)
class _Scraped:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


async def scrape(request: Request) -> Response:
    ctx = context(request)
    metrics = [*await _skills(ctx), *await _work(ctx), *await _infrastructure(ctx)]
    return Response(generate_latest(_Scraped(metrics)), media_type=CONTENT_TYPE_LATEST)


async def _skills(ctx: Context) -> list[Metric]:
    summaries = await skill_queries.summaries(ctx)
    records: list[SkillRecord] = sorted((record for record, _ in summaries), key=lambda it: -it.calls)
    fleet = CounterMetricFamily("reknit_calls", "Calls of all skills.", labels=["outcome"])
    each = CounterMetricFamily(
        "reknit_skill_calls", f"Calls of the {_SKILLS_NAMED} busiest skills.", labels=["skill", "outcome"]
    )
    for outcome, field in _OUTCOMES.items():
        fleet.add_metric([outcome], sum(getattr(record, field) for record in records))
        for record in records[:_SKILLS_NAMED]:
            each.add_metric([record.skill, outcome], getattr(record, field))
    statuses = _count_each((it.status for _, it in summaries), ("healthy", "degraded", "quarantined"))
    return [fleet, each, _gauge("skills", "Skills.", "status", statuses)]


async def _work(ctx: Context) -> list[Metric]:
    tickets = _count_each((it.priority for it in await ctx.scan(TICKETS) if it.pending), PRIORITIES)
    work = _count_each((it.status for it in await ctx.scan(orders.ORDERS)), get_args(orders.Status))
    nodes = _count_each(
        ("online" if it.online else "offline" for it in await ctx.scan(NODES)), ("online", "offline")
    )
    return [
        _gauge("tickets", "Pending repair tickets.", "priority", tickets),
        _gauge("orders", "Orders of the last 30 days.", "status", work),
        _gauge("nodes", "Nodes.", "state", nodes),
    ]


async def _infrastructure(ctx: Context) -> list[Metric]:
    replicas: Counter[str] = Counter()
    lags: dict[str, float] = {}
    for worker in await worker_states(ctx.bus, ctx.session.replicas.counts()):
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


def _gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"reknit_{name}", description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
