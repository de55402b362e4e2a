"""Calls made in children of the agent."""

from reknit import SkillMonitor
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
