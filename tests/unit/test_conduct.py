"""Which overheard prompts become rules: those about the agent's conduct, not about the product."""

import re
from pathlib import Path

import pytest

from reknit.diagnosis import Redactor
from reknit_services.common.feedback.detection import detect
from reknit_services.hooks.rules.corrections import find
from reknit_services.hooks.rules.payloads import Payload

_, NONE, RULES = (
    [line.replace("\\n", "\n") for line in part.splitlines()]
    for part in re.split(r"\[(?:none|rule)\]\n", (Path(__file__).parents[1] / "data/prompts.txt").read_text())
)


def applies(prompt):
    heard = find(Payload(hook_event_name="", prompt=prompt), None, Redactor(), has_model=False)
    return any(not it.unsure and detect(it.text)[-1].confidence == "HIGH" for it in heard)


def test_no_task_requirement_report_notice_or_saying_applies():
    assert len(NONE) > 400 and not list(filter(applies, NONE))


def test_plain_instructions_on_conduct_apply():
    assert len(RULES) > 100 and not [it for it in RULES if not applies(it)]


@pytest.mark.parametrize("text", ["Always encrypt backups at rest.", "Always greet customers by name."])
def test_another_matter_is_proposed_from_a_prompt_but_applies_as_feedback(text):
    (heard,) = find(Payload(hook_event_name="", prompt=text), None, Redactor(), has_model=False)
    assert heard.unsure and detect(text)[0].confidence == "HIGH"
