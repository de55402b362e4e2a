"""Which workspace files a lesson belongs in, and how it reads there."""

from collections.abc import Iterable

from reknit.model.lessons import GENERAL, Category, Lesson
from reknit.util import times
from reknit.util.text import markdown

LOG = "memory/lessons.md"
SOUL = "SOUL.md"
TOOLS = "TOOLS.md"
SKILL = "SKILL.md"
SPECIFICATION = "SPECIFICATION.md"

_TARGETS: dict[Category, str] = {"behavior": SOUL, "tool": TOOLS, "skill": SKILL, "domain": SPECIFICATION}
_LINE_BYTES = 1500


def targets(lesson: Lesson) -> list[str]:
    """Return the files that a lesson goes to once it is approved. The log comes last."""
    wanted = (_TARGETS.get(lesson.category), SOUL if lesson.source == "correction" else None, LOG)
    return list(dict.fromkeys(filter(None, wanted)))


def wording(lesson: Lesson) -> str:
    """Return a lesson's summary as Markdown. A person's own formatting is kept, but never HTML."""
    if lesson.from_a_person:
        return lesson.summary.replace("<", "\\<")
    return markdown(lesson.summary, _LINE_BYTES)


def line(lesson: Lesson) -> str:
    node = f" on {markdown(lesson.nodeId)}" if lesson.nodeId else ""
    role = f", for the role {markdown(lesson.role)}" if lesson.role != GENERAL else ""
    source = f"{lesson.source}{node}{role}; lesson {lesson.id}"
    return f"- **{times.date(lesson.ts)}:** {wording(lesson)} *Source: {source}*"


def diff(new: Lesson, replaced: Iterable[Lesson] = ()) -> str:
    return "\n".join([*(f"-{line(old)}" for old in replaced), f"+{line(new)}"])
