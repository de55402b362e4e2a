"""Taking a repair's next step, and storing what came of it."""

from collections.abc import Callable

from reknit.errors import ReknitError, Stalled
from reknit.model.change import Change
from reknit.model.repairs import REPAIRS, Repair
from reknit.runtime import Context
from reknit_services.common.staging.stage import scratch
from reknit_services.repair import release, steps
from reknit_services.repair.rules import lifecycle, verification

Rule = Callable[[Repair], Change[Repair]]

_UNWATCHED = {
    "reproduce": steps.reproduce,
    "code": steps.code,
    "judge": steps.judge,
    "merge": release.merge,
    "revert": release.revert,
    "redeploy": release.redeploy,
    "reopen": release.reopen,
}


async def advance(ctx: Context, repair: Repair) -> None:
    step = repair.step
    try:
        rule = await (_unwatched if step in _UNWATCHED else _watched)(ctx, repair)
    except Stalled:
        raise
    except Exception as error:
        if not isinstance(error, ReknitError | OSError):
            ctx.log.exception("step failed", repair=repair.id)
        rule = _failed(ctx, ctx.redactor.text(str(error) or type(error).__name__))
    await ctx.amend(
        REPAIRS, repair.key, lambda it: rule(it) if (it.id, it.step) == (repair.id, step) else None
    )


async def _unwatched(ctx: Context, repair: Repair) -> Rule:
    """Nothing else writes the record during these steps."""
    async with scratch(repair.id) as folder:
        change = await _UNWATCHED[repair.step or ""](ctx, repair, folder)
    return lambda _: change


async def _watched(ctx: Context, repair: Repair) -> Rule:
    """Calls are being counted meanwhile, so these change the record as it then stands."""
    settings = ctx.settings.repair
    if repair.step == "resolve":
        await release.resolve(ctx, repair)
        return lambda it: lifecycle.verified(it, settings, ctx.now())
    if failure := await release.deploy(ctx, repair):
        return lambda it: lifecycle.reverting(it, failure, ctx.now())
    await release.probe(ctx, repair)

    def watch(it: Repair) -> Change[Repair]:
        told = lifecycle.applied(it, settings, ctx.now()).effects
        return Change(verification.weigh(it, settings, ctx.now()).state, *told)

    return watch


def _failed(ctx: Context, why: str) -> Rule:
    def rule(repair: Repair) -> Change[Repair]:
        if repair.status == "working":
            return lifecycle.blocked(repair, why, ctx.now())
        if repair.step == "merge":
            return lifecycle.not_merged(repair, why, ctx.now())
        return lifecycle.stranded(repair, why, ctx.now())

    return rule
