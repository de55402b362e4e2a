"""An operator's ruling on whether an error passes by itself also says how long its lessons last."""

from functools import partial

from reknit.model.change import Change
from reknit.model.ledger import EVIDENCE, ErrorReclassified
from reknit.model.lessons import LESSONS, Lesson
from reknit.model.places import Record, Table
from reknit.model.streams import INTERNAL, REPORTS
from reknit.runtime import Context
from reknit_services.common.lessons.known_bugs import Error
from reknit_services.lessons.rules import lifecycle


class Ruled(Record):
    transient: bool


RULED = Table("error_classes", Ruled)  # by signature


async def is_transient(ctx: Context, lesson: Lesson) -> bool:
    ruled = await ctx.get(RULED, lesson.signature) if lesson.signature else None
    return ruled.transient if ruled else lesson.transient


async def follow(ctx: Context, event: ErrorReclassified) -> None:
    if not (evidence := await ctx.get(EVIDENCE, (event.skill, event.fingerprint))):
        return
    signature = Error(evidence.error_type, evidence.error_message).signature
    transient = event.error_class == "transient"
    await ctx.update(RULED, signature, lambda _: Change(Ruled(transient)))
    await ctx.caught_up((REPORTS, INTERNAL), ctx.worker)
    reclassify = partial(
        lifecycle.reclassify, transient=transient, settings=ctx.settings.lessons, now=ctx.now()
    )
    for lesson in (await ctx.mirrored(LESSONS)).values():
        if lesson.signature == signature and lesson.outcome:
            await ctx.update(LESSONS, lesson.id, reclassify)
