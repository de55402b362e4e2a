import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.model.circuits import Breaker
from reknit.model.ledger import CallBatch, Failure, Run
from reknit.settings import Settings
from reknit_services.breaker.rules import BreakerUpdate

ERRORS = [
    Failure(
        fingerprint=name,
        error_class=error_class,
        kind="unknown",
        error_type="Error",
        error_message=name,
        expected=False,
        node="a",
        version=None,
        ts=0,
        count=1,
    )
    for name, error_class in (("bug", "deterministic"), ("outage", "transient"))
]


class Skill:
    """A breaker and a clock."""

    def __init__(self, **monitor):
        self.breaker = Breaker("parse")
        self.settings = Settings.model_validate({"monitor": monitor})
        self.now = 1000.0
        self.events = []

    def operate(self, operation, *arguments):
        self.now += 0.001
        panel = BreakerUpdate(self.breaker, self.settings, self.now)
        result = operation(panel, *arguments)
        self.events += panel.events
        return result

    def call(self, error=None, node="a", times=1, ago=0, **flags):
        run = Run(node, self.now + 0.001 - ago, times, None, error, **flags)
        self.operate(BreakerUpdate.observe, [CallBatch(runs=[run], failures=ERRORS)])

    @property
    def view(self):
        return self.breaker.view()

    def happened(self, tag):
        return [event for event in self.events if event.__struct_config__.tag == tag]


def test_the_fifth_failure_opens_it_with_a_ticket():
    skill = Skill()
    skill.call("bug", times=4)
    assert skill.view.state == "closed"
    skill.call("bug")
    assert (skill.view.state, skill.view.ticket_id) == ("open", "T-bug")
    assert skill.view.retry_at == pytest.approx(skill.now + 600)
    assert skill.happened("alert.raised") == []


def test_a_transient_quarantine_is_an_alert_and_no_ticket():
    skill = Skill()
    skill.call("outage", times=4)
    skill.call("bug")
    assert (skill.view.state, skill.view.ticket_id) == ("open", None)
    assert [alert.kind for alert in skill.happened("alert.raised")] == ["outage"]


@pytest.mark.parametrize(("fail_rate", "state"), [(0.5, "closed"), (0, "open")])
def test_a_busy_skill_with_rare_failures_stays_closed_unless_the_rate_is_off(fail_rate, state):
    skill = Skill(fail_rate=fail_rate)
    for _ in range(20):
        skill.call(times=999)
        skill.call("bug")
    assert skill.view.state == state


def test_a_busy_skill_that_breaks_outright_opens():
    skill = Skill()
    skill.call(times=100_000)
    skill.call("bug", times=5)
    assert skill.view.state == "open"


def test_half_of_the_calls_failing_opens_it():
    skill = Skill()
    for _ in range(5):
        skill.call()
        skill.call("bug")
    assert "5 of 10 calls" in skill.view.reason


@pytest.mark.parametrize("flags", [{"expected": True}, {"ago": 301}])
def test_expected_and_old_failures_never_open_it(flags):
    skill = Skill()
    skill.call("bug", times=50, **flags)
    assert not skill.view.quarantined


def test_failures_leave_the_window():
    skill = Skill()
    skill.call("bug", times=4)
    skill.now += 301
    skill.call("bug", times=4)
    assert skill.view.state == "closed"


def test_spooled_failures_that_a_success_has_overtaken_do_not_open_it():
    skill = Skill()
    skill.call()
    skill.call("bug", times=5, ago=60)
    assert not skill.view.quarantined


def test_a_success_elsewhere_confines_the_quarantine_to_the_failing_nodes():
    skill = Skill()
    for _ in range(5):
        skill.call(node="b", times=100)
        skill.call("bug")
    assert (skill.view.state, list(skill.view.nodes)) == ("closed", ["a"])
    assert skill.view.blocks("a", skill.now) and not skill.view.blocks("b", skill.now)


def test_a_success_before_the_first_failure_spares_nobody():
    skill = Skill()
    skill.call(node="b")
    skill.call("bug", times=3)
    skill.call("bug", node="c", times=2)
    assert skill.view.state == "open"


def test_a_success_that_arrives_late_narrows_the_quarantine():
    skill = Skill()
    skill.call("bug")
    skill.now += 1
    skill.call("bug", times=4)
    skill.call(node="b", ago=0.5)
    assert (skill.view.state, list(skill.view.nodes)) == ("closed", ["a"])


def cooled():
    skill = Skill()
    skill.call("bug", times=5)
    skill.call()
    assert skill.view.state == "open" and not skill.operate(BreakerUpdate.claim, "a")
    skill.now += 600
    return skill


def test_one_probe_is_granted_and_its_success_leaves_a_clean_window():
    skill = cooled()
    assert [skill.operate(BreakerUpdate.claim, node) for node in "abc"] == [True, False, False]
    assert skill.view.state == "half_open"
    skill.call(probe=True)
    skill.call("bug", times=4)
    assert skill.view.state == "closed"


def test_a_failed_probe_starts_another_cooldown():
    skill = cooled()
    skill.operate(BreakerUpdate.claim, "b")
    skill.call("bug", node="b", probe=True)
    assert skill.view.state == "open"
    assert skill.view.retry_at == pytest.approx(skill.now + 600)


def test_a_probe_that_never_reports_loses_its_lease():
    skill = cooled()
    skill.operate(BreakerUpdate.claim, "a")
    skill.now = skill.breaker.due()
    skill.operate(BreakerUpdate.end_leases)
    assert skill.view.state == "open"
    assert skill.operate(BreakerUpdate.claim, "b")


def test_a_probe_from_a_slow_clock_counts():
    skill = cooled()
    skill.operate(BreakerUpdate.claim, "a")
    skill.call(probe=True, ago=900)
    assert skill.view.state == "closed"


def test_a_publisher_that_never_claims_can_still_close_it():
    skill = cooled()
    skill.call()
    assert skill.view.state == "closed"


STEPS = st.one_of(
    st.tuples(st.sampled_from([None, "bug", "outage"]), st.sampled_from(["a", "b", ""]), st.integers(1, 6)),
    st.sampled_from(["a", "b"]),
    st.floats(0, 700),
)


@given(st.lists(STEPS, max_size=40))
def test_whatever_happened_a_working_skill_gets_back_into_service(steps):
    skill = Skill()
    for step in steps:
        if isinstance(step, tuple):
            skill.call(*step)
        elif isinstance(step, str):
            skill.operate(BreakerUpdate.claim, step)
        else:
            skill.now += step
    skill.now += 601
    for node in "abab":
        assert skill.operate(BreakerUpdate.claim, node)
        skill.call(node=node, probe=True)
    assert not skill.view.quarantined


def test_an_outage_is_probed_after_15_seconds_doubling_up_to_the_cooldown():
    skill, waits = Skill(), []
    skill.call("outage", times=5)
    for _ in range(8):
        waits.append(round(skill.view.retry_at - skill.now))
        skill.now = skill.view.retry_at
        skill.call("outage", probe=True)
    assert waits == [15, 30, 60, 120, 240, 480, 600, 600]


def test_a_caller_that_never_returns_is_forgotten():
    skill = Skill()
    skill.call("outage", times=5, caller="chat", fault="dependency", basis="outage")
    assert list(skill.view.callers) == ["chat"] and not skill.view.quarantined
    skill.now = skill.breaker.due()
    skill.operate(BreakerUpdate.end_leases)
    assert (skill.view.callers, skill.breaker.due()) == ({}, None)
