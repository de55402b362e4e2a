import pytest

from reknit.diagnosis import Blame
from reknit.model.ledger import ErrorCount, Evidence, Failure, SkillRecord
from reknit.model.tickets import SetStatus
from reknit.settings import MonitorConfig
from reknit.util.times import DAY
from reknit_services.tickets import rules

NOW = 1_800_000_000.0
CONFIG = MonitorConfig(auto_ticket_threshold=3, retention_days=30)
ERROR = {"kind": "unknown", "error_type": "KeyError", "error_message": "'data'"}


def facts(count=3, *, expected=0, successes=100, fault="skill", now=NOW, quarantined=False, **more):
    blame = Blame(fault, "because", "bug")
    error = ErrorCount("deterministic", 2, NOW, now, now, "seen", count, expected, blame=blame)
    record = SkillRecord("fetch", successes=successes, deterministic=count, expected=expected)
    record.errors["abc"] = error
    evidence = Evidence(
        "fetch", "abc", **ERROR, traceback="", exit_code=None, environment=None, source=None, version=None,
        inputs=[], check_at=0,
    )  # fmt: skip
    return rules.Facts(record, evidence, CONFIG, now, quarantined, **more)


def failure(ts, version="v2", expected=False):
    return Failure(
        fingerprint="abc", error_class="deterministic", **ERROR, expected=expected, node="a", version=version,
        ts=ts, count=1,
    )  # fmt: skip


def opened(**more):
    return rules.review(None, facts(**more)).state


def closed(status, **more):
    return rules.set_status(opened(), SetStatus("T-abc", status, **more), NOW + 10, 30 * DAY).state


def tags(change):
    return [event.__struct_config__.tag for event in change.effects]


def test_a_ticket_opens_at_the_threshold_and_follows_from_the_errors_first_event():
    assert rules.review(None, facts(2)) is None
    change = rules.review(None, facts(3))
    (event,) = change.effects
    assert event.summary == "LOW ticket T-abc for fetch opened: 3 occurrences of KeyError: 'data'"
    assert (event.cause, change.state.event) == ("seen", event.id)
    assert (change.state.status, change.state.expires_at) == ("open", NOW + 30 * DAY)


def test_callers_mistakes_do_not_count_towards_the_threshold():
    assert rules.review(None, facts(10, expected=8)) is None
    assert opened(count=10, expected=7).occurrences == 3


def test_an_error_that_caused_a_quarantine_gets_its_ticket_at_once():
    assert opened(count=1, blamed=True, quarantined=True).priority == "CRITICAL"


@pytest.mark.parametrize(
    ("count", "successes", "priority"),
    [
        (4, 100, "LOW"),
        (5, 100, "MEDIUM"),
        (9, 100, "MEDIUM"),
        (10, 100, "HIGH"),
        (3, 3, "LOW"),
        (3, 2, "HIGH"),
    ],
)
def test_priority_follows_the_count_and_the_failure_rate(count, successes, priority):
    assert opened(count=count, successes=successes).priority == priority


def test_only_a_new_priority_is_announced_and_the_same_facts_change_nothing():
    assert rules.review(opened(), facts()) is None
    quiet = rules.review(opened(), facts(4, now=NOW + DAY))
    assert (quiet.effects, quiet.state.occurrences, quiet.state.opened_at) == ((), 4, NOW)
    assert quiet.state.expires_at == NOW + 31 * DAY
    assert tags(rules.review(quiet.state, facts(5))) == ["ticket.reprioritized"]


@pytest.mark.parametrize("fault", ["caller", "dependency"])
def test_an_error_that_is_not_the_skills_fault_has_no_pending_ticket(fault):
    assert rules.review(None, facts(50, fault=fault, blamed=True)) is None
    ticket = rules.review(opened(), facts(fault=fault)).state
    assert (ticket.status, ticket.note) == ("resolved", f"its error is the {fault}'s fault: because")


def test_a_resolved_ticket_regresses_when_its_error_returns_after_the_fix():
    ticket = closed("resolved", note="fixed", fixed_versions=["v1"])
    change = rules.review(ticket, facts(4, now=NOW + 20, failures=[failure(NOW + 11)]))
    assert tags(change) == ["ticket.regressed"]
    assert (change.state.status, change.state.note, change.state.opened_at) == ("regressed", None, NOW)


@pytest.mark.parametrize(
    "late",
    [failure(NOW + 10), failure(NOW + 11, version="v1"), failure(NOW + 11, expected=True)],
    ids=["before the fix", "on the replaced version", "a caller's mistake"],
)
def test_other_failures_are_no_regression(late):
    ticket = closed("resolved", fixed_versions=["v1"])
    assert rules.review(ticket, facts(4, now=NOW + 20, failures=[late])) is None


def test_an_ignored_ticket_stays_ignored_and_is_never_forgotten():
    ticket = closed("ignored")
    assert rules.review(ticket, facts(99, blamed=True, failures=[failure(NOW + 99)])) is None
    assert rules.review(ticket, facts(fault="caller")) is None
    assert rules.expire(ticket, NOW + 9999 * DAY, None) is None


def test_a_quiet_ticket_is_resolved_and_forgotten_90_days_later():
    assert rules.expire(opened(), NOW + 30 * DAY - 1, None) is None
    change = rules.expire(opened(), NOW + 30 * DAY, None)
    assert tags(change) == ["ticket.resolved"]
    assert rules.expire(change.state, NOW + 120 * DAY - 1, None) is None
    assert rules.expire(change.state, NOW + 120 * DAY, reprieve=DAY).state is None


def test_a_quarantined_skills_ticket_stays_open_since_its_error_cannot_return():
    change = rules.expire(opened(), NOW + 30 * DAY, reprieve=DAY)
    assert (change.state.status, change.state.expires_at, change.effects) == ("open", NOW + 31 * DAY, ())


def test_a_reopened_ticket_expires_again_and_keeps_its_note():
    later = NOW + 29 * DAY
    ticket = rules.set_status(
        closed("resolved"), SetStatus("T-abc", "open", "look again"), later, 30 * DAY
    ).state
    assert rules.set_status(ticket, SetStatus("T-abc", "open"), later, 30 * DAY) is None
    assert ticket.expires_at == later + 30 * DAY
    assert rules.review(ticket, facts(5)).state.note == "look again"
