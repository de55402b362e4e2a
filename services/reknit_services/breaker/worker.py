"""The breaker worker: updates circuits from calls, probes and operators' requests."""

from collections.abc import Callable, Sequence

from reknit.model import circuits
from reknit.model.change import Change, Message
from reknit.model.circuits import BREAKERS, Breaker, CircuitView, EarlyProbe, ProbeAnswer, ProbeRequest
from reknit.model.events import events
from reknit.model.ledger import CALL_BATCHES, CallBatch, ErrorBlamed, WhichSkill
from reknit.model.places import Nothing
from reknit.runtime import Context, Worker
from reknit.util import names
from reknit_services.breaker.rules import BreakerUpdate
from reknit_services.common import skill_queries

worker = Worker("breaker", "Quarantines failing skills, and grants the single probe.", owns=[BREAKERS])


@worker.on_batches(CALL_BATCHES, name="observe")
async def observe(ctx: Context, batches: Sequence[Message[CallBatch]]) -> None:
    skill = batches[0].name

    def rule(breaker: Breaker | None, unread: Sequence[Message[CallBatch]]) -> Change[Breaker]:
        update = BreakerUpdate(breaker or Breaker(skill), ctx.settings, ctx.now())
        update.observe(batch.body for batch in unread)
        return update.change()

    await ctx.fold(BREAKERS, skill, batches, rule)


@worker.on(events(ErrorBlamed), name="follow_verdict")
async def follow_verdict(ctx: Context, message: Message[ErrorBlamed]) -> None:
    await _update(ctx, message.name, lambda it: it.follow(message.body))


@worker.on_due(BREAKERS)
async def end_leases(ctx: Context, breaker: Breaker) -> None:
    await _update(ctx, breaker.skill, BreakerUpdate.end_leases)


@worker.serve(circuits.PROBE)
async def probe(ctx: Context, claim: ProbeRequest) -> ProbeAnswer:
    granted: list[bool] = []
    circuit = await _update(ctx, claim.skill, lambda it: granted.append(it.claim(claim.node, claim.caller)))
    return ProbeAnswer(granted[-1], circuit)


@worker.serve(circuits.RELEASE)
async def release(ctx: Context, claim: ProbeRequest) -> Nothing:
    await _update(ctx, claim.skill, lambda it: it.release(claim.node, claim.caller))
    return Nothing()


@worker.serve(circuits.END_COOLDOWN)
async def end_cooldown(ctx: Context, request: EarlyProbe) -> Nothing:
    await _update(ctx, request.skill, lambda it: it.end_cooldown(request.cause))
    return Nothing()


@worker.serve(circuits.RESET)
async def reset(ctx: Context, request: WhichSkill) -> CircuitView:
    await skill_queries.wait_for_calls(ctx)
    return await _update(ctx, await skill_queries.key_of(ctx, request), BreakerUpdate.reset)


@worker.serve(circuits.QUARANTINE)
async def quarantine(ctx: Context, request: circuits.QuarantineRequest) -> CircuitView:
    await skill_queries.wait_for_calls(ctx)
    request.node = request.node and names.check(request.node)
    request.reason = ctx.redactor.text(request.reason[:1000])
    return await _update(ctx, await skill_queries.key_of(ctx, request), lambda it: it.hold(request))


async def _update(ctx: Context, skill: str, operation: Callable[[BreakerUpdate], None]) -> CircuitView:
    def rule(breaker: Breaker | None) -> Change[Breaker] | None:
        update = BreakerUpdate(breaker or Breaker(skill), ctx.settings, ctx.now())
        operation(update)
        return update.change() if update.events or update.is_changed else None

    breaker = await ctx.update(BREAKERS, skill, rule)
    return breaker.view() if breaker else CircuitView()
