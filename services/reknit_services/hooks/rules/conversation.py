"""What an agent is told in a conversation, and what the fleet learns from one."""

import re
from collections.abc import Collection, Iterable

from reknit.diagnosis import Redactor, secrets_in
from reknit.lessons import briefing
from reknit.model.calls import Call
from reknit.model.change import Effect, Send
from reknit.model.lessons import GENERAL, Lesson
from reknit.model.nodes import GapFound
from reknit.model.reflection import EXPERIENCES, Experience
from reknit.util.text import one_line
from reknit_services.common.lessons.known_bugs import Error
from reknit_services.hooks.rules.payloads import SUBAGENT_TOOLS, Payload

_UNKNOWN_AGENT = re.compile(
    r"Agent type '([^'\n]+)' not found"  # Claude Code
    r"|unknown agent_type '([^'\n]+)'"  # Codex
    r'|agentId "([^"\n]+)" is not in the configured agent registry'  # OpenClaw
)
_MAX_CONTEXT = 9500  # Claude Code takes 10,000 characters, and a hint may follow
_MAX_READ = 32_000


def render_new(lessons: Iterable[Lesson], told: set[str], budget: int) -> str:
    """Return the lessons that the agent has not been told yet, which are then added to `told`."""
    news = [lesson for lesson in lessons if lesson.id not in told]
    text, fitting = briefing.render(news, min(budget, _MAX_CONTEXT))
    told.update(lesson.id for lesson in fitting)
    return text


def role_to_brief(payload: Payload, role: str | None, lessons: Collection[Lesson]) -> str | None:
    """Return the role whose lessons apply: a subagent's type if it has lessons, or else `role`."""
    return payload.agent_type if any(lesson.role == payload.agent_type for lesson in lessons) else role


def lessons_for_failure(lessons: Iterable[Lesson], output: str, skills: Collection[str]) -> list[Lesson]:
    """Return the lessons on this very error, and then those on the skills that failed."""
    known = list(lessons)
    signature = Error.read(output).signature if output.strip() else ""
    same = [lesson for lesson in known if lesson.signature == signature and lesson.skill in (None, *skills)]
    return same + [lesson for lesson in known if lesson.skill in skills and lesson not in same]


def gaps(payload: Payload, error: str, redactor: Redactor) -> list[Effect]:
    is_a_subagent = payload.tool_name in SUBAGENT_TOOLS
    if not (is_a_subagent and (unknown := _UNKNOWN_AGENT.search(error))):
        return []
    wanted = one_line(redactor.text("".join(unknown.groups(""))), 128).strip() or "unnamed"
    task = payload.argument("description") or payload.argument("prompt") or payload.argument("message")
    summary = f"An agent in {payload.runtime} asked for the subagent {wanted}, which does not exist"
    task = one_line(redactor.text(task[:_MAX_READ], secrets_in(payload.variables)), 500)
    return [GapFound(name=wanted, summary=summary, role=wanted, orderId="", task=task)]


def recovery(skill: str, failure: Call, arguments: object) -> str:
    """Return what to reflect on when a skill works with other arguments than it failed with."""
    return f"{skill} failed with {one_line(failure.error_message or '', 120)}, then worked with {arguments}"


def reflection(
    payload: Payload, role: str | None, node: str, prompts: int = 0, worked: Iterable[str] = ()
) -> list[Effect]:
    """Ask for a reflection on a conversation. Corrections are left out, since each was sent when made."""
    experience = Experience(
        task=f"A conversation in {payload.runtime}",
        role=role or GENERAL,
        node=node,
        occasion=one_line(payload.session_id, 128) or None,
        iterations=prompts,
        worked=list(worked),
    )
    return [Send(EXPERIENCES, node, experience)]
