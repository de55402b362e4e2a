"""The digest worker: counts outcomes, closes each day, and serves the roles' documents."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from reknit.errors import Rejected
from reknit.model import digests as api
from reknit.model import lessons as model
from reknit.model.change import Change, Message
from reknit.model.digests import DOCUMENTS, DailyDigest, DigestRequest, DocumentRequest, Version
from reknit.model.events import events
from reknit.model.lessons import COUNTED_OUTCOMES, LESSONS, CountedOutcome
from reknit.model.streams import INTERNAL, REPORTS, SKILLS
from reknit.runtime import Context, Worker
from reknit.util import times
from reknit.util.times import HOUR
from reknit_services.common.markdown import role_skill
from reknit_services.digest.rules import days, documents
from reknit_services.digest.rules.days import DAYS, ROLE_DAYS, Day, RoleDay

worker = Worker(
    "digest", "Sums up each day, and publishes skill documents.", owns=[DAYS, ROLE_DAYS, DOCUMENTS]
)


@worker.on_batches(COUNTED_OUTCOMES, name="count", gather=True)
async def count(ctx: Context, messages: Sequence[Message[CountedOutcome]]) -> None:
    def add(role_day: RoleDay | None, new: Sequence[Message[CountedOutcome]]) -> Change[RoleDay]:
        return days.count(role_day, times.date(new[0].body.ts), new[0].name, (each.body for each in new))

    by_date = defaultdict(list)
    for message in messages:
        by_date[times.date(message.body.ts)].append(message)
    for date, group in by_date.items():
        await ctx.fold(ROLE_DAYS, (date, group[0].name), group, add)
        await ctx.update(DAYS, date, partial(days.touch, date=date, now=ctx.now()))


@worker.every(HOUR)
async def open_today(ctx: Context) -> None:
    await _open(ctx, times.date(ctx.now()))


@worker.on_due(DAYS)
async def close_day(ctx: Context, day: Day) -> None:
    if day.write_at is None:
        for role_day in await ctx.scan(ROLE_DAYS, day.date):
            await ctx.delete(ROLE_DAYS, (day.date, role_day.role))
        await ctx.update(DAYS, day.date, days.forget)
        return
    if day.opens_next:
        await _open(ctx, times.date(days.end_of(day.date)))
    await _revise_documents(ctx)
    await _write(ctx, day.date)


@worker.on(events(model.LessonRetired, model.LessonRevoked), name="withdraw")
async def withdraw(ctx: Context, message: Message[model.LessonEvent]) -> None:
    lesson = await ctx.get(LESSONS, message.body.lesson)
    if lesson is None or lesson.status == "active":
        return
    await ctx.update(DOCUMENTS, lesson.role, partial(documents.withdraw, lesson=lesson, now=ctx.now()))
    if lesson.is_banned:
        key = SKILLS.subject(documents.key(lesson.role))
        await ctx.bus.jetstream(f"STREAM.PURGE.{SKILLS.stream}", filter=key, keep=1)  # its old revisions
        for day in await ctx.scan(DAYS):
            if lesson.id in day.mentions:
                await _write(ctx, day.date)


@worker.serve(api.RUN_DIGEST)
async def run(ctx: Context, request: DigestRequest) -> DailyDigest:
    today = times.date(ctx.now())
    date = request.date.isoformat() if request.date else today
    if not "1970-01-01" <= date <= today:
        raise Rejected(f"{date} is not a day between 1970 and today, which is {today} in UTC.")
    await ctx.caught_up((REPORTS, INTERNAL), "lessons", "reflection", ctx.worker)
    await _revise_documents(ctx)
    await ctx.caught_up(INTERNAL, "lessons", "reflection")
    return await _write(ctx, date)


@worker.serve(api.DOCUMENT_HISTORY)
async def history(ctx: Context, request: DocumentRequest) -> list[Version]:
    return documents.existing(await ctx.get(DOCUMENTS, request.role), request.role).versions


@worker.serve(api.SHOW_DOCUMENT)
async def show(ctx: Context, request: DocumentRequest) -> str:
    document = documents.existing(await ctx.get(DOCUMENTS, request.role), request.role)
    return role_skill.render(document, documents.version(document, request.version))


@worker.serve(api.ROLL_BACK)
async def roll_back(ctx: Context, request: DocumentRequest) -> Version:
    rule = partial(documents.roll_back, role=request.role, number=request.version, now=ctx.now())
    return documents.existing(await ctx.update(DOCUMENTS, request.role, rule), request.role).versions[-1]


async def _open(ctx: Context, date: str) -> None:
    await ctx.update(DAYS, date, partial(days.open_day, date=date))


async def _write(ctx: Context, date: str) -> DailyDigest:
    before, began = await ctx.get(DAYS, date), ctx.now()
    role_days = await ctx.scan(ROLE_DAYS, date)
    await ctx.caught_up(INTERNAL, "lessons")  # so that every lesson that they count is known
    daily, mentions = days.summarise(date, role_days, await ctx.mirrored(LESSONS))
    touches = before.touches if before else 0
    await ctx.update(
        DAYS, date, partial(days.write, daily=daily, mentions=mentions, touches=touches, now=began)
    )
    return daily


async def _revise_documents(ctx: Context) -> None:
    lessons = (await ctx.mirrored(LESSONS)).values()
    for role in {lesson.role for lesson in lessons if documents.belongs(lesson)}:
        fresh = (await ctx.mirrored(LESSONS)).values()  # one may have been revoked meanwhile
        rule = partial(
            documents.revise, role=role, lessons=fresh, settings=ctx.settings.lessons, now=ctx.now()
        )
        await ctx.update(DOCUMENTS, role, rule)
