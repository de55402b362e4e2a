"""`reknit lessons`: list, search, add and revoke lessons."""

import sys
from typing import Annotated

import msgspec
from cyclopts import App, Parameter, validators

from reknit.client.lessons import Lessons
from reknit.lessons import briefing
from reknit.model import lessons as api
from reknit.model.lessons import GENERAL, Category, Lesson, LessonId, LessonQuery, NewLesson
from reknit.settings import load
from reknit.util.text import one_line
from reknit.util.times import ago
from reknit_services.cli.display import say, styled, table
from reknit_services.cli.options import DEFAULTS, EVERYWHERE, Options, Scoped
from reknit_services.common.lessons import holdout

command = App(name="lessons", help="See, add and revoke what the fleet has learned.")

Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Everything = Annotated[bool, Parameter(name="--all", help="Also those that are not in force.")]


@command.default
@command.command(name="list")
async def list_(
    *,
    role: str | None = None,
    node: str | None = None,
    everything: Everything = False,
    limit: Count = 100,
    options: Scoped = EVERYWHERE,
) -> None:
    """List lessons, newest first."""
    await _list(LessonQuery(role=role, node=node, all=everything, limit=limit), options)


@command.command
async def search(
    text: str,
    *,
    role: str | None = None,
    node: str | None = None,
    everything: Everything = False,
    limit: Count = 10,
    options: Scoped = EVERYWHERE,
) -> None:
    """List the lessons that are relevant to some words, best first."""
    await _list(LessonQuery(text=text, role=role, node=node, all=everything, limit=limit), options)


@command.command
async def show(id: str, *, options: Options = DEFAULTS) -> None:
    """Show a lesson, where it came from, and its measured effect."""
    lesson = await options.ask(api.SHOW_LESSON, LessonId(id=id))
    options.show(_plain(lesson), lambda _: _describe(lesson))


@command.command
async def add(
    text: str,
    *,
    role: str = GENERAL,
    node: str | None = None,
    rule: bool = False,
    category: Category | None = None,
    skill: str | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Add a lesson in your own words.

    Args:
        role: Whom it is for. `general` is every role.
        node: Tell this node alone.
        rule: Make it a standing rule, told whatever the task.
        category: Decides which workspace file it goes to.
        skill: The skill that it is about.
    """
    new = NewLesson(text=text, role=role, node=node, rule=rule, category=category, skill=skill)
    lesson = await options.ask(api.ADD_LESSON, new)
    options.show(_plain(lesson), lambda _: say(f"Added lesson {lesson.id}."))


@command.command
async def revoke(id: str, *, reason: str | None = None, options: Options = DEFAULTS) -> None:
    """Remove a lesson from every key, document and workspace file, for good."""
    lesson = await options.ask(api.REVOKE_LESSON, LessonId(id=id, reason=reason))
    options.show(_plain(lesson), lambda _: say(f"Revoked lesson {lesson.id}."))


@command.command
def context(
    task: str = "",
    *,
    role: str | None = None,
    node: str | None = None,
    budget: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None,
    options: Options = DEFAULTS,
) -> None:
    """Print what an agent is told before a task. With the bus away, the last copy is used."""
    budget = load(options.folder).lessons.budget if budget is None else budget
    with Lessons(role, node, url=options.url, wait=10, workspace=options.folder) as lessons:
        text, included = briefing.render(lessons.for_task(task), budget)
        if not lessons.online:
            print("reknit: no lessons worker was reached, so this is the last copy", file=sys.stderr)
    entries = [each.entry() for each in included]
    options.show({"text": text, "lessons": entries}, lambda _: text and print(text))


async def _list(query: LessonQuery, options: Scoped) -> None:
    query.project, query.env = options.project, options.env
    lessons = await options.ask(api.LIST_LESSONS, query)
    rows = (
        (each.id, each.role, each.source, _state(each), each.count, ago(each.ts), styled(each.summary, ""))
        for each in lessons
    )
    headings = ("Id", "Role", "Source", "State", "Count", "Last", "Lesson")
    options.show(list(map(_plain, lessons)), lambda _: table(headings, rows, empty="No lessons."))


def _plain(lesson: Lesson) -> dict[str, object]:
    found = holdout.measure(lesson.trial)
    stored = {it.encode_name: getattr(lesson, it.name) for it in msgspec.structs.fields(lesson)}
    return stored | {"summary": lesson.summary, "effect": found and found._asdict()}


def _state(lesson: Lesson) -> str:
    if lesson.status != "active":
        return lesson.status
    return "one node" if not lesson.shared else "rule" if lesson.standing else "active"


def _describe(lesson: Lesson) -> None:
    say(lesson.summary, "bold")
    facts = {
        "State": _state(lesson) + (f": {lesson.ended}" if lesson.ended else ""),
        "Role": lesson.role,
        "Source": f"{lesson.source}, {lesson.confidence} confidence, {lesson.category}",
        "Count": f"{lesson.count:,}, last {ago(lesson.ts)}",
        "Nodes": one_line(", ".join(lesson.nodes)),
        "Task": lesson.tasks and lesson.tasks[-1],
        "Order": lesson.orderId,
        "Ticket": lesson.ticket,
        "Expires": lesson.status == "active" and lesson.expires_at and ago(lesson.expires_at),
        "Effect": _effect(lesson),
    }
    for label, fact in facts.items():
        if fact:
            say(f"{label + ':':9}{one_line(str(fact), 400)}")


def _effect(lesson: Lesson) -> str | None:
    if lesson.usage:
        return f"its error was in {lesson.usage.before} before it, and {lesson.usage.after} with it"
    if lesson.trial is None:
        return None
    shown, withheld = lesson.trial.shown, lesson.trial.withheld
    return (
        f"{holdout.measure(lesson.trial) or 'too early to say'}; completed {shown.completed}/{shown.orders} "
        f"with it, {withheld.completed}/{withheld.orders} without"
    )
