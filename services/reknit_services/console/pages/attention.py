"""The front page: what needs a person now."""

from contextlib import suppress

from reknit.bus import Missing, buckets, streams
from reknit.model.circuits import CircuitView
from reknit.model.evolution import EVOLUTIONS
from reknit.model.incidents import INCIDENTS
from reknit.model.jobs import JOBS
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.reflection import PROPOSALS
from reknit.model.repairs import REPAIRS
from reknit.model.streams import CIRCUITS, DEAD
from reknit.model.tickets import TICKETS
from reknit.runtime import Context
from reknit.runtime.worker_status import worker_states
from reknit.util import codec, names
from reknit.util.times import DAY
from reknit_services.common import event_log
from reknit_services.console.web import Form, Site, Values

site = Site()


@site.page("/")
async def attention(ctx: Context, _: Form) -> Values:
    stored = await buckets.scan(ctx.bus, CIRCUITS)
    circuits = {names.unescape(key): codec.decode(data, CircuitView) for key, data in stored.items()}
    pending = {ticket.id: ticket for ticket in await ctx.scan(TICKETS) if ticket.pending}
    urgent = [ticket for ticket in pending.values() if ticket.priority in ("CRITICAL", "HIGH")]
    waiting = ("proposed", "needs_review", "blocked", "reverted")
    skills = 0
    with suppress(Missing):  # the ledger has never run
        skills = (await streams.extent(ctx.bus, SKILL_RECORDS.stream)).messages
    workers = await worker_states(ctx.bus, ctx.session.replicas.counts())
    alerts = await event_log.recent(ctx.bus, "alert", 20)
    return {
        "quarantined": [(skill, circuit) for skill, circuit in circuits.items() if circuit.quarantined],
        "incidents": [it for it in await ctx.scan(INCIDENTS) if it.status == "needs_human"],
        "repairs": [it for it in await ctx.scan(REPAIRS) if it.status in waiting and it.ticket_id in pending],
        "proposals": [it for it in await ctx.scan(PROPOSALS) if it.status == "pending"],
        "jobs": [it for it in await ctx.scan(JOBS) if it.status == "awaiting_approval"],
        "evolutions": [it for it in await ctx.scan(EVOLUTIONS) if it.recommendedAction and not it.ended],
        "tickets": sorted(urgent, key=lambda it: (it.priority, -it.occurrences)),
        "stopped": [it for it in workers if not it.replicas and not it.workspace],
        "alerts": [event for event in reversed(alerts) if event.ts > ctx.now() - DAY],
        "dead": (await streams.extent(ctx.bus, DEAD.name)).messages,
        "skills": skills,
    }
