"""Setting aside what cannot be handled, so that it blocks nothing and is not lost."""

from contextlib import suppress
from hashlib import sha256

from reknit import limits
from reknit.errors import Rejected
from reknit.model.dead_letters import DeadLetter
from reknit.runtime.context import Context
from reknit.store.outbox import OutboxMessage, publish
from reknit.util import codec
from reknit.util.text import one_line, trim

_BODY_BYTES = 128 * limits.KIB  # even if JSON needs six bytes to spell each one, the letter fits


async def dead_letter(
    ctx: Context, subscription: str, origin: str, subject: str, reason: str, data: bytes
) -> None:
    """Publish a dead letter. `origin` names the delivery, so that doing it twice leaves one."""
    body = _redacted(ctx, data)
    kept = trim(body, _BODY_BYTES)
    letter = DeadLetter(
        id=sha256(f"{subscription}/{origin}".encode()).hexdigest()[:16],
        ts=ctx.now(),
        worker=ctx.worker,
        subscription=subscription,
        subject=trim(subject, 1024),
        reason=one_line(ctx.redactor.text(reason), 1000),
        body=kept,
        whole=kept == body,
    )
    ctx.log.warning("dead letter", id=letter.id, subject=one_line(subject), reason=letter.reason)
    await publish(
        ctx.bus, [OutboxMessage(letter.id, f"reknit.dead.{ctx.worker}", codec.encode(letter).decode())]
    )


def _redacted(ctx: Context, data: bytes) -> str:
    with suppress(Rejected):
        codec.check_limits(data)
        return codec.encode(ctx.redactor.value(codec.loads(data))).decode()
    return ctx.redactor.text(data.decode(errors="replace"))
