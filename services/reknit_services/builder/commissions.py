"""Running the coder once for another worker."""

from pathlib import Path

from reknit import limits
from reknit.errors import Rejected
from reknit.model.change import Change
from reknit.model.jobs import Job
from reknit.runtime import Context
from reknit.util import codec
from reknit_services.builder import coder_run
from reknit_services.builder.rules import lifecycle
from reknit_services.common.staging.stage import Stage

_FILES_BYTES = 200 * limits.KIB


async def carry_out(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    assert job.commission
    base, files = job.commission.base, job.commission.files
    stage = await (Stage.of if base else Stage.empty)(ctx.workspace, ctx.settings, folder)
    repository = stage.repository
    await stage.fill(base)
    nothing = await stage.tree()
    stage.write(files)
    before = await stage.tree(*files)

    if failure := await coder_run.code(ctx, job, stage, job.commission.brief):
        return lifecycle.ended(job, "blocked", ctx.now(), failure)
    after = await stage.tree()
    job.changed = (await repository.changed(before, after))[:1000]
    if base:
        job.base, job.head = base, await repository.commit(after, job.task, base)
    else:
        made = {it.path: it.after or "" for it in await repository.edits(nothing, after) if not it.is_link}
        if (size := len(codec.encode(made))) > _FILES_BYTES:
            raise Rejected(f"the coder's files come to {size:,} bytes; the limit is {_FILES_BYTES:,}")
        job.files = made
    return lifecycle.ended(job, "complete", ctx.now())
