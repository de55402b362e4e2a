from collections.abc import Callable, Sequence

from reknit import views
from reknit.model.change import Change, Message
from reknit.model.circuits import (
    BREAKERS,
    HASTEN,
    PROBE,
    RELEASE,
    RESET,
    Breaker,
    CircuitView,
    Claim,
    Hasten,
    Verdict,
)
from reknit.model.ledger import DIGESTS, Digest, OfSkill
from reknit.model.places import Nothing
from reknit.runtime import Context, Worker
from reknit_services.breaker.rules import Panel

worker = Worker("breaker", "Quarantines failing skills, and grants the single probe.", owns=[BREAKERS])


@worker.on_batches(DIGESTS, name="observe")
async def observe(ctx: Context, digests: Sequence[Message[Digest]]) -> None:
    skill = digests[0].name

    def rule(breaker: Breaker | None, unread: Sequence[Message[Digest]]) -> Change[Breaker]:
        panel = Panel(breaker or Breaker(skill), ctx.settings, ctx.now())
        panel.observe(digest.body for digest in unread)
        return panel.change()

    await ctx.fold(BREAKERS, skill, digests, rule)


@worker.on_due(BREAKERS)
async def end_leases(ctx: Context, breaker: Breaker) -> None:
    await _operate(ctx, breaker.skill, Panel.end_leases)


@worker.serve(PROBE)
async def probe(ctx: Context, claim: Claim) -> Verdict:
    granted: list[bool] = []
    circuit = await _operate(ctx, claim.skill, lambda panel: granted.append(panel.claim(claim.node)))
    return Verdict(granted[-1], circuit)


@worker.serve(RELEASE)
async def release(ctx: Context, claim: Claim) -> Nothing:
    await _operate(ctx, claim.skill, lambda panel: panel.release(claim.node))
    return Nothing()


@worker.serve(HASTEN)
async def hasten(ctx: Context, request: Hasten) -> Nothing:
    await _operate(ctx, request.skill, lambda panel: panel.hasten(request.cause))
    return Nothing()


@worker.serve(RESET)
async def reset(ctx: Context, request: OfSkill) -> CircuitView:
    await views.settle(ctx)
    await views.account(ctx, request.skill)
    return await _operate(ctx, request.skill, Panel.reset)


async def _operate(ctx: Context, skill: str, operation: Callable[[Panel], None]) -> CircuitView:
    def rule(breaker: Breaker | None) -> Change[Breaker] | None:
        panel = Panel(breaker or Breaker(skill), ctx.settings, ctx.now())
        operation(panel)
        return panel.change() if panel.events else None

    breaker = await ctx.update(BREAKERS, skill, rule)
    return breaker.view() if breaker else CircuitView()
