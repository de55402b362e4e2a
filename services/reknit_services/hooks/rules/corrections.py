"""Finding a person's corrections in a prompt, and telling that person which rules they made."""

import re
from collections.abc import Mapping, Sequence

from reknit.diagnosis import Redactor, secrets_in
from reknit.lessons import briefing
from reknit.model.lessons import GENERAL, Lesson
from reknit.model.outcomes import Feedback
from reknit.util.text import one_line
from reknit_services.common.feedback import detection
from reknit_services.common.feedback.conduct import is_conduct
from reknit_services.common.lessons import instructions, proposals
from reknit_services.hooks.rules.payloads import Payload

_TAGGED = re.compile(r"<([a-z]+[-_][\w-]+)(?: [^<>]*)?>.*?(?:</\1>|\Z)", re.DOTALL)
_BESIDE_A_PERSON = ("ide_", "system-reminder")  # other blocks mark the whole prompt as the runtime's
_MAX_READ = 32_000


def may_be_a_persons(payload: Payload) -> bool:
    """Return whether a prompt holds any words that a person may have typed."""
    prompt = payload.prompt[:_MAX_READ]
    is_an_order = payload.in_order or briefing.RULES_HEADING in prompt or briefing.LESSONS_HEADING in prompt
    if payload.automated or payload.agent_id or is_an_order or payload.source not in ("", "user", "sdk"):
        return False
    return bool(_TAGGED.sub("", prompt).strip())


def find(payload: Payload, role: str | None, redactor: Redactor, *, has_model: bool) -> list[Feedback]:
    """Return the sentences that correct the agent. With a model, also a short prompt in another language."""
    if not may_be_a_persons(payload):
        return []
    prompt = payload.prompt[:_MAX_READ]
    is_relayed = not all(tag.startswith(_BESIDE_A_PERSON) for tag in _TAGGED.findall(prompt))
    is_doubted = is_relayed or payload.source == "sdk" or len(payload.prompt) > _MAX_READ
    typed = redactor.text(_TAGGED.sub("\n", prompt), secrets_in(payload.variables)).strip()
    found = detection.detect(typed)
    corrections = [it for it in found if it.kind == "correction"]
    is_plain = all(it.confidence == "HIGH" and is_conduct(it.text) for it in corrections)
    unsure = is_doubted or not (is_plain or detection.is_preference(typed))
    said = {_standalone_text(it): unsure for it in corrections}
    if has_model and not found and detection.may_be_foreign(typed):
        said[typed] = True
    return [
        Feedback(text=text, role=role or GENERAL, from_prompt=True, unsure=unsure)
        for text, unsure in said.items()
    ]


def notice(heard: Sequence[Feedback], lessons: Mapping[str, Lesson]) -> str:
    """Tell the person of each rule that these make, with the command that undoes it."""
    lines = []
    for said in (it for it in heard if not it.unsure):
        for signal in (it for it in detection.detect(said.text) if it.kind == "correction"):
            text = one_line(signal.text, instructions.TEXT_BYTES)
            id = instructions.id_for(said.role or GENERAL, text)
            if id in lessons and lessons[id].is_banned:
                continue
            if signal.confidence == "HIGH":
                lines.append(
                    f'reknit recorded the standing rule "{text}" To undo it: reknit lessons revoke {id}'
                )
            else:
                undo = f"To stop that: reknit proposals reject {proposals.ids_for(id)[0]}"
                lines.append(f'reknit noted "{text}", which becomes a rule if you keep saying it. {undo}')
    return "\n".join(lines)


def _standalone_text(signal: detection.Signal) -> str:
    """Return a correction that still reads as one by itself, which may take a leading "No"."""
    text = signal.text
    wordings = [text, f"No, {text[0].lower()}{text[1:]}"]
    heard = {
        it: {found[:2] for found in detection.detect(it) if found.kind == "correction"} for it in wordings
    }
    alike = [it for it in wordings if signal[:2] in heard[it]]
    return next(iter(alike or [it for it in wordings if heard[it]]), text)
