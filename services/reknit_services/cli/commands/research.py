import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from reknit.errors import ReknitError
from reknit.model.research import RESEARCH, START_RESEARCH, Inquiry
from reknit.util import names
from reknit.util.text import printable
from reknit_services.cli.display import say
from reknit_services.cli.findings_file import read_findings
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools.follow import follow


async def command(
    task: str,
    *,
    questions: Annotated[list[str] | None, Parameter(name="--question")] = None,
    findings: Path | None = None,
    if_needed: bool = False,
    options: Options = DEFAULTS,
) -> None:
    """Research a task, and print its specification.

    Args:
        questions: Research only this. Repeat it for up to five.
        findings: A JSON or YAML file of your own findings, to be checked in place of a search.
        if_needed: Skip the search if the task is clear and names nothing new to this codebase.
    """
    inquiry = Inquiry(
        id=f"res-{names.new_id()}",
        task=task,
        questions=questions or [],
        if_needed=if_needed,
        findings=read_findings(findings) if findings else None,
    )
    if not task.strip():
        raise UsageError("say what to research")
    await options.ask_here(START_RESEARCH, inquiry)
    research = await follow(options, "research", RESEARCH, inquiry.id, lambda it: it.status != "running")
    if not (specification := research.specification):
        raise ReknitError(research.reason)
    options.show(research, lambda _: say(specification.markdown.rstrip()))
    for why in research.refused:
        print(f"Not counted: {printable(why)}", file=sys.stderr)
