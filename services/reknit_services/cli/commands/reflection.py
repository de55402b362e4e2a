"""`reknit reflection`: list, show and run reflections."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from reknit.model import reflection as api
from reknit.model.places import Nothing
from reknit.model.reflection import ById, Experience, Reflection
from reknit.util import codec, files, paths
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common.markdown import reflection_report

command = App(name="reflection", help="Read reflection reports, or reflect on some work now.")


@command.default
@command.command(name="list")
async def list_(*, options: Options = DEFAULTS) -> None:
    """List the last 30 days' reflections, newest first."""
    found = await options.ask(api.LIST_REFLECTIONS, Nothing())
    rows = ((r.id, ago(r.ts), r.trigger, r.role, r.node, len(r.findings), r.task) for r in found)
    headings = ("Id", "When", "Trigger", "Role", "Node", "Lessons", "Task")
    options.show(found, lambda _: table(headings, rows, empty="No reflections."))


@command.command
async def show(id: str, *, options: Options = DEFAULTS) -> None:
    """Print a reflection's report, as Markdown."""
    options.show(await options.ask(api.SHOW_REFLECTION, ById(id)), _report)


@command.command
async def run(
    file: Annotated[str, Parameter(allow_leading_hyphen=True)] = "-", *, options: Options = DEFAULTS
) -> None:
    """Reflect on an experience, given as JSON in a file or on stdin, and print the report."""
    text = files.decode_text(sys.stdin.buffer.read(), "stdin") if file == "-" else files.read_text(Path(file))
    experience = codec.decode(text.encode(), Experience)
    experience.node = paths.node(experience.node)
    options.show(await options.ask(api.REFLECT, experience), _report)


def _report(reflection: Reflection) -> None:
    say(reflection_report.render(reflection))
