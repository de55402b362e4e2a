import pytest

from reknit.model import input_traits
from reknit.model.change import Message, Position
from reknit.model.health import Summary
from reknit.model.ledger import CallBatch, Failure, SkillRecord
from reknit.model.timeline import Period
from reknit.settings import Settings
from reknit.util.times import DAY, HOUR
from reknit_services.analyst import rules

NOW = 1_800_000_000.0


def skill(today, yesterday=0, name="fetch", now=NOW, **more):
    hour = int(now // HOUR)
    hours = {(hour - 23) * HOUR: Period(today, today), (hour - 24) * HOUR: Period(yesterday, yesterday)}
    return SkillRecord(name, deterministic=today + yesterday, periods=hours, **more)


def failure(event, faults, expected=False):
    return Failure(
        fingerprint=event, error_class="deterministic", kind="unknown", error_type="E", error_message="",
        expected=expected, node="a", version=None, ts=NOW, count=1, faults=faults, event=event,
    )  # fmt: skip


def batch(*failures, failing=(), passing=()):
    body = CallBatch(
        failures=list(failures), failing=input_traits.of(failing), passing=input_traits.of(passing)
    )
    return [Message("fetch", body, NOW, Position("analyse", 1, 1))]


def correlations(failing, passing):
    return rules.correlations(
        rules.add_batches(None, batch(failing=failing, passing=passing), skill(0), NOW).state
    )


@pytest.mark.parametrize(
    ("today", "yesterday", "alerts"),
    [(0, 0, False), (4, 0, False), (5, 0, True), (9, 5, False), (10, 5, True)],
)
def test_a_velocity_alert_needs_five_errors_and_twice_the_day_before(today, yesterday, alerts):
    assert bool(rules.velocity(skill(today, yesterday), NOW)) is alerts


def test_a_velocity_alert_gives_both_days_counts():
    start = "fetch had 1,200 errors in the last 24 hours"
    assert rules.velocity(skill(1200, 3), NOW).summary == f"{start}, up from 3 the day before"
    assert rules.velocity(skill(1200), NOW).summary == f"{start}, and none the day before"


def test_an_alert_is_raised_once_a_day_and_follows_from_the_commonest_error():
    failures = batch(failure("rare", 1), failure("common", 8), failure("mistake", 99, expected=True))
    first = rules.add_batches(None, failures, skill(9), NOW)
    assert [(alert.kind, alert.cause) for alert in first.effects] == [("velocity", "common")]
    for now, alerts in ((NOW + DAY - 1, 0), (NOW + DAY, 1)):
        assert len(rules.add_batches(first.state, failures, skill(9, now=now), now).effects) == alerts


def test_callers_mistakes_raise_no_alert():
    assert rules.add_batches(None, batch(failure("mistake", 9, expected=True)), skill(9), NOW).effects == ()


def test_the_value_that_goes_with_failure_is_found_and_one_that_all_calls_share_is_not():
    (found,) = correlations([{"city": "Oslo", "units": "C"}] * 3, [{"city": "Lima", "units": "C"}] * 5)
    assert (found.argument, found.failures, found.failure_share, found.success_share) == ("city", 3, 1, 0)
    assert "Oslo" in str(found)


def test_a_type_goes_with_failure_when_the_values_differ():
    (found,) = correlations([{"id": "1"}, {"id": "2"}, {"id": "3"}], [{"id": 1}, {"id": 2}])
    assert found.argument == "id" and "text" in str(found)


@pytest.mark.parametrize(
    ("failing", "passing"),
    [([1, 1], [2]), ([1, 1, 1], []), ([], [2]), ([1, 1, 1, 3, 4, 5, 6], [2]), ([1, 1, 1], [1, 1, 1, 2])],
    ids=["two failures", "no successes", "no failures", "under half the failures", "common in successes too"],
)
def test_weak_evidence_is_no_correlation(failing, passing):
    assert correlations([{"n": it} for it in failing], [{"n": it} for it in passing]) == []


def report(*records):
    return rules.report([(it, Summary.of(it, None, 1, Settings(), NOW)) for it in records], NOW)


def test_the_report_lists_the_ten_worst_failure_rates_and_leaves_out_callers_mistakes():
    failing = [skill(2, name=f"s{number}", successes=number) for number in range(12)]
    found = report(
        skill(50, name="misused", expected=50), *reversed(failing), skill(0, name="fine", successes=9)
    )
    assert [it.skill_name for it in found.top_offenders] == [f"s{number}" for number in range(10)]
    assert (found.total_skills, found.pending_tickets, found.velocity_alerts) == (14, 14, [])
    assert found.healthy + found.degraded == 14


def test_the_report_of_an_empty_fleet():
    found = report()
    assert (found.total_skills, found.top_offenders, found.skills) == (0, [], {})
