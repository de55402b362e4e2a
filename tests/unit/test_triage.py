"""The ledger's timelines, histograms and spreads, and what is concluded from them."""

import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.client.recorder import Meter
from reknit.diagnosis import Redactor
from reknit.model import latency, timeline, triage
from reknit.model.calls import Call
from reknit.model.ledger import SkillRecord
from reknit.model.timeline import LAST_DAY, LAST_HOUR, RANGES
from reknit.settings import Settings
from reknit.util import codec
from reknit.util.times import DAY, HOUR
from reknit_services.common.lessons.known_bugs import cause_of
from reknit_services.ledger.rules import call_counts, errors

NOW = 1_800_000_000.0 + 1234


def ok(ago=0, **more):
    return Call(**{"ok": True, "ts": NOW - ago, "node": "a", **more})


def bug(ago=0, kind="KeyError", **more):
    return ok(ago, ok=False, error_type=kind, error_message="'data'", **more)


def counted(*calls, now=NOW, record=None):
    record, settings = record or SkillRecord("parse"), Settings()
    call_counts.count(record, calls, call_counts.prepare(record, calls, settings, Redactor(), now), settings)
    return record


def only_error(record):
    (error,) = record.errors.values()
    return record, error


@given(st.lists(st.integers(0, 20 * DAY), max_size=300), st.integers(0, DAY))
def test_coarsening_changes_no_range_and_bounds_the_timeline(ages, later):
    fine = {}
    for start in (timeline.start_of(NOW - age) for age in ages):
        fine[start] = fine.get(start, 0) + 1
    coarse = timeline.coarsened(fine, NOW)
    for span in RANGES.values():
        shown = ([sum(it) for it in span.steps(each, NOW + later).values()] for each in (fine, coarse))
        assert next(shown) == next(shown)
    full = dict.fromkeys(range(timeline.start_of(NOW - 20 * DAY), int(NOW + later), timeline.FINEST), 1)
    assert len(timeline.coarsened(full, NOW + later)) < timeline.MOST_PERIODS


@given(st.lists(st.floats(0.01, 1e6), min_size=100, max_size=100), st.integers(1, 50))
def test_a_percentile_is_within_13_percent(durations, times):
    histogram = {}
    latency.add(durations, 100 * times, histogram)
    found, exact = latency.percentiles(histogram), sorted(durations)
    assert (found.p50, found.p95, found.p99) == pytest.approx((exact[49], exact[94], exact[98]), rel=0.13)


def test_a_merged_call_keeps_its_slow_tail():
    record = counted(ok(count=1000, duration_ms=59, durations_ms=(10,) * 95 + (1000,) * 5))
    found = latency.percentiles(record.latency)
    assert (found.p50, found.p99) == pytest.approx((10, 1000), rel=0.13)


@pytest.mark.parametrize("rounds", [1, 50])
def test_the_client_sends_a_sample_of_durations_and_leaves_the_agents_random_numbers_alone(rounds):
    sent, state = [], random.getstate()
    meter = Meter(SimpleNamespace(record_successes=lambda call, *_, **__: sent.append(call)), None)
    meter.durations = ([0.001] * 50 + [2.0] * 50) * rounds
    meter.drain()
    (call,) = sent
    assert (call.count, len(call.durations_ms)) == (100 * rounds, min(100 * rounds, 200))
    assert set(call.durations_ms) == {1, 2000} and random.getstate() == state


@pytest.mark.parametrize(
    ("before", "lately", "calls_lately", "trend"),
    [(10, 12, 1000, None), (10, 60, 1000, "rising"), (10, 60, 6000, None), (1, 2, 1000, None)],
)
def test_an_old_error_rises_when_its_share_of_calls_does(before, lately, calls_lately, trend):
    past = [it for days in (5, 4, 3) for it in (ok(days * DAY, count=1000), bug(days * DAY, count=before))]
    record = counted(*past, ok(600, count=calls_lately), bug(600, count=lately))
    assert triage.trend(*only_error(record), LAST_HOUR, NOW) == trend


def test_an_error_is_new_only_in_the_range_in_which_it_began():
    record = counted(bug(3 * HOUR))
    assert [triage.trend(*only_error(record), it, NOW) for it in (LAST_HOUR, LAST_DAY)] == [None, "new"]


@pytest.mark.parametrize(
    ("other", "confined"),
    [
        (ok(10, node="b", version="1"), {"version": "2", "node": "a"}),
        (ok(DAY, node="b", version="1"), {"version": "2"}),  # that node has not been tried since
        (ok(10, version="2"), {}),
        (bug(10, node="b", version="1"), {}),
        (bug(10, node=None), {}),
    ],
)
def test_confinement_needs_somewhere_else_that_works(other, confined):
    record = counted(*[bug(60, version="2")] * 3, other)
    assert triage.confined_to(*only_error(record)) == confined


def test_what_was_counted_before_spreads_were_kept_is_neither_confined_nor_rising():
    record, error = only_error(counted(bug(3 * DAY, count=500, node="b")))
    error.spread = None
    counted(*[bug(60)] * 5, ok(node="c"), record=record)
    assert (triage.confined_to(record, error), triage.trend(record, error, LAST_HOUR, NOW)) == ({}, None)


@pytest.mark.parametrize(("first", "last", "count"), [(600, 60, 5), (DAY, 60, 1), (DAY, 3 * HOUR, 0)])
def test_an_error_with_no_timeline_still_counts_in_its_range(first, last, count):
    _, error = only_error(counted(bug(first, count=4), bug(last)))
    error.spread = None
    assert triage.occurrences(error, LAST_HOUR, NOW) == count


def test_a_record_stays_small_whatever_fails_where_and_holds_no_address():
    record = SkillRecord("parse")
    for number in range(30):
        calls = [
            bug(number * 9 * HOUR, f"Kind{chr(65 + n % 26)}{chr(65 + n // 26)}Error", node=f"node-{number}",
                version=f"v{number}", caller=f"user{number}@example.org", duration_ms=1.5**n % 1e6)
            for n in range(70)
        ]  # fmt: skip
        counted(*calls, record=record, now=NOW + number)
    spreads = [it.spread for it in record.errors.values() if it.spread]
    assert (len(record.errors), len(spreads)) == (70, 60)
    assert max(len(it.nodes) for it in spreads) == 20
    assert len(stored := codec.encode(spreads)) < 100_000 and b"@example.org" not in stored


def test_merging_adds_the_spreads_and_a_ruling_moves_only_that_errors_failures():
    record = counted(bug(2 * HOUR), bug(0, "TypeError", node="b"), bug(HOUR, "IndexError"))
    first, second, _ = record.errors
    errors.merge(record, second, first)
    assert record.errors[first].spread.nodes == {"a": 1, "b": 1}
    errors.overrule(record, first, "caller", record.errors[first].blame)
    assert [it.faults for _, it in sorted(record.periods.items())] == [0, 1, 0]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("loading\nerror: no such table\ncleaning up\ndone in 3s", "error: no such table"),
        ("fatal: bad ref\n1 failed, done in 3s", "fatal: bad ref / 1 failed, done in 3s"),
        ("a\nb\nthe quota is spent\ndone in 3s", "b / the quota is spent / done in 3s"),
        (
            'Traceback (most recent call last):\n  File "a.py", line 1, in f\nKeyError: 1\ndone in 3s',
            "KeyError: 1",
        ),
    ],
)
def test_the_cause_is_not_just_the_last_line(output, cause):
    assert cause_of(output) == cause
