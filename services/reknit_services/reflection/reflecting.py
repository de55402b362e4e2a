"""Reflecting on one experience, once."""

from functools import partial

import msgspec

from reknit import limits
from reknit.model.lessons import LESSONS
from reknit.model.reflection import REFLECTIONS, Experience, Reflection
from reknit.model.streams import INTERNAL
from reknit.runtime import Context
from reknit.util import names, paths
from reknit.util.text import trim
from reknit_services.reflection.rules import findings


async def reflect(ctx: Context, id: str, experience: Experience, when: float) -> Reflection:
    names.check(experience.role)
    trusted = ctx.settings.reflection.trusted
    is_trusted = experience.node in ([paths.node()] if trusted is None else trusted)
    await ctx.caught_up(INTERNAL, "lessons")  # so that it is weighed against the correction just before it
    lessons = await ctx.mirrored(LESSONS)
    change = findings.reflect(id, _redacted(ctx, experience), lessons, trusted=is_trusted, now=when)
    reflection = await ctx.update(REFLECTIONS, id, lambda known: None if known else change)
    assert reflection is not None
    return reflection


def _redacted(ctx: Context, experience: Experience) -> Experience:
    safe, replace = partial(_safe, ctx), msgspec.structs.replace
    bug = experience.bug
    return replace(
        experience,
        node=experience.node and names.check(experience.node),
        occasion=experience.occasion and trim(experience.occasion, limits.NAME_BYTES),
        task=safe(experience.task),
        gate_failures=[replace(each, output=safe(each.output)) for each in experience.gate_failures],
        bug=bug and replace(bug, error=safe(bug.error), fix=bug.fix and safe(bug.fix)),
        **{
            field: [safe(text) for text in getattr(experience, field) if text.strip()]
            for field in ("said", "gaps", "worked", "patterns")
        },
    )


def _safe(ctx: Context, text: str) -> str:
    return trim(ctx.redactor.text(text), limits.ERROR_MESSAGE_BYTES * 2)
