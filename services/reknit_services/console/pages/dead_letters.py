"""The messages that workers gave up on."""

from reknit.bus import streams
from reknit.errors import Rejected
from reknit.model.dead_letters import DeadLetter
from reknit.model.streams import DEAD
from reknit.runtime import Context
from reknit_services.common import dead_letters
from reknit_services.console.lists import listing
from reknit_services.console.web import Form, Site, Values, found

site = Site()

_DEAD_SEARCHED = 1000


@site.page("/dead")
async def dead(ctx: Context, query: Form) -> Values:
    letters = await dead_letters.read_all(ctx.bus, _DEAD_SEARCHED)
    held = await streams.extent(ctx.bus, DEAD.name)
    shown = listing(
        reversed(letters.values()),
        query,
        text=lambda it: f"{it.subject} {it.reason}",
        filters={"worker": lambda it: it.worker},
        when=lambda it: it.ts,
    )
    return {
        "list": shown,
        "can_retry": dead_letters.can_retry,
        "count": held.messages,
        "older": max(held.messages - len(letters), 0),
        "newest": max(letters, default=held.last),
    }


async def _letter(ctx: Context, id: str) -> tuple[int, DeadLetter]:
    letters = await dead_letters.read_all(ctx.bus, 2 * _DEAD_SEARCHED)  # more may have come since
    return found(next(((seq, it) for seq, it in letters.items() if it.id == id), None), "dead letter")


@site.action("/dead/{id}/retry")
async def retry(ctx: Context, _: Form, id: str) -> None:
    await dead_letters.retry(ctx.bus, *await _letter(ctx, id))


@site.action("/dead/{id}/dismiss")
async def dismiss(ctx: Context, _: Form, id: str) -> None:
    await streams.delete(ctx.bus, DEAD.name, (await _letter(ctx, id))[0])


@site.action("/dead/dismiss")
async def dismiss_all(ctx: Context, form: Form) -> None:
    """Delete the letters that there were when the page was read, and none that has come since."""
    if not (newest := form.get("newest", "")[:18]).isdecimal():
        raise Rejected("`newest` must be the number of the newest letter to dismiss.")
    await streams.purge(ctx.bus, DEAD.name, int(newest) + 1)
