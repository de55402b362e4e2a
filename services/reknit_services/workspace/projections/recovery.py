"""Incidents, error patterns and statistics, under `.claude/memory/`."""

import asyncio
from hashlib import sha256
from itertools import islice
from statistics import fmean
from typing import Any

import msgspec
import yaml

from reknit.bus import streams
from reknit.model.incidents import INCIDENTS, Incident
from reknit.model.places import Nothing
from reknit.model.recovery import AGENTS, LIST_AGENTS, LIST_PATTERNS, PATTERNS, RECOVERY_STATS, AgentView
from reknit.model.streams import SETTINGS
from reknit.runtime import Context, Worker
from reknit.util import names, times
from reknit_services.common.markdown import incident_report
from reknit_services.workspace.safe_write import write

_MEMORY = ".claude/memory"
_VERSION = {"version": "1.0"}
_NOTICE = "# Written by reknit. To change a pattern, run `reknit recovery edit`.\n"
_PAUSE = 1.0
_SECONDS_FOR_AN_AGENT = 0.2
_FILES_AT_ONCE = 5
_NAME_LENGTH = 150
_NO_FOLDING = 10_000

_written: dict[str, dict[str, float]] = {}  # by workspace, the `updated` of each incident's files


def register(worker: Worker) -> None:
    worker.when_changed(INCIDENTS, pause=_PAUSE)(write_failures)
    worker.when_changed(PATTERNS, SETTINGS, pause=_PAUSE)(write_patterns)
    worker.when_changed(AGENTS, pause=_PAUSE)(note_agents)
    worker.every(_PAUSE / 2)(write_agents)


async def write_failures(ctx: Context) -> None:
    incidents, written = await ctx.scan(INCIDENTS), _written.get(ctx.workspace_id, {})
    for incident in incidents:
        if written.get(incident.incident_id) != incident.updated:
            stem = f"{_MEMORY}/failures/{_file_name(incident.incident_id)}"
            await write(ctx, f"{stem}.md", incident_report.render(incident))
            await _write_yaml(ctx, f"{stem}.yaml", _root_cause_report(incident))
    _written[ctx.workspace_id] = {incident.incident_id: incident.updated for incident in incidents}
    if incidents and _can_ask(ctx):
        stats = msgspec.to_builtins(await ctx.call(RECOVERY_STATS, Nothing()))
        await _write_yaml(ctx, f"{_MEMORY}/recovery-stats.yaml", _VERSION | stats)


async def write_patterns(ctx: Context) -> None:
    if (stored := await ctx.scan(PATTERNS)) and _can_ask(ctx):
        patterns = await ctx.call(LIST_PATTERNS, Nothing())
        rates = {it.pattern_id: it.recovery_strategy.success_rate for it in patterns}
        measured = {name: rate for name, rate in rates.items() if rate is not None}
        statistics = {
            "total_patterns": len(patterns),
            "total_errors_recorded": sum(pattern.frequency for pattern in patterns),
            "average_recovery_rate": round(fmean(measured.values()), 3) if measured else None,
            "highest_success_rate": max(measured, key=measured.__getitem__, default=None),
            "most_common": patterns[0].pattern_id if patterns[0].frequency else None,
        }
        updated = times.iso(max(pattern.last_seen for pattern in stored))
        content = _VERSION | {"last_updated": updated, "patterns": patterns, "statistics": statistics}
        await _write_yaml(ctx, f"{_MEMORY}/error-patterns.yaml", content, _NOTICE)


class _AgentFiles:
    def __init__(self) -> None:
        self.written: dict[str, AgentView] = {}
        self.waiting: dict[str, AgentView] = {}


async def note_agents(ctx: Context) -> float:
    """Find the agents whose figures changed, and then rest for longer the more agents there are."""
    if not (await streams.extent(ctx.bus, AGENTS.stream)).messages or not _can_ask(ctx):
        return 0
    agents, files = await ctx.call(LIST_AGENTS, Nothing()), ctx.session.shared(_AgentFiles, _AgentFiles)
    files.waiting = {it.agent: it for it in agents if files.written.get(it.agent) != it}
    return len(agents) * _SECONDS_FOR_AN_AGENT


async def write_agents(ctx: Context) -> None:
    """Write a few of the changed agents' files, so that a large fleet's are spread over time."""
    files = ctx.session.shared(_AgentFiles, _AgentFiles)
    for agent in list(islice(files.waiting.values(), _FILES_AT_ONCE)):
        await _write_yaml(ctx, f"{_MEMORY}/agents/{_file_name(agent.agent)}-stats.yaml", agent)
        files.written[agent.agent] = agent
        if files.waiting.get(agent.agent) == agent:
            del files.waiting[agent.agent]


def _can_ask(ctx: Context) -> bool:
    """Return whether the recovery worker is up. If not, the projections run again when it joins."""
    return ctx.session.replicas.is_alive("recovery")


def _root_cause_report(incident: Incident) -> dict[str, object]:
    fields = ("incident_id", "orderId", "role", "task", "status", "severity", "failure_point")
    return {name: getattr(incident, name) for name in fields} | {
        "timestamp": times.iso(incident.opened),
        "timeline": [f"{times.iso(moment.ts)} - {moment.text}" for moment in incident.timeline],
        "root_cause": incident.root_cause,
        "impact": incident.impact,
        "recommendations": incident.recommendations,
    }


async def _write_yaml(ctx: Context, relative: str, content: Any, notice: str = "") -> None:
    await write(ctx, relative, notice + await asyncio.to_thread(_as_yaml, content))


def _as_yaml(content: Any) -> str:
    return yaml.safe_dump(
        msgspec.to_builtins(content), sort_keys=False, allow_unicode=True, width=_NO_FOLDING
    )


def _file_name(name: str) -> str:
    escaped = names.escape(name)
    if len(escaped) <= _NAME_LENGTH:
        return escaped
    return f"{escaped[:_NAME_LENGTH]}-{sha256(name.encode()).hexdigest()[:8]}"
