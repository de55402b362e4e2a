import pytest
from msgspec.structs import replace

from reknit.errors import NotFound, Rejected
from reknit.model.change import Send
from reknit.model.lessons import TEACHINGS
from reknit.model.reflection import SUBMISSIONS, Bug, Experience, GateFailure, PatternFound
from reknit.util.times import DAY
from reknit_services.reflection.rules import findings, proposals

NOW = 1_800_000_000.0
RULE = "Always run the tests before you commit."
PREFERENCE = "I prefer tabs for indentation."


def reflect(*said, known=(), trusted=True, node="a", **more):
    experience = Experience(role="coding", node=node, said=list(said), **more)
    return findings.reflect("r", experience, {it.id: it for it in known}, trusted=trusted, now=NOW)


def sent(change, topic):
    return [it.body for it in change.effects if isinstance(it, Send) and it.topic is topic]


def taught(change):
    return [teaching.lesson for teaching in sent(change, TEACHINGS)]


def actions(change):
    return [(finding.confidence, finding.action) for finding in change.state.findings]


def proposal(text=PREFERENCE, **more):
    (found,) = sent(reflect(text, **more), SUBMISSIONS)
    return found


def pending(**more):
    return proposals.submit(None, proposal(**more), None, 3, NOW).state


def test_a_plain_correction_from_a_trusted_node_becomes_a_rule_for_its_role():
    change = reflect(RULE, RULE.lower())
    (lesson,) = taught(change)
    assert actions(change) == [("HIGH", "applied")] and not sent(change, SUBMISSIONS)
    assert lesson.approved and lesson.shared and lesson.standing and lesson.role == "coding"


def test_an_untrusted_node_teaches_only_itself_until_a_person_approves():
    change = reflect(RULE, trusted=False)
    assert [(it.shared, it.approved, it.nodes) for it in taught(change)] == [(False, False, ["a"])]
    assert [it.reason for it in sent(change, SUBMISSIONS)] == ["Its node is not trusted."]
    nameless = reflect(RULE, trusted=False, node=None)
    assert actions(nameless) == [("HIGH", "proposed")] and not taught(nameless)


def test_what_may_not_be_a_persons_word_is_only_proposed():
    change = reflect(RULE, unsure=True)
    assert actions(change) == [("MEDIUM", "proposed")] and not taught(change)


@pytest.mark.parametrize(
    ("text", "check"),
    [
        ("Use pnpm on line 12.", "reusable"),
        ("Write good code.", "non_trivial"),
        ("Never do that.", "specific"),
    ],
)
def test_a_correction_that_fails_a_check_is_not_applied_to_the_role(text, check):
    change = reflect(text, said_as="correction")
    assert change.state.findings[0].checks.failed == [check]
    assert [it.shared for it in taught(change)] == [False] and sent(change, SUBMISSIONS)


def test_a_revoked_lesson_is_not_taught_or_proposed_again():
    (lesson,) = taught(reflect(RULE))
    change = reflect(RULE, known=[replace(lesson, status="revoked")])
    assert actions(change) == [("HIGH", "ignored")] and len(change.effects) == 1


def test_small_talk_teaches_nothing():
    change = reflect("Can you look at the invoice page?")
    assert change.state.findings == []
    assert [it.summary for it in change.effects] == ["Reflected (boundary) and found 0 lessons"]


@pytest.mark.parametrize(
    ("count", "action", "status"), [(2, ("LOW", "logged"), "logged"), (3, ("HIGH", "recorded"), "active")]
)
def test_a_gate_must_fail_three_times_to_make_a_lesson(count, action, status):
    change = reflect(gate_failures=[GateFailure(gate="lint", output="NameError: x", count=count)])
    assert actions(change) == [action]
    assert [(it.status, it.approved) for it in taught(change)] == [(status, False)]


def test_an_open_bug_is_left_to_the_lessons_worker_and_its_fix_is_taught():
    bug = Bug(ticket="T-1", skill="fetch", error="KeyError: 'data'")
    assert actions(reflect(bug=bug)) == [("HIGH", "recorded")] and not taught(reflect(bug=bug))
    (lesson,) = taught(reflect(bug=replace(bug, fix="read current")))
    assert (lesson.skill, lesson.category) == ("fetch", "skill") and "read current" in lesson.text


def test_a_pattern_is_suggested_as_a_skill():
    change = reflect(patterns=["bump, tag, publish"])
    assert [it.pattern for it in change.effects if isinstance(it, PatternFound)] == ["bump, tag, publish"]


def test_the_thirty_most_confident_signals_are_kept():
    change = reflect(RULE, worked=[f"trick {number}" for number in range(50)], gaps=["ids are not unique"])
    assert [confidence for confidence, _ in actions(change)] == ["HIGH", "MEDIUM", *["LOW"] * 28]


def test_a_signal_that_comes_twice_counts_at_its_most_confident():
    failures = [GateFailure(gate="lint", output="NameError: x", count=count) for count in (3, 1)]
    for order in (failures, failures[::-1]):
        assert actions(reflect(gate_failures=order)) == [("HIGH", "recorded")]


def test_a_preference_is_approved_once_it_is_said_on_enough_different_occasions():
    state = pending(occasion="o1")
    for occasion in ("o1", "o2", "o2"):
        change = proposals.submit(state, proposal(occasion=occasion), None, 3, NOW)
        assert (change.state.status, change.effects) == ("pending", ())
    change = proposals.submit(change.state, proposal(occasion="o3"), None, 3, NOW)
    assert change.state.status == "approved" and sent(change, TEACHINGS)[0].approval


def test_an_untrusted_node_cannot_approve_a_preference_by_repeating_it():
    state = pending(trusted=False)
    for number in range(5):
        state = proposals.submit(state, proposal(trusted=False, occasion=f"o{number}"), None, 3, NOW).state
    assert state.status == "pending"


def test_a_rejected_proposal_is_not_asked_or_decided_again():
    rejected = proposals.reject(pending(), NOW).state
    assert proposals.submit(rejected, proposal(), None, 3, NOW) is None
    with pytest.raises(Rejected, match="already rejected"):
        proposals.approve(rejected, False, NOW)
    with pytest.raises(NotFound):
        proposals.reject(None, NOW)


@pytest.mark.parametrize(("keep_both", "replaced"), [(False, ["old"]), (True, [])])
def test_approval_dates_a_persons_lesson_and_replaces_its_rivals_unless_both_are_kept(keep_both, replaced):
    change = proposals.approve(replace(pending(), replaces=["old"]), keep_both, NOW + DAY)
    assert [(it.replaces, it.lesson.ts) for it in sent(change, TEACHINGS)] == [(replaced, NOW + DAY)]


@pytest.mark.parametrize(
    ("fields", "is_moot"), [({}, False), ({"approved": True}, True), ({"status": "revoked"}, True)]
)
def test_a_proposal_is_withdrawn_when_its_lesson_is_settled_another_way(fields, is_moot):
    state = pending()
    change = proposals.withdraw_if_moot(state, replace(state.lesson, **fields), NOW)
    assert (change and change.state.status) == ("withdrawn" if is_moot else None)


def test_an_undecided_proposal_is_withdrawn_after_90_days_and_forgotten_after_90_more():
    assert proposals.expire(pending(), NOW + 90 * DAY - 1) is None
    state = proposals.expire(pending(), NOW + 90 * DAY).state
    assert state.status == "withdrawn" and proposals.expire(state, NOW + 180 * DAY).state is None
