from copy import deepcopy

import pytest

from reknit.settings import Settings
from reknit.util.times import DAY, HOUR
from reknit_services.notifier import rules
from reknit_services.notifier.rules import Notice, PendingNotices

NOW = 1_800_000_000.0
SETTINGS = Settings.model_validate({"notify": {"gather_seconds": 5, "quiet_seconds": 60}}).notify


def notice(id="e0", type="circuit.opened", summary="fetch is quarantined", ts=NOW, **more):
    return Notice(id=id, type=type, ts=ts, name="fetch", summary=summary, **more)


def pending(count=1, **more):
    state = PendingNotices("hook")
    for number in range(count):
        state = rules.add(state, notice(f"e{number}", **more), NOW).state
    return state


def claim(state, now, sender="a"):
    return rules.claim(deepcopy(state), sender, SETTINGS, now)


def test_one_message_counts_each_kind_and_names_each_event():
    state = rules.add(pending(2), notice("x", "repair.proposed", "a fix\nwaits"), NOW).state
    ((title, body),) = rules.messages(state, 1900)
    assert title == "reknit: 2 quarantines, 1 approval"
    assert body.splitlines()[1:] == ["fetch is quarantined (reknit why e1)", "a fix waits (reknit why x)"]


def test_a_failed_probe_and_old_news_are_not_sent():
    assert rules.add(pending(0), notice(again=True), NOW) is None
    assert rules.add(pending(0), notice(ts=NOW - DAY - 1), NOW) is None


def test_a_storm_lists_the_latest_and_counts_the_rest():
    ((title, body),) = rules.messages(pending(1200), 1900)
    *listed, rest = body.splitlines()
    assert (title, rest) == ("reknit: 1,200 quarantines", "and 1,185 more; the console lists them")
    assert len(listed) == 15 and listed[-1].endswith("e1199)")


@pytest.mark.parametrize("max_length", [140, 160, 500, 1900])
@pytest.mark.parametrize("letter", ["x", "é", "語"])
def test_every_message_fits_the_services_limit(max_length, letter):
    state = pending(30, summary=letter * 1000)
    state.failures = 2
    assert max(len(title) + 2 + len(body) for title, body in rules.messages(state, max_length)) <= max_length


def test_shorter_messages_are_offered_after_two_failures():
    state = rules.failed(pending(3), NOW).state
    assert len(rules.messages(state, 1900)) == 1
    bodies = [body for _, body in rules.messages(rules.failed(state, NOW).state, 1900)]
    assert [body.count("reknit why") for body in bodies] == [3, 1, 0]


def test_sending_waits_for_more_news_and_for_the_quiet_time():
    assert claim(pending(0), NOW + DAY) is None
    assert claim(pending(), NOW + 4.9) is None and claim(pending(), NOW + 5)
    state = rules.delivered(pending(), pending(), NOW + 5).state
    state = rules.add(state, notice("next"), NOW + 6).state
    assert claim(state, NOW + 64) is None and claim(state, NOW + 65)


def test_one_replica_sends_until_its_claim_runs_out():
    state = rules.renew(claim(pending(), NOW + 5).state, "a", NOW + 8).state
    assert claim(state, NOW + 8 + rules.CLAIM_SECONDS - 0.1, "b") is None
    state = claim(state, NOW + 8 + rules.CLAIM_SECONDS, "b").state
    assert state.sender == "b" and rules.renew(state, "a", NOW + 15) is None


def test_what_arrives_while_a_message_is_on_its_way_goes_in_the_next():
    sent = claim(pending(2), NOW + 5).state
    state = rules.add(deepcopy(sent), notice("late", "alert.raised", "disk"), NOW + 6).state
    state = rules.delivered(state, sent, NOW + 7).state
    assert rules.messages(state, 1900) == [("reknit: 1 alert", "disk (reknit why late)")]
    assert claim(state, NOW + 67, "b")
    assert rules.delivered(deepcopy(state), state, NOW + 68).state.send_at is None


def test_retries_back_off_to_an_hour_and_news_brings_one_forward():
    state = pending()
    waits = [rules.failed(state, NOW).state.send_at - NOW for _ in range(2000)]
    assert waits[:4] == [1, 2, 4, 8] and waits[-1] == HOUR
    assert claim(state, NOW + 60) is None
    assert claim(rules.add(state, notice("new"), NOW).state, NOW + 60)


def test_a_destination_is_forgotten_a_week_after_the_last_replica_had_it():
    state = rules.mark_seen(None, "hook", "json", NOW).state
    assert rules.mark_seen(state, "hook", "json", NOW + rules.SEEN_SECONDS - 1) is None
    assert state.is_attended(NOW + 89) and not state.is_attended(NOW + 90)
    assert state.due() == NOW + 7 * DAY


@pytest.mark.parametrize(
    ("type", "fields", "page"),
    [
        ("circuit.opened", {"skill": "a/b", "ticket_id": "T-1"}, "/skills/a=2Fb"),
        ("incident.escalated", {"incident": "INC-1"}, "/incidents/INC-1"),
        ("repair.proposed", {"skill": "fetch", "ticket_id": "T-1"}, "/tickets/T-1"),
        ("proposal.opened", {"proposal": "p1"}, "/proposals?q=p1"),
        ("job.waiting", {"job": "j1"}, "/builds/j1"),
        ("evolution.blocked", {"evolution": "evo-1"}, "/evolutions/evo-1"),
        ("alert.raised", {"kind": "velocity"}, "/skills/fetch"),
        ("alert.raised", {"kind": "credit", "refs": ["f1"]}, "/find/f1"),
        ("alert.raised", {"kind": "capacity"}, "/fleet"),
        ("alert.raised", {}, "/why/e0"),
    ],
)
def test_each_line_links_to_its_page(type, fields, page):
    ((_, body),) = rules.messages(pending(type=type, **fields), 1900, "https://reknit.example")
    assert body.endswith(f" https://reknit.example{page}")
