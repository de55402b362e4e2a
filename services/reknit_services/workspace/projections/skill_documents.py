"""Each role's document, as a skill that the workspace's agents load."""

from reknit.model.digests import DOCUMENTS
from reknit.runtime import Context, Worker
from reknit_services.common.lessons import target_files
from reknit_services.common.markdown import role_skill
from reknit_services.workspace import safe_write


def register(worker: Worker) -> None:
    @worker.when_changed(DOCUMENTS, pause=0.2)
    async def write_skill_documents(ctx: Context) -> None:
        for document in await ctx.scan(DOCUMENTS):
            for folder in _folders(ctx) if document.versions else ():
                text = role_skill.render(document, document.versions[-1])
                await safe_write.write(ctx, f"{folder}/{document.name}/{target_files.SKILL}", text)


def _folders(ctx: Context) -> list[str]:
    if (chosen := ctx.settings.lessons.skill_folders) is not None:
        return chosen
    runtimes = [name for name in (".claude", ".agents") if (ctx.workspace / name).is_dir()]
    return ["skills", *(f"{name}/skills" for name in runtimes)]
