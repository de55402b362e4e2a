import pytest

from reknit.errors import NotFound, Rejected
from reknit.model.change import Put, Send
from reknit.model.lessons import TEACHINGS, CountedOutcome, Lesson
from reknit.model.reflection import SUBMISSIONS
from reknit.settings import Settings
from reknit.util import times
from reknit.util.times import DAY
from reknit_services.digest.rules import days, documents

DATE = "2027-03-01"
NOON, MIDNIGHT = times.parse("2027-03-01T12:00:00Z"), times.parse("2027-03-02T00:00:00Z")
EMPTY, _ = days.summarise(DATE, [], {})


def lesson(id, **more):
    usual = {"role": "coding", "source": "report", "confidence": "MEDIUM", "outcome": "failed", "ts": NOON}
    return Lesson(id=id, text=f"Lesson {id}.", **usual | more)


def role_day(role, *outcomes):
    counted = [CountedOutcome(ts=NOON, outcome=outcome, lesson=id) for outcome, id in outcomes]
    return days.count(None, DATE, role, counted).state


def revise(document, *lessons, **settings):
    lesson_settings = Settings.model_validate({"lessons": {"promote_after": 3, **settings}}).lessons
    return documents.revise(document, "coding", lessons, lesson_settings, NOON)


def history(document):
    return [[point.lesson for point in version.points] for version in document.versions]


def sent(change):
    return [(it.topic, it.body.lesson.id) for it in change.effects if isinstance(it, Send)]


def test_a_digest_counts_only_its_own_day_and_puts_mistakes_first():
    lessons = {"bug": lesson("bug", count=500), "tip": lesson("tip", outcome="completed")}
    coding = role_day("coding", *[("completed", "tip")] * 3, ("completed", None), ("failed", "bug"))
    daily, mentions = days.summarise(DATE, [role_day("admin", ("refused", None)), coding], lessons)
    assert daily.summary.splitlines() == [
        "coding: 4 completed, 1 failed, 0 refused. (1x) Lesson bug. (3x) Lesson tip.",
        "admin: 0 completed, 0 failed, 1 refused.",
    ]
    assert (daily.count, mentions) == (6, ["bug", "tip"])


def test_a_revoked_or_deleted_lesson_is_counted_but_not_shown():
    day = role_day("coding", ("failed", "revoked"), ("failed", "deleted"))
    daily, mentions = days.summarise(DATE, [day], {"revoked": lesson("revoked", status="revoked")})
    assert (daily.roles["coding"].failed, daily.lessons, mentions) == (2, [], [])


def test_outcomes_past_the_limits_are_still_counted():
    flood = role_day("flood", *(("failed", f"l{number}") for number in range(2100)), ("failed", "l0"))
    assert (len(flood.lessons), flood.lessons["l0"]) == (2000, 2)
    daily, _ = days.summarise(
        DATE, [*(role_day(f"r{n}", ("completed", None)) for n in range(250)), flood], {}
    )
    assert (daily.count, len(daily.roles), next(iter(daily.roles))) == (2351, 200, "flood")


def test_a_day_with_no_orders_says_so():
    assert (EMPTY.count, EMPTY.summary) == (0, "No orders were reported.")


def test_a_day_is_written_at_midnight_even_if_it_was_written_early():
    day = days.touch(None, DATE, NOON).state
    assert day.due() == MIDNIGHT and days.touch(day, DATE, NOON + 1) is None
    day = days.write(day, EMPTY, [], day.touches, NOON).state
    assert day.due() == MIDNIGHT and days.forget(day) is None


def test_late_outcomes_have_a_day_written_again_even_if_they_come_during_the_write():
    day = days.write(None, EMPTY, [], 0, MIDNIGHT).state
    assert day.write_at is None
    day = days.touch(day, DATE, MIDNIGHT + 100).state
    read_at = day.touches
    assert day.due() == MIDNIGHT + 101
    day = days.touch(day, DATE, MIDNIGHT + 101).state
    day = days.write(day, EMPTY, [], read_at, MIDNIGHT + 102).state
    assert day.due() == MIDNIGHT + 103


def test_a_day_is_forgotten_with_its_public_key_after_a_year():
    day = days.write(days.open_day(None, DATE).state, EMPTY, [], 0, MIDNIGHT).state
    assert day.due() == MIDNIGHT + 365 * DAY and days.open_day(day, DATE) is None
    change = days.forget(day)
    assert change.state is None
    assert [(put.key, put.value) for put in change.effects] == [(("lessons_daily", DATE), None)]


def test_a_document_has_rules_then_mistakes_then_practices_and_changes_only_with_its_lessons():
    lessons = lesson("tip", outcome="completed", count=9), lesson("bug"), lesson("rule", standing=True)
    change = revise(None, *lessons)
    assert history(change.state) == [["rule", "bug", "tip"]]
    (put,) = [it for it in change.effects if isinstance(it, Put)]
    assert (
        "name: lessons-learned-coding" in put.value and "## Mistakes to avoid\n\n- Lesson bug." in put.value
    )
    assert revise(change.state, *reversed(lessons)) is None


@pytest.mark.parametrize(
    "other",
    [
        {"role": "admin"},
        {"status": "expired"},
        {"shared": False},
        {"transient": True},
        {"project": "p"},
        {"env": "e"},
    ],
    ids=str,
)
def test_a_document_leaves_out_what_is_not_lasting_and_for_its_whole_role(other):
    assert history(revise(None, lesson("a"), lesson("b", **other)).state) == [["a"]]


def test_a_recurring_mistake_is_proposed_as_a_rule_once():
    lessons = lesson("often", count=3), lesson("rare", count=2), lesson("tip", count=9, outcome="completed")
    change = revise(None, *lessons)
    assert sent(change) == [(SUBMISSIONS, "often")]
    assert revise(change.state, *lessons) is None
    assert sent(revise(None, *lessons, auto_promote=True)) == [(TEACHINGS, "often")]


def test_at_most_ten_are_proposed_at_once_and_the_rest_next_time():
    lessons = [lesson(f"l{number}", count=3) for number in range(12)]
    first = revise(None, *lessons)
    assert (len(sent(first)), len(sent(revise(first.state, *lessons)))) == (10, 2)


def two_versions():
    return revise(revise(None, lesson("a")).state, lesson("a"), lesson("b", count=2)).state


def test_a_retired_lesson_leaves_the_document_and_a_revoked_one_its_history_too():
    retired = documents.withdraw(two_versions(), lesson("a", status="fixed"), NOON).state
    assert history(retired) == [["a"], ["b", "a"], ["b"]]
    assert revise(retired, lesson("b", count=2)) is None
    revoked = documents.withdraw(retired, lesson("a", status="revoked"), NOON)
    assert (history(revoked.state), revoked.effects) == ([[], ["b"], ["b"]], ())
    assert documents.withdraw(revoked.state, lesson("a", status="revoked"), NOON) is None


def test_a_rollback_holds_until_the_lessons_change():
    document = documents.roll_back(two_versions(), "coding", None, NOON).state
    assert history(document)[-1] == ["a"]
    assert revise(document, lesson("a"), lesson("b", count=2)) is None
    assert history(revise(document, lesson("c")).state)[-1] == ["c"]


def test_ten_versions_are_kept_and_a_missing_one_is_named():
    with pytest.raises(NotFound, match="has no document yet"):
        documents.roll_back(None, "coding", None, NOON)
    document = revise(None, lesson("first")).state
    with pytest.raises(Rejected, match="no earlier version"):
        documents.roll_back(document, "coding", None, NOON)
    for number in range(11):
        document = revise(document, lesson(f"l{number}")).state
    with pytest.raises(NotFound, match="no version 2; versions 3 to 12 are kept"):
        documents.roll_back(document, "coding", 2, NOON)
