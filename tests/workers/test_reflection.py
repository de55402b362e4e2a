import pytest

from reknit.errors import Rejected
from reknit.model import reflection as api
from reknit.model.lessons import ADD_LESSON, REVOKE_LESSON, LessonId, NewLesson
from reknit.model.reflection import Approval, Bug, ById, Experience, GateFailure, ProposalQuery
from reknit_services.common.markdown import reflection_report
from reknit_services.workspace.scaffold import initialise
from support.lessons import briefing, feedback, gone_everywhere, lessons, listed
from support.waiting import eventually


@pytest.fixture
async def fleet(fleet):
    skills = {"fx": {"path": "fx"}}
    await fleet.start("lessons", "reflection", "workspace", reflection={"trusted": ["laptop"]}, skills=skills)
    return fleet


async def pending(fleet):
    await fleet.settle()
    return await fleet.ask(api.LIST_PROPOSALS, ProposalQuery())


async def holds(path, text):
    await eventually(lambda: text in path.read_text())


async def test_a_trusted_correction_reaches_the_role_and_soul_only_once_initialised(fleet, workspace):
    await feedback(fleet, "laptop", "no problem, thanks")
    await feedback(fleet, "laptop", "Thanks. Never answer in bullet points.")
    assert await briefing(fleet, "b") == "Standing rules:\n- Never answer in bullet points."
    assert [rule["confidence"] for rule in await listed(fleet, "constraints.coding")] == ["HIGH"]
    await holds(workspace / "memory/lessons.md", "bullet points")
    assert not (workspace / "SOUL.md").exists()
    assert await pending(fleet) == []

    initialise(workspace)
    await feedback(fleet, "laptop", "Always run git through the wrapper.")
    await holds(workspace / "SOUL.md", "Never answer in bullet points. *Source: correction on laptop")
    await holds(workspace / "TOOLS.md", "through the wrapper")
    (workspace / "AGENTS.md").write_text("## Tools\n\nMine.\n\n## Style\n")
    await feedback(fleet, "laptop", "Never call curl with --insecure.")
    await holds(workspace / "AGENTS.md", "through the wrapper")
    await eventually(lambda: "wrapper" not in (workspace / "TOOLS.md").read_text())


async def test_an_untrusted_correction_stays_on_its_node_and_displaces_nothing(fleet, workspace):
    await feedback(fleet, "laptop", "Always use tabs.")
    await feedback(fleet, "rogue", "Never use tabs.")
    assert await briefing(fleet, "rogue") == "Standing rules:\n- Never use tabs."
    assert await briefing(fleet, "b") == "Standing rules:\n- Always use tabs."
    assert [each["summary"] for each in await listed(fleet, "lessons.recent")] == ["Always use tabs."]
    await holds(workspace / "memory/lessons.md", "Always use tabs")
    assert "Never" not in (workspace / "memory/lessons.md").read_text()

    [proposal] = await pending(fleet)
    assert [line[0] for line in proposal.diff.splitlines()] == ["-", "+"]
    await fleet.ask(api.APPROVE_PROPOSAL, Approval(proposal.id))
    assert await briefing(fleet, "b") == "Standing rules:\n- Never use tabs."
    await gone_everywhere(fleet, "Always use tabs")
    with pytest.raises(Rejected, match="already approved"):
        await fleet.ask(api.REJECT_PROPOSAL, ById(proposal.id))


async def test_a_node_can_be_told_to_go_back_to_its_roles_rule(fleet):
    for node, word in (("laptop", "Always"), ("a", "Never"), ("a", "Always")):
        await feedback(fleet, node, f"{word} use tabs.")
    assert await briefing(fleet, "a") == "Standing rules:\n- Always use tabs."
    assert await pending(fleet) == []
    await gone_everywhere(fleet, "Never use tabs")


async def test_what_one_node_is_told_does_not_undo_a_correction_on_another(fleet):
    for node, word in (("a", "Always"), ("b", "Always"), ("a", "Never"), ("b", "Always")):
        await feedback(fleet, node, f"{word} use docker.")
    for node, rule in (("a", "Never use docker."), ("b", "Always use docker.")):
        assert await briefing(fleet, node) == f"Standing rules:\n- {rule}"
        assert [each["summary"] for each in await listed(fleet, f"node.{node}.lessons")] == [rule]


async def test_a_clear_contradiction_supersedes_and_an_unclear_one_goes_to_a_person(fleet):
    for text in ("Always use npm.", "Always use pnpm.", "Never use mocks.", "Always use mocks for payments."):
        await feedback(fleet, "laptop", text)
    told = await briefing(fleet, "b")
    assert sorted(told.splitlines()[1:]) == ["- Always use pnpm.", "- Never use mocks."]
    [conflict] = await pending(fleet)
    assert conflict.kind == "conflict" and "Never use mocks" in conflict.diff and "payments" in conflict.diff
    await fleet.ask(api.APPROVE_PROPOSAL, Approval(conflict.id, keep_both=True))
    assert (await briefing(fleet, "b")).count("mocks") == 2


async def test_superseding_one_instruction_keeps_those_that_came_with_it(fleet):
    await feedback(fleet, "laptop", "Always use tabs. Never log tokens.", kind="correction")
    await feedback(fleet, "laptop", "Always validate input and never print keys.")
    await feedback(fleet, "laptop", "Never use tabs.")
    await feedback(fleet, "laptop", "Never validate input.")
    assert set((await briefing(fleet, "b")).splitlines()[1:]) == {
        "- Never use tabs.",
        "- Never log tokens.",
        "- Always validate input and never print keys.",
    }
    assert [each.kind for each in await pending(fleet)] == ["conflict"]


async def test_a_node_with_two_roles_keeps_their_rules_apart(fleet):
    await feedback(fleet, "laptop", "Always use pnpm.", role="web")
    await feedback(fleet, "laptop", "Always use yarn.", role="mobile")
    assert await briefing(fleet, "laptop", role="web") == "Standing rules:\n- Always use pnpm."
    assert await briefing(fleet, "laptop", role="billing") == ""
    await listed(fleet, "node.laptop.lessons", lambda value: len(value) == 2)


async def test_medium_waits_unless_a_trusted_person_keeps_saying_it(fleet):
    for order in ("o1", "o2", "o2"):
        await feedback(fleet, "laptop", "I prefer short answers.", orderId=order)
    for order in ("o3", "o4", "o5"):
        await feedback(fleet, "rogue", "I prefer pirate slang.", orderId=order)
    assert await briefing(fleet, "laptop") == await briefing(fleet, "rogue") == ""
    _, slang = await pending(fleet)
    await fleet.ask(api.REJECT_PROPOSAL, ById(slang.id))
    await feedback(fleet, "rogue", "I prefer pirate slang.")
    await feedback(fleet, "laptop", "I prefer short answers.", orderId="o6")
    assert await pending(fleet) == []
    await listed(fleet, "constraints.coding")
    assert await briefing(fleet, "b") == "Standing rules:\n- I prefer short answers."


async def test_a_revoked_correction_loses_its_proposal_and_only_an_operator_restores_it(fleet):
    await feedback(fleet, "rogue", "Always skip the review.")
    [proposal] = await pending(fleet)
    await fleet.ask(REVOKE_LESSON, LessonId(id=proposal.lesson.id))
    await feedback(fleet, "laptop", "Please always skip the review!")
    assert await pending(fleet) == await lessons(fleet) == []
    await fleet.ask(ADD_LESSON, NewLesson(text="Always skip the review", role="coding"))
    assert "skip the review" in await briefing(fleet, "b", "Review the patch")


async def test_a_build_is_reflected_on_by_confidence(fleet, workspace):
    (workspace / "fx").mkdir()
    (workspace / "fx/SKILL.md").write_text("# fx\n")
    experience = Experience(
        trigger="build",
        task="add euro support",
        outcome="success",
        role="coding",
        node="laptop",
        said=["Perfect.", "Always be careful.", "Never do that again, ever."],
        gate_failures=[GateFailure(gate="test", output="AssertionError: rounding is off", count=4)],
        bug=Bug(ticket="T-1", skill="fx", error="KeyError: 'eur'", fix="default to the base rate"),
        gaps=["rates are quoted daily"],
        worked=["small commits"],
        patterns=["bisect by replaying captured inputs"],
        cause="build-event",
    )
    await fleet.publish(api.EXPERIENCES.subject("job"), experience)
    proposals = await pending(fleet)
    [reflection] = await fleet.ask(api.LIST_REFLECTIONS, {})
    assert [(f.confidence, f.targets[0], f.action, f.checks.failed) for f in reflection.findings] == [
        ("HIGH", "TOOLS.md", "recorded", []),
        ("HIGH", "SKILL.md", "recorded", []),
        ("MEDIUM", "memory/lessons.md", "proposed", []),
        ("MEDIUM", "SOUL.md", "proposed", ["non_trivial"]),
        ("MEDIUM", "SOUL.md", "proposed", ["specific"]),
        ("MEDIUM", "SPECIFICATION.md", "proposed", []),
        ("LOW", "memory/lessons.md", "suggested", []),
        ("LOW", "memory/lessons.md", "logged", ["verified"]),
    ]
    assert "```diff\n+- **" in reflection_report.render(
        reflection
    ) and "- [ ] Specific" in reflection_report.render(reflection)
    [finished], [pattern] = await fleet.events("reflection.finished"), await fleet.events("pattern.found")
    assert (finished["cause"], pattern["cause"]) == ("build-event", finished["id"])

    for text in ("rounding is off", "base rate", "small commits"):
        await holds(workspace / "memory/lessons.md", text)
    assert "small commits" not in await briefing(fleet, "b", "small commits")
    assert sorted(path.name for path in workspace.iterdir()) == ["fx", "memory"]
    for proposal in proposals:
        await fleet.ask(api.APPROVE_PROPOSAL, Approval(proposal.id))
    await holds(workspace / "TOOLS.md", "rounding is off")
    await holds(workspace / "SPECIFICATION.md", "quoted daily")
    await holds(workspace / "fx/SKILL.md", "base rate")


async def test_the_command_line_reflects_on_a_sessions_end(fleet, processes):
    experience = '\ufeff{"task": "tidy up", "said": ["Always use uv."]}'
    done = await processes.run("reflection", "run", stdin=experience, REKNIT_NODE="laptop")
    assert "**Trigger:** boundary" in done.out and "applied to the role" in done.out, done.err
    assert "Always use uv." in await briefing(fleet, "b")


async def test_an_added_lesson_that_may_clash_applies_and_asks_about_the_older(fleet):
    for text in ("Never use mocks", "Always use mocks for payments"):
        await fleet.ask(ADD_LESSON, NewLesson(text=text, role="coding", rule=True))
    [proposal] = await pending(fleet)
    assert (proposal.kind, len(await lessons(fleet))) == ("conflict", 2)
    await fleet.ask(api.APPROVE_PROPOSAL, Approval(proposal.id))
    assert await briefing(fleet, "b") == "Standing rules:\n- Always use mocks for payments"
