"""Passing on the corrections in a prompt, with or without the worker."""

from collections.abc import Mapping

from reknit.diagnosis import Redactor
from reknit.model.change import Send
from reknit.model.lessons import Lesson
from reknit.model.outcomes import FEEDBACK
from reknit_services.hooks import event_spool, scheduled_prompts
from reknit_services.hooks.projects import Project
from reknit_services.hooks.rules import corrections
from reknit_services.hooks.rules.payloads import Payload


def record_corrections(
    payload: Payload, project: Project, redactor: Redactor, lessons: Mapping[str, Lesson], *, has_model: bool
) -> str:
    """Spool a person's corrections, and return what to tell that person."""
    if scheduled_prompts.includes(payload.prompt):
        return ""
    heard = corrections.find(payload, project.role(payload), redactor, has_model=has_model)
    event_spool.put([Send(FEEDBACK, payload.node, said) for said in heard])
    return corrections.notice(heard, lessons)
