"""A workspace's queue of evolutions, run one at a time. A request is queued first, and then gets a record."""

from functools import partial
from hashlib import sha256

from reknit.bus import buckets
from reknit.errors import NotFound, Rejected
from reknit.model.evolution import ARTIFACTS, EVOLUTIONS, QUEUES, Evolution, Published, Request
from reknit.runtime import Context
from reknit.util import codec, names
from reknit_services.evolve import installed
from reknit_services.evolve.rules import lifecycle, suggestions


def new_id() -> str:
    return suggestions.PREFIX + names.new_id()[:12]


async def add(ctx: Context, request: Request) -> Evolution:
    await ctx.update(QUEUES, ctx.workspace_id, lambda stored: suggestions.enqueue(stored, request))
    await advance(ctx)
    return await _record(ctx, request)


async def advance(ctx: Context) -> None:
    """Give each request its record, drop those that are over, and begin the first that is left."""
    stored = await ctx.get(QUEUES, ctx.workspace_id)
    queue = [await _record(ctx, request) for request in (stored.queue if stored else ())]
    if over := {it.id for it in queue if it.ended and not it.tidying}:
        await ctx.amend(QUEUES, ctx.workspace_id, partial(suggestions.dequeue, ended=over))
    if first := next((it for it in queue if it.id not in over), None):
        await ctx.amend(EVOLUTIONS, (ctx.workspace_id, first.id), partial(lifecycle.begin, now=ctx.now()))


async def everything(ctx: Context) -> list[Evolution]:
    return sorted(await ctx.scan(EVOLUTIONS, ctx.workspace_id), key=lambda it: it.request.created)


async def find(ctx: Context, id: str | None) -> Evolution:
    """Return an evolution by its id or name. Given neither, it is the one in progress, or else the last."""
    if id and (exact := await ctx.get(EVOLUTIONS, (ctx.workspace_id, id))):
        return exact
    named = [it for it in await everything(ctx) if id in (None, it.request.name)]
    if not named:
        raise NotFound(
            f"this workspace has no evolution {id!r}" if id else "this workspace has no evolutions"
        )
    live = [it for it in named if not it.ended] or [it for it in named if id and it.success and not it.undone]
    if live and live[-1].ended:
        return live[-1]
    return min(live, key=lambda it: it.started is None) if live else named[-1]


async def receive(ctx: Context) -> None:
    """Queue what other workspaces publish, for this one's own gates, and undo what they withdraw."""
    if not (wanted := ctx.settings.evolve.subscribe):
        return
    own = await everything(ctx)
    here = {it.request.origin: it for it in own if it.request.origin}
    offered = [codec.decode(data, Published) for data in (await buckets.scan(ctx.bus, ARTIFACTS)).values()]
    for origin in here.keys() - {artifact.evolution for artifact in offered}:
        if not lifecycle.later_revision(here[origin], own):
            key = ctx.workspace_id, here[origin].id
            await ctx.amend(EVOLUTIONS, key, partial(lifecycle.recall, now=ctx.now()))
    for artifact in offered:
        is_new = artifact.workspace != ctx.workspace_id and artifact.evolution not in here
        if is_new and (wanted is True or artifact.type in wanted) and _applies(ctx, artifact):
            try:
                await add(ctx, _request_for(artifact, ctx))
            except Rejected:  # the queue is full; this runs again when it moves
                return


def _applies(ctx: Context, artifact: Published) -> bool:
    """Return whether an artifact is new, or revises the very text that this workspace has."""
    try:
        return not artifact.revises or installed.find(ctx, artifact.name).version == artifact.revises
    except (OSError, NotFound, Rejected):
        return False


async def _record(ctx: Context, request: Request) -> Evolution:
    key = ctx.workspace_id, request.id
    found = await ctx.update(
        EVOLUTIONS, key, lambda known: None if known else lifecycle.queue(request, key[0])
    )
    assert found
    return found


def _request_for(artifact: Published, ctx: Context) -> Request:
    return Request(
        id=suggestions.PREFIX + sha256(f"{artifact.evolution} {ctx.workspace_id}".encode()).hexdigest()[:12],
        type=artifact.type,
        name=artifact.name,
        need=artifact.need,
        category=artifact.category,
        revise=bool(artifact.revises),
        created=ctx.now(),
        trigger=f"Workspace {artifact.workspace} published it",
        origin=artifact.evolution,
    )
