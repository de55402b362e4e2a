"""Calls made in children of the agent."""

from reknit import MonitorConfig, SkillMonitor, classify
from reknit.client.subprocesses import failure
from support.calls import health


async def test_a_pool_that_kills_its_workers_loses_no_call(fleet, processes):
    await fleet.start("ledger")
    parent = await processes.python("""
        import multiprocessing
        from reknit import MonitorConfig, SkillMonitor, monitor_skill

        @monitor_skill(SkillMonitor(MonitorConfig(fail_threshold=1000)))
        def parse(number):
            return 1 / (number % 100)

        def work(number):
            try:
                parse(number)
            except ZeroDivisionError:
                pass

        with multiprocessing.get_context("fork").Pool(4) as pool:
            pool.map(work, range(800))
    """).wait()
    assert (parent.code, parent.err) == (0, "")
    entry = await health(fleet)
    assert (entry.total_calls, entry.total_failures) == (800, 8)


def test_the_secrets_in_a_subprocesss_own_environment_are_redacted(workspace, home):
    monitor = SkillMonitor(workspace=workspace)
    done = monitor.execute_subprocess("run", 'echo "bad $A_TOKEN" >&2; exit 1', env={"A_TOKEN": "plum-4471"})
    monitor.flush()
    spooled = "".join(path.read_text() for path in home.glob("spool/*"))
    assert done.stderr == "bad plum-4471\n"
    assert "bad [REDACTED]" in spooled
    assert "plum" not in spooled


def test_a_silent_curl_is_classified_by_its_exit_code():
    def error_class(code, command):
        call = failure(code, "", "", command)
        return classify(call.error_type, call.error_message, call.traceback, code)

    assert error_class(7, "curl -sf 'http://a/?b&c'") == error_class(28, ["/bin/curl", "-s"]) == "transient"
    assert error_class(3, "curl -s x") == error_class(5, "curl -s x | jq .a") == "deterministic"


def test_a_caller_can_ask_whether_a_skill_is_quarantined(workspace):
    for cooldown, answer in ((600, True), (0, False)):
        monitor = SkillMonitor(MonitorConfig(fail_threshold=1, cooldown_seconds=cooldown), workspace)
        assert not monitor.is_quarantined("run")
        monitor.execute_subprocess("run", "exit 1")
        assert monitor.is_quarantined("run") is answer
