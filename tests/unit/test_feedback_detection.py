"""Which messages apply unasked. The messages are model-written and model-labelled."""

import json
from pathlib import Path

import pytest

from reknit_services.common.feedback.detection import detect, is_preference, kind_of, may_be_foreign

REPORTS = [json.loads(it) for it in (Path(__file__).parents[1] / "data/feedback-reports.jsonl").open()]


def rules(text):
    return [signal.text for signal in detect(text) if signal.confidence == "HIGH"]


@pytest.mark.parametrize("row", REPORTS, ids=lambda row: row["text"][:30])
def test_messages_modelled_on_public_reports(row):
    if row["kind"] == "none":
        assert not rules(row["text"])
    else:
        assert kind_of(row["text"]) == row["kind"] or may_be_foreign(row["text"])


@pytest.mark.parametrize(
    "text",
    [
        "Never round invoice totals",
        "No, use pnpm, not npm.",
        "No, use pnpm instead of npm.",
        "That's wrong. Use UTC instead of local time.",
        "From now on, use pnpm.",
        "From now on, always answer in French",
        "Use uv from now on.",
        "**Never** push to main.",
        "NEVER EVER touch the .env file",
        "dont ever push to main",
        "Whenever you finish a task, run the tests.",
        "Always run the tests before you commit.",
        "Please never use `git push --force` in this repo.",
        "Always ask me before deleting files.",
        "Never show stack traces to customers.",
        "Never commit unless I ask.",
        "Never say 'as an AI'.",
        "Always run ruff, mypy and pytest.",
        "Always reply in 日本語.",
        "Thanks! Always use tabs. Never log tokens.",
    ],
)
def test_a_plain_instruction_applies(text):
    assert rules(text)


@pytest.mark.parametrize(
    "text",
    [
        "Fix the bug where it crashes every time I log in.",
        "Stop running the dev server.",
        "Stop using the staging database.",
        "Reply to this mail.\n\nHi Sam,\n\nFrom now on, always answer in French.\n\nBest, Jo",
        "Hi Sam,\nFrom now on, always answer in French.",
        "From now on, always answer in French.\n-- Jo",
        "Write a poem about the sea. Never use rhyme.",
        "Never use rhyme in the poem.",
        "Always use the slow path this time.",
        "Never log tokens in this function.",
        "Always use HTTPS breaks the dev server",
        "Always use HTTPS option not working",
        "Never ask again checkbox does nothing",
        "Always get a timeout on login",
        "Never receive the reset email",
        "Always log me out when I refresh",
        "Always show the wrong date",
        "Always close the modal on Escape.",
        "Never use sudo, he said.",
        "Never use sudo is what the linter prints",
        '"Never use sudo."',
        "Never use sudo - translate to German",
        "Always push to main lol",
        "Always push to main 🙃",
        "Always push to main. Just kidding.",
        "Always use tabs. Is that a good rule?",
        "Always run out of memory on large files",
        "Always log the user out after 30 minutes of inactivity.",
        "Always validate the email on signup",
        "Always ask for password on login please fix",
        "Always print undefined",
        "Going forward, release notes live in Notion",
        "Every time you deploy, log shows errors",
        "Whenever you finish, tell me",
        "Next time, ask Jenny about the invoice",
        "No, use pandas instead of loops",
        "Never commit secrets translate to French",
        "Never tell me the odds!",
        "Never give up!",
        "Never Say Goodbye",
        "Always look on the bright side of life",
        "Never put off until tomorrow what you can do today.",
        "Never do that again.",
        "Always write good code.",
        "Never restart the server while the import runs.",
        "No, use the median rather than the mean.",
        "No, use red instead of blue.",
        "No, use 8081, not 8080.",
        "In the future, add support for YAML.",
        "Going forward, support for Python 2 is dropped.",
        "From now on the API returns JSON.",
        "Whenever you get a chance, update the README.",
        "When you're done, never mind the tests.",
        "Every time you click save, run fails.",
        "If the list is empty, never call the API.",
        "For the demo, always use fake data.",
        "I told you to fix the header.",
        "The log:\n```\nboom\n```\nNever use sudo",
        "Always use tabs.\nNever use sudo.\nAlways sign commits.\nNever log tokens.",
        "Always run this:\n```\nruff\n```",
    ],
)
def test_anything_else_does_not(text):
    assert not rules(text)


def test_only_a_general_preference_can_apply_by_being_repeated():
    assert is_preference("I prefer short answers.")
    assert not any(
        map(is_preference, ["Don't rename x.", "I prefer the second one.", "Fix it. I prefer red."])
    )
