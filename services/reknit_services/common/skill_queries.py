"""Read-only queries that join the ledger's, the breaker's and the tickets' tables."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from reknit import limits
from reknit.bus import buckets
from reknit.client import skill_files
from reknit.diagnosis import advise, fingerprint
from reknit.errors import NotFound
from reknit.model import latency, timeline
from reknit.model.circuits import BREAKERS, Breaker, CircuitView, key_for
from reknit.model.health import ErrorEntry, Health, Summary
from reknit.model.ledger import EVIDENCE, SKILL_RECORDS, Evidence, Selection, SkillRecord, WhichSkill
from reknit.model.nodes import NodeState
from reknit.model.streams import CALLS, CIRCUITS, EVENTS, INTERNAL
from reknit.model.tickets import (
    PRIORITIES,
    TICKETS,
    RepairTicket,
    Ticket,
    TicketPriority,
    TicketQuery,
    fingerprint_of,
)
from reknit.runtime import Context
from reknit.settings.labels import Labels, plain_name, short_names
from reknit.util import codec, tasks
from reknit.util.text import trim
from reknit.util.times import iso


async def wait_for_calls(ctx: Context) -> None:
    """Wait for every call already on the bus to have its effects, so that a caller sees its own."""
    await ctx.caught_up(CALLS, "ledger", timeout=20)
    await ctx.caught_up(INTERNAL, "breaker", "tickets", "analyst")
    await ctx.caught_up(EVENTS, "breaker", "tickets")


async def skill_record(ctx: Context, skill: str) -> SkillRecord:
    if found := await ctx.get(SKILL_RECORDS, skill):
        return found
    raise NotFound(f"no calls of {skill!r} are on record; `reknit status` lists the skills")


async def key_of(ctx: Context, wanted: WhichSkill) -> str:
    """Return the name under which the fleet keeps a skill."""
    plain, labels = await ctx.get(SKILL_RECORDS, wanted.skill), Labels.of(wanted)
    if plain and plain_name(plain.skill) != plain.skill and wanted.loose:
        return plain.skill  # it was asked for with its labels in its name
    key = labels.key(wanted.skill, plain.project if plain else None)
    if (plain and key == wanted.skill) or await ctx.get(SKILL_RECORDS, key):
        return key
    namesakes = [
        it
        for it in (await ctx.mirrored(SKILL_RECORDS)).values()
        if wanted.skill in (it.skill, plain_name(it.skill))
    ]
    fitting = [it for it in namesakes if labels.selects(it)]
    if not wanted.loose:  # only a project that was left out is filled in
        fitting = [it for it in fitting if it.env == labels.env]
    if len(found := fitting or (namesakes if wanted.loose else [])) == 1:
        return found[0].skill
    if not namesakes:
        return (await skill_record(ctx, wanted.skill)).skill
    choices = ", ".join(sorted(it.skill for it in namesakes)[:10])
    raise NotFound(f"no calls of {wanted.skill!r} are on record for {labels}; name one of {choices}")


async def is_quarantined(ctx: Context, skill: str) -> bool:
    breaker = await ctx.get(BREAKERS, skill)
    return breaker is not None and breaker.view().quarantined


async def evidence(ctx: Context, fingerprint: str) -> Evidence:
    await ctx.caught_up(CALLS, "ledger")
    if found := await ctx.find(EVIDENCE, fingerprint_of(fingerprint)):
        return found
    raise NotFound(f"no error has the fingerprint {fingerprint!r}; `reknit health SKILL` lists them")


async def ticket(ctx: Context, ticket_id: str) -> Ticket:
    if found := await ctx.find(TICKETS, fingerprint_of(ticket_id)):
        return found
    raise NotFound(f"there is no ticket {ticket_id!r}; `reknit tickets --all` lists them")


async def health(ctx: Context, skill: str, also: str | None = None) -> Health:
    """Return a skill's health. `also` is the fingerprint of an error to list even if it is too rare."""
    found = await skill_record(ctx, skill)
    pending = sum(each.pending for each in await ctx.scan(TICKETS, skill))
    namesakes = _namesakes((await ctx.mirrored(SKILL_RECORDS)).values() if found.errors else ())
    others = [it for it in namesakes[_lineage(found)] if it.skill != skill]
    kept = {it.skill: await ctx.scan(EVIDENCE, it.skill) for it in (found, *others)}
    return _health(ctx, found, await ctx.get(BREAKERS, skill), pending, kept, others, also)


def _lineage(record: SkillRecord) -> tuple[str, str | None]:
    return plain_name(record.skill), record.project


def _namesakes(records: Iterable[SkillRecord]) -> dict[tuple[str, str | None], list[SkillRecord]]:
    """Group the records that have errors, so that each group is one skill in several environments."""
    groups = defaultdict(list)
    for record in records:
        if record.errors:
            groups[_lineage(record)].append(record)
    return groups


async def summaries(ctx: Context, selection: Selection | None = None) -> list[tuple[SkillRecord, Summary]]:
    """Return every skill, or those selected, in order of name."""
    records, breakers, pending = await mirrored_records(ctx)
    records = list(filter(selection.holds, records)) if selection else records
    settings, now = ctx.settings, ctx.now()
    return [(it, Summary.of(it, breakers.get(it.skill), pending[it.skill], settings, now)) for it in records]


async def mirrored_records(ctx: Context) -> tuple[list[SkillRecord], dict[str, Breaker], Counter[str]]:
    return (
        sorted((await ctx.mirrored(SKILL_RECORDS)).values(), key=lambda each: each.skill),
        {each.skill: each for each in (await ctx.mirrored(BREAKERS)).values()},
        Counter(each.skill for each in (await ctx.mirrored(TICKETS)).values() if each.pending),
    )


async def all_health(ctx: Context) -> dict[str, Health]:
    """Return the health of each skill that this workspace may see."""
    records, breakers, pending = await mirrored_records(ctx)
    records = list(filter(ctx.labels.may_see, records))
    names = short_names(it.skill for it in records)
    kept, namesakes = defaultdict[str, list[Evidence]](list), _namesakes(records)
    for each in (await ctx.mirrored(EVIDENCE)).values():
        kept[each.skill].append(each)
    return {
        names[it.skill]: _health(
            ctx, it, breakers.get(it.skill), pending[it.skill], kept, namesakes[_lineage(it)]
        )
        for it in records
    }


def _health(
    ctx: Context,
    found: SkillRecord,
    breaker: Breaker | None,
    pending: int,
    kept: Mapping[str, list[Evidence]],
    namesakes: list[SkillRecord],
    also: str | None = None,
) -> Health:
    settings, now, own = ctx.settings, ctx.now(), {it.fingerprint: it for it in kept[found.skill]}
    elsewhere = defaultdict[str, Counter[str]](Counter)
    for record in (it for it in namesakes if it.skill != found.skill):
        for each in (it for it in kept[record.skill] if it.fingerprint in record.errors):
            elsewhere[_signature(each)][record.env or ""] += record.errors[each.fingerprint].count

    def entry(evidence: Evidence) -> ErrorEntry:
        by_env = Counter({found.env or "": found.errors[evidence.fingerprint].count})
        by_env.update(elsewhere.get(_signature(evidence)) if elsewhere else None)
        links = settings.diagnosis.trace_links(evidence.trace_ids)
        return ErrorEntry.of(found, evidence, now, by_env=dict(by_env.most_common()), trace_links=links)

    listed = found.listed(settings.for_skill(found.skill, found.config).max_errors_per_skill)
    shown = dict.fromkeys([*listed, *(found.errors.keys() & {also})])
    return Health.of(
        *(found, breaker, pending, settings, now),
        skill_name=plain_name(found.skill),
        errors=[entry(own[key]) for key in shown if key in own],
        latency_ms=latency.percentiles(timeline.total(timeline.LAST_DAY.within(found.periods, now)).latency),
        refused_calls=found.refused,
    )


def _signature(evidence: Evidence) -> str:
    """Return what an error has in common with its like in other environments."""
    return fingerprint("", evidence.error_type, evidence.error_message, evidence.traceback)


async def repair_tickets(ctx: Context, query: TicketQuery) -> list[RepairTicket]:
    """Return the tickets that match a query, the most urgent first."""
    tickets: list[RepairTicket] = []

    async def add(each: Ticket) -> None:
        if query.holds(found := await repair_ticket(ctx, each)):
            tickets.append(found)

    stored = [it for it in await ctx.scan(TICKETS) if query.skill in (None, it.skill, plain_name(it.skill))]
    await tasks.each(add(each) for each in stored if query.all or each.pending)
    return sorted(tickets, key=lambda it: (PRIORITIES.index(it.priority), -it.occurrence_count, it.ticket_id))


async def repair_ticket(ctx: Context, stored: Ticket) -> RepairTicket:
    found = await ctx.get(SKILL_RECORDS, stored.skill) or SkillRecord(stored.skill)
    kept = await ctx.get(EVIDENCE, (stored.skill, stored.fingerprint))
    return RepairTicket(
        ticket_id=stored.id,
        status=stored.status,
        priority=TicketPriority(stored.priority_in(found, await is_quarantined(ctx, stored.skill))),
        skill_name=plain_name(stored.skill),
        project=found.project,
        env=found.env,
        fingerprint=stored.fingerprint,
        kind=stored.kind,
        error_type=stored.error_type,
        error_message=kept.error_message if kept else stored.error_message,
        traceback=kept.traceback if kept else "",
        failing_input=kept.inputs[0].args if kept and kept.inputs else None,
        failing_inputs=kept.inputs if kept else [],
        skill_source=(kept and kept.source) or await _configured_source(ctx, found),
        version=kept.version if kept else None,
        environment=kept.environment if kept else None,
        occurrence_count=stored.occurrences_in(found),
        failure_rate=found.failure_rate,
        suggested_fix_approach=advise(stored.kind, stored.error_type),
        flaky=stored.flaky,
        opened_at=iso(stored.opened_at),
        note=stored.note,
        trace_ids=kept.trace_ids if kept else [],
        trace_links=ctx.settings.diagnosis.trace_links(kept.trace_ids if kept else []),
        expected_results=stored.expected,
    )


async def _configured_source(ctx: Context, found: SkillRecord) -> str | None:
    """Return a skill's redacted source. Only the operator's `path` is read, never an event's."""
    own = ctx.settings.skill(found.skill) if found.project in (None, ctx.labels.project) else None
    text = (
        await asyncio.to_thread(skill_files.text, *(ctx.workspace / it for it in own.paths)) if own else None
    )
    return trim(ctx.redactor.text(text), limits.SOURCE_BYTES) if text else None


async def unquarantined(ctx: Context, nodes: Iterable[NodeState], skills: Iterable[str]) -> list[NodeState]:
    """Return the nodes that may call all of these skills."""
    able = list(nodes)
    for skill in skills:
        keys = {skill, *(Labels.of(node).apart(skill) for node in able if node.project or node.env)}
        stored = {key: await buckets.get(ctx.bus, CIRCUITS, key) for key in keys}
        circuits = {key: codec.decode(data, CircuitView) for key, data in stored.items() if data}
        able = [node for node in able if not is_blocked(ctx, skill, node, circuits)]
    return able


def is_blocked(ctx: Context, skill: str, node: NodeState, circuits: Mapping[str, CircuitView]) -> bool:
    """Return whether a node's call of a skill would be refused."""
    circuit = circuits.get(key_for(skill, Labels.of(node), circuits))
    if circuit is None or not circuit.blocks(node.nodeId, ctx.now()):
        return False
    return ctx.settings.for_skill(skill).mode == "enforce"
