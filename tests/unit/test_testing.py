import pytest

from reknit import BusUnavailable, MonitorConfig, SkillQuarantined, monitor_skill
from reknit.testing import OfflineMonitor


def parser(workspace, **config):
    monitor = OfflineMonitor(MonitorConfig(**config), workspace)
    return monitor, monitor_skill(monitor, "parse")(lambda text, password="": int(text))


def test_calls_are_kept_redacted_and_nothing_is_written(workspace, home):
    monitor, parse = parser(workspace)
    assert [parse("1") for _ in range(20)] == [1] * 20
    with pytest.raises(ValueError):
        parse("x", password="hunter2222")
    [failure] = monitor.failures("parse")
    assert (len(monitor.calls()), failure.error_type, failure.input_args["text"]) == (21, "ValueError", "x")
    assert "hunter2222" not in str(failure) and not home.exists()
    with pytest.raises(BusUnavailable, match="no workers"):
        monitor.get_skill_health("parse")


def test_failures_quarantine_and_a_probe_closes(workspace):
    monitor, parse = parser(workspace, fail_threshold=1, cooldown_seconds=0)
    with pytest.raises(ValueError):
        parse("x")
    assert monitor.is_quarantined("parse")
    assert parse("2") == 2 and not monitor.is_quarantined("parse")


def test_a_test_can_impose_a_quarantine_and_start_afresh(workspace):
    monitor, parse = parser(workspace)
    parse("1")
    monitor.quarantine("parse", "the API is down")
    with pytest.raises(SkillQuarantined, match="the API is down"):
        parse("1")
    monitor.reset()
    assert monitor.calls() == [] and parse("3") == 3
