"""The breaker worker: updates circuits from calls, probes and operators' requests."""

from collections.abc import Callable, Sequence

from reknit.model.change import Change, Message
from reknit.model.circuits import (
    BREAKERS,
    END_COOLDOWN,
    PROBE,
    QUARANTINE,
    RELEASE,
    RESET,
    Breaker,
    CircuitView,
    EarlyProbe,
    ProbeAnswer,
    ProbeRequest,
    QuarantineRequest,
)
from reknit.model.events import events
from reknit.model.ledger import CALL_BATCHES, CallBatch, ErrorBlamed, WhichSkill
from reknit.model.places import Nothing
from reknit.runtime import Context, Worker
from reknit.util import names
from reknit_services.breaker.rules import BreakerUpdate
from reknit_services.common import skill_queries

worker = Worker("breaker", "Quarantines failing skills, and grants the single probe.", owns=[BREAKERS])


@worker.on_batches(CALL_BATCHES, name="observe")
async def observe(ctx: Context, digests: Sequence[Message[CallBatch]]) -> None:
    skill = digests[0].name

    def rule(breaker: Breaker | None, unread: Sequence[Message[CallBatch]]) -> Change[Breaker]:
        panel = BreakerUpdate(breaker or Breaker(skill), ctx.settings, ctx.now())
        panel.observe(digest.body for digest in unread)
        return panel.change()

    await ctx.fold(BREAKERS, skill, digests, rule)


@worker.on(events(ErrorBlamed), name="follow_verdict")
async def follow_verdict(ctx: Context, message: Message[ErrorBlamed]) -> None:
    await _operate(ctx, message.name, lambda panel: panel.follow(message.body))


@worker.on_due(BREAKERS)
async def end_leases(ctx: Context, breaker: Breaker) -> None:
    await _operate(ctx, breaker.skill, BreakerUpdate.end_leases)


@worker.serve(PROBE)
async def probe(ctx: Context, claim: ProbeRequest) -> ProbeAnswer:
    granted: list[bool] = []
    circuit = await _operate(
        ctx, claim.skill, lambda panel: granted.append(panel.claim(claim.node, claim.caller))
    )
    return ProbeAnswer(granted[-1], circuit)


@worker.serve(RELEASE)
async def release(ctx: Context, claim: ProbeRequest) -> Nothing:
    await _operate(ctx, claim.skill, lambda panel: panel.release(claim.node, claim.caller))
    return Nothing()


@worker.serve(END_COOLDOWN)
async def hasten(ctx: Context, request: EarlyProbe) -> Nothing:
    await _operate(ctx, request.skill, lambda panel: panel.hasten(request.cause))
    return Nothing()


@worker.serve(RESET)
async def reset(ctx: Context, request: WhichSkill) -> CircuitView:
    await skill_queries.settle(ctx)
    return await _operate(ctx, await skill_queries.key_of(ctx, request), BreakerUpdate.reset)


@worker.serve(QUARANTINE)
async def quarantine(ctx: Context, wish: QuarantineRequest) -> CircuitView:
    await skill_queries.settle(ctx)
    wish.node, wish.reason = wish.node and names.check(wish.node), ctx.redactor.text(wish.reason[:1000])
    return await _operate(ctx, await skill_queries.key_of(ctx, wish), lambda panel: panel.hold(wish))


async def _operate(ctx: Context, skill: str, operation: Callable[[BreakerUpdate], None]) -> CircuitView:
    def rule(breaker: Breaker | None) -> Change[Breaker] | None:
        panel = BreakerUpdate(breaker or Breaker(skill), ctx.settings, ctx.now())
        operation(panel)
        return panel.change() if panel.events or panel.is_changed else None

    breaker = await ctx.update(BREAKERS, skill, rule)
    return breaker.view() if breaker else CircuitView()
