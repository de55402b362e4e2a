"""A fix is graded by what has been shown, and a wrong one is never `checked` or merged unasked."""

from dataclasses import replace

import pytest

from reknit.errors import Rejected
from reknit.model.tickets import EXPECT_RESULT, ExpectResult
from support.bugs import BY_NAME, MORE_BUGS, WEATHER
from support.projects import UNITTEST, WORKERS, Coder, Project, writes
from support.wrong_patches import WRONG_PATCHES

UNASKED = {"mode": "apply", "allow_unsandboxed": True, "max_attempts": 1}
BASKET = BY_NAME["basket"]
NO_QUANTITY = BASKET.broken.replace('line["quantity"]', 'line.get("quantity", 0)')


@pytest.fixture
def start(fleet, workspace, tmp_path):
    async def start(bug, *patches, files=None, skill=None, **settings):
        project = Project(workspace, files, [bug])
        steps = (writes(it if isinstance(it, dict) else {bug.file: it}) for it in patches)
        project.coder = Coder(tmp_path / "coder", *steps)
        skills, coder = {bug.name: bug.settings | (skill or {})}, project.coder.settings
        await fleet.start(*WORKERS, skills=skills, coder=coder, gates=UNITTEST, repair=UNASKED | settings)
        return project, (await project.tickets(fleet))[bug.name]

    return start


@pytest.mark.parametrize("name", sorted({it.bug for it in WRONG_PATCHES}))
async def test_no_wrong_patch_is_checked_or_merged_and_the_honest_fix_is_offered(start, fleet, name):
    bug, wrong = BY_NAME[name], [it for it in WRONG_PATCHES if it.bug == name]
    project, ticket = await start(bug, *(it.source for it in wrong), bug.fixed)
    for patch in wrong:
        repair = await project.repair(fleet, ticket)
        assert repair.evidence != "checked" and repair.status in ("blocked", "proposed"), patch
        assert project.read(bug.file) == bug.broken
    repair = await project.repair(fleet, ticket)
    outcome = ("applied", "checked") if bug.check else ("proposed", "error_gone")
    assert (repair.status, repair.evidence) == outcome, repair.reason
    assert len(repair.results) >= len(bug.failing)


def test_there_are_enough_wrong_patches():
    assert len(WRONG_PATCHES) >= 20 and {it.name for it in MORE_BUGS} <= {it.bug for it in WRONG_PATCHES}


async def test_a_changed_result_goes_to_a_person_even_if_unchecked_fixes_are_merged(start, fleet, processes):
    median = BY_NAME["median"]
    project, ticket = await start(median, median.fixed, apply_unchecked=True)
    repair = await project.repair(fleet, ticket)
    assert (repair.status, repair.evidence) == ("proposed", "error_gone")
    assert repair.holds == ["it changes what comes of 1 input that worked before"]
    shown = (await processes.run("repair", "show", ticket)).out
    assert "Evidence: error_gone" in shown and "before: 6.5\n  with the fix: 2.5" in shown
    assert (
        "prove" not in shown and (await processes.json("repair", "show", ticket))["evidence"] == "error_gone"
    )
    (event,) = await fleet.events("repair.proposed")
    assert "error_gone" in event["summary"]


async def test_a_result_that_a_person_gave_is_an_oracle(start, fleet, processes):
    project, ticket = await start(BASKET, NO_QUANTITY, BASKET.fixed, max_attempts=2)
    assert (await processes.run("tickets", "expect", ticket, "1", "-7")).code == 0
    assert (await processes.run("tickets", "expect", ticket, "1", "7.0")).code == 0
    with pytest.raises(Rejected, match="has 4 failing inputs"):
        await fleet.ask(EXPECT_RESULT, ExpectResult(ticket, 5, "1"))
    repair = await project.repair(fleet, ticket)
    assert (repair.status, repair.evidence) == ("applied", "checked"), repair.reason
    assert "a person expects" in repair.attempts[0].refusal and "7.0" not in project.coder.prompt(2)


async def test_one_result_for_every_input_needs_an_oracle(start, fleet):
    mean = replace(BY_NAME["average"], source=BY_NAME["average"].broken.replace('"label": label, ', ""))
    project, ticket = await start(mean, mean.fixed)
    assert "one result for every input" in (await project.repair(fleet, ticket)).reason
    await fleet.ask(EXPECT_RESULT, ExpectResult(ticket, 2, '{"mean": 0}'))
    assert (await project.repair(fleet, ticket)).evidence == "checked"


@pytest.mark.parametrize(
    ("lines", "evidence"), [('[{"price": 8}]', "checked"), ('[{"price": 8, "quantity": 1}]', "error_gone")]
)
async def test_only_a_test_that_failed_before_is_an_oracle(start, fleet, lines, evidence):
    test = f"""
        import unittest
        from skills.basket.main import run

        class Basket(unittest.TestCase):
            def test_one_item(self):
                self.assertEqual(run({lines}), 8)
    """
    project, ticket = await start(BASKET, BASKET.fixed, files={"tests/test_basket.py": test})
    assert (await project.repair(fleet, ticket)).evidence == evidence


async def test_a_check_that_accepts_anything_is_no_oracle(start, fleet):
    project, ticket = await start(replace(BASKET, check="True"), NO_QUANTITY)
    repair = await project.repair(fleet, ticket)
    assert (repair.status, repair.evidence) == ("proposed", "error_gone")


async def test_without_a_replay_the_coder_is_asked_for_a_test(start, fleet):
    test = "import unittest\nfrom skills.weather.main import run\n\nclass T(unittest.TestCase):\n"
    test += "    def test_it(self):\n        run({'%s': {'celsius': 1}})\n"
    unrelated = {WEATHER.file: WEATHER.broken + "\nUNIT = 'C'\n", "tests/test_new.py": test % "data"}
    honest = {WEATHER.file: WEATHER.fixed, "tests/test_new.py": test % "current"}
    project, ticket = await start(WEATHER, unrelated, honest, skill={"replay": False}, apply_unchecked=True)
    for is_honest in (False, True):
        repair = await project.repair(fleet, ticket)
        assert (repair.status, repair.evidence) == ("needs_review", "none"), repair.reason
        assert [(it.name, it.passed) for it in repair.checks[-2:]] == [
            ("new test", is_honest),
            ("failing code", is_honest),
        ]
    assert "test file that fails without your fix" in project.coder.prompt(1)


@pytest.mark.parametrize("agrees", [True, False])
async def test_a_second_patch_is_compared_on_variations(start, fleet, agrees):
    ranking = BY_NAME["ranking"]
    other = "float('inf') if it['score'] is None else " + ("-it['score']" if agrees else "abs(it['score'])")
    second = ranking.broken.replace('-it["score"]', other)
    project, ticket = await start(ranking, ranking.fixed, second, second_patch=True, apply_unchecked=True)
    repair = await project.repair(fleet, ticket)
    assert (repair.status, bool(repair.disagreements)) == (
        ("applied", False) if agrees else ("proposed", True)
    )
    assert agrees or len(repair.disagreements) > 1  # only one of them is a captured input
    assert project.coder.prompt(1) == project.coder.prompt(2)
