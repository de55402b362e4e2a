"""`reknit digest`: write a daily digest, and manage the roles' documents."""

import datetime
from typing import Annotated

from cyclopts import App, Parameter

from reknit.model import digests as api
from reknit.model.digests import DigestRequest, DocumentRequest
from reknit.util.text import plural
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.options import DEFAULTS, Options

command = App(name="digest", help="Sum up a day now, and manage the roles' skill documents.")


@command.default
@command.command
async def run(*, date: datetime.date | None = None, options: Options = DEFAULTS) -> None:
    """Write a UTC day's digest, by default today's so far, and revise the documents."""
    daily = await options.ask(api.RUN_DIGEST, DigestRequest(date=date), timeout=120)
    options.show(daily, lambda _: say(f"{daily.date}: {plural(daily.count, 'outcome')}\n{daily.summary}"))


@command.command
async def show(role: str, number: int | None = None, *, options: Options = DEFAULTS) -> None:
    """Print a role's document: the latest version, or the one with this number."""
    text = await options.ask(api.SHOW_DOCUMENT, DocumentRequest(role=role, version=number))
    options.show(text, lambda _: say(text.rstrip()))


@command.command
async def history(role: str, *, options: Options = DEFAULTS) -> None:
    """List the kept versions of a role's document."""
    versions = await options.ask(api.DOCUMENT_HISTORY, DocumentRequest(role=role))
    rows = ((each.number, ago(each.ts), len(each.points), each.why) for each in versions)
    options.show(versions, lambda _: table(("Version", "Published", "Lessons", "Why"), rows))


@command.command
async def rollback(
    role: str, *, number: Annotated[int | None, Parameter(name="--to")] = None, options: Options = DEFAULTS
) -> None:
    """Publish an earlier version again: the one before the latest, or the one that --to names."""
    version = await options.ask(api.ROLL_BACK, DocumentRequest(role=role, version=number))
    options.show(version, lambda _: say(f"Published version {version.number}: {version.why}."))
