"""Calls that are taken together count as they would one by one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.diagnosis import Redactor
from reknit.model.calls import Call
from reknit.model.ledger import SkillRecord
from reknit.settings import Settings
from reknit_services.ledger.rules import call_counts, deduplication

NOW = 1_800_000_000.0

numbered_in_a_row = st.builds(
    lambda producer, first, length: [
        Call(ok=True, producer=producer, seq=first and first + n) for n in range(length)
    ],
    st.sampled_from([None, "a", "b"]),
    st.none() | st.integers(1015, 1030),  # around the end of a page
    st.integers(1, 12),
)
successes = st.builds(
    Call,
    ok=st.just(True),
    ts=st.sampled_from([NOW - 0.5, NOW - 0.25, NOW]),  # around the end of an hour
    node=st.sampled_from(["a", "a", "a", "b"]),
    duration_ms=st.sampled_from([None, 1.0, 7.5]),
    count=st.integers(1, 3),
    imported=st.sampled_from([False, False, False, True]),
)


@given(st.lists(st.lists(numbered_in_a_row, max_size=4), max_size=4))
def test_each_number_is_fresh_once(batches):
    account, seen = SkillRecord("parse"), set()
    for batch in batches:
        calls, fresh = [call for row in batch for call in row], []
        for call in calls:
            number = call.producer, call.seq
            if None in number or number not in seen:
                fresh.append(id(call))
            seen.add(number)
        assert list(map(id, deduplication.unseen(account, calls, {}))) == fresh


@given(st.lists(successes, min_size=1))
def test_successes_add_up_to_the_same(calls):
    together, singly = SkillRecord("parse"), SkillRecord("parse")
    batch, settings = call_counts.Batch({}, {}, Redactor(), NOW), Settings()
    call_counts.count(together, calls, batch, settings)
    for call in calls:
        call_counts.count(singly, [call], batch, settings)
    for number, hour in singly.periods.items():
        hour.total_ms = pytest.approx(hour.total_ms)
        assert together.periods[number] == hour
    assert (together.successes, together.last_success) == (singly.successes, singly.last_success)
