"""Passing on the corrections in a prompt, with or without the worker."""

from collections.abc import Mapping

from msgspec.structs import replace

from reknit.diagnosis import Redactor
from reknit.model.change import Send
from reknit.model.lessons import Lesson
from reknit.model.outcomes import FEEDBACK
from reknit_services.hooks import event_spool, scheduled_prompts, skill_loads
from reknit_services.hooks.projects import Project
from reknit_services.hooks.rules import corrections
from reknit_services.hooks.rules.payloads import Payload


def record_corrections(
    payload: Payload, project: Project, redactor: Redactor, lessons: Mapping[str, Lesson], *, has_model: bool
) -> str:
    """Spool a person's corrections, with the skill that they follow, and return what to tell that person."""
    if scheduled_prompts.includes(payload.prompt) or not corrections.may_be_a_persons(payload):
        return ""
    skill = skill_loads.take(payload)
    heard = corrections.find(payload, project.role(payload), redactor, has_model=has_model)
    event_spool.put([Send(FEEDBACK, payload.node, replace(said, skill=skill)) for said in heard])
    return corrections.notice(heard, lessons)
