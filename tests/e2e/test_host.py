"""The client does no harm to the process that it lives in."""

import signal
import sys
import textwrap

import pytest

from reknit import SkillMonitor
from reknit.errors import SettingsError
from reknit.util import paths
from support.calls import MONITOR, health
from support.waiting import eventually

AGENT = """
import os, signal, sys, time
from reknit import SkillMonitor, SkillQuarantined, monitor_skill

monitor = SkillMonitor()
parse = monitor_skill(monitor, "parse")(lambda reply: reply["data"])

def stop():
    signal.raise_signal(15)

def work(successes, failures=0):
    for _ in range(successes):
        parse({"data": 1})
    for _ in range(failures):
        try:
            parse({})
        except KeyError:
            pass
"""
GREEN = {
    "gevent": "from gevent import monkey; monkey.patch_all()",
    "eventlet": "import warnings; warnings.simplefilter('ignore'); import eventlet; eventlet.monkey_patch()",
}


def agent(processes, code, before=""):
    return processes.python(before + AGENT + textwrap.dedent(code))


@pytest.mark.parametrize("library", GREEN)
async def test_green_threads_keep_their_signals_and_asyncio(fleet, processes, library):
    await fleet.start(*MONITOR)
    code = """
        import asyncio
        work(1000, 5)
        assert monitor.get_skill_health("parse").circuit.state == "open"
        assert monitor.reset_circuit("parse")
        assert monitor.execute_subprocess("greet", "cat", input="hello").stdout == "hello"
        assert asyncio.run(asyncio.sleep(0.01, "ran")) == "ran"
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, ())
        work(1000)
        print("ready", flush=True)
        time.sleep(100)
    """
    child = await agent(processes, code, GREEN[library]).says("ready")
    child.process.terminate()
    assert ((await child.wait()).code, child.err) == (-signal.SIGTERM, "")
    assert (await health(fleet)).total_calls == 2005


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("os.kill(os.getpid(), signal.SIGTERM); print('survived', flush=True)", -15),
        ("signal.signal(15, lambda *_: sys.exit(7)); os.kill(os.getpid(), 15); time.sleep(100)", 7),
        (
            "old = signal.signal(15, lambda *a: callable(old) and old(*a)); stop(); sys.exit(8)",
            8,
        ),
        (
            "old = signal.signal(15, print); signal.signal(15, old); stop(); time.sleep(100)",
            -15,
        ),
        ("signal.signal(15, lambda *_: (signal.signal(15, signal.SIG_DFL), stop())); stop()", -15),
        ("signal.signal(15, signal.SIG_DFL); os.kill(os.getpid(), 15)", -15),
        ("os._exit(9)", 9),
    ],
)
async def test_no_ending_loses_calls_or_is_changed(fleet, processes, ending, code):
    await fleet.start("ledger")
    child = await agent(processes, f"work(999, 1)\nwork(1000)\n{ending}").wait()
    assert (child.code, child.out, child.err) == (code, "", "")
    assert (await health(fleet)).total_calls == 2000


async def test_sigterm_ends_a_process_that_is_busy_in_c_code(fleet, processes):
    await fleet.start("ledger")
    code = """
        import hashlib
        work(1000)
        print("ready", flush=True)
        hashlib.pbkdf2_hmac("sha1", b"", b"", 2**31 - 1)
    """
    child = await agent(processes, code).says("ready")
    child.process.terminate()
    assert ((await child.wait(30)).code, (await health(fleet)).total_calls) == (-signal.SIGTERM, 1000)


async def test_sigterm_keeps_the_calls_of_a_monitor_that_another_thread_made(fleet, processes):
    await fleet.start("ledger")
    work = AGENT + "work(1000); print('ready', flush=True); time.sleep(100)"
    child = processes.python(
        f"import threading; threading.Thread(target=exec, args=({work!r}, {{}})).start()"
    )
    (await child.says("ready")).process.terminate()
    assert ((await child.wait(30)).code, (await health(fleet)).total_calls) == (-signal.SIGTERM, 1000)


async def test_gevents_own_loop_is_left_to_its_thread(fleet, processes):
    """Two threads on one gevent loop crashed gunicorn's workers."""
    await fleet.start("ledger")
    code = """
        import gevent
        from reknit.client import background

        async def hub():
            return gevent.get_hub()

        work(1000)
        monitor.flush()
        assert not gevent.get_hub().loop.activecnt and background.run(hub()) is not gevent.get_hub()
    """
    child = await agent(processes, code, GREEN["gevent"]).wait()
    assert (child.code, child.err) == (0, "")


async def test_eventlet_leaves_the_clients_locks_alone_when_it_patches_late(fleet, processes):
    await fleet.start("ledger")
    before = f"from reknit.client import connection\nlock = id(connection.LOCK)\n{GREEN['eventlet']}"
    child = await agent(processes, "assert id(connection.LOCK) == lock; work(1000); stop()", before).wait()
    assert (child.code, (await health(fleet)).total_calls) == (-signal.SIGTERM, 1000)


async def test_an_ignored_sigterm_stays_ignored(processes):
    before = "import signal; signal.signal(15, signal.SIG_IGN)"
    assert (await agent(processes, "work(1); os.kill(os.getpid(), 15)", before).wait()).code == 0


async def test_forked_jobs_that_end_abruptly_keep_their_calls(fleet, processes):
    await fleet.start("ledger")
    code = """
        for ending in (lambda: os._exit(3), lambda: os.kill(os.getpid(), 15)) * 2:
            if not os.fork():
                work(10, 1)
                ending()
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    assert (await agent(processes, code).wait()).out.split() == ["3", "-15"] * 2
    found = await health(fleet)
    assert (found.total_calls, found.total_failures) == (44, 4)


TESTS = """
import unittest
from tool import SkillQuarantined, parse

class Case(unittest.TestCase):
    def test_trips(self):
        for error in [KeyError] * 5 + [SkillQuarantined]:
            self.assertRaises(error, parse, {})

for number in range(8):
    setattr(Case, f"test_{number}", lambda self: self.assertRaises(KeyError, parse, {}))
    setattr(Case, f"test_z{number}", lambda self: self.assertRaises(KeyError, parse, {}))

if __name__ == "__main__":
    unittest.main()
"""
PLAIN_TESTS = """
import pytest
from tool import parse

@pytest.mark.parametrize("number", range(8))
def test_raises(number):
    with pytest.raises(KeyError):
        parse({})
"""


@pytest.mark.parametrize("runner", [("-m", "pytest"), ("-m", "unittest"), ("test_tool.py",)])
async def test_an_agents_own_tests_stay_in_their_process(
    fleet, processes, workspace, home, monkeypatch, runner
):
    await fleet.start(*MONITOR)
    monkeypatch.delenv("REKNIT_URL")
    home.mkdir(exist_ok=True)
    paths.address_file().write_text(fleet.server.url)
    for name, text in {"tool.py": AGENT, "test_tool.py": TESTS, "plain_test.py": PLAIN_TESTS}.items():
        (workspace / name).write_text(text)
    done = await processes.spawn(sys.executable, *runner).wait()
    assert done.code == 0, done.out + done.err
    await agent(processes, "work(1)").wait()
    assert (await health(fleet)).total_calls == 1


@pytest.mark.parametrize("is_temporary", [False, True])
async def test_a_program_that_a_test_starts_spools_nothing_for_the_users_fleet(
    processes, tmp_path, monkeypatch, is_temporary
):
    monkeypatch.delenv("REKNIT_HOME")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("TMPDIR", str(tmp_path if is_temporary else tmp_path / "workspace"))
    assert (await agent(processes, "work(1, 5)").wait()).code == 0
    assert (tmp_path / "state/reknit/spool").exists() == is_temporary


def test_a_slip_in_a_servers_settings_does_not_stop_an_agent(workspace, monkeypatch, caplog):
    (workspace / "reknit.toml").write_text("[console]\nprot = 1\n[monitor]\nfail_threshold = 1")
    monkeypatch.setenv("REKNIT_SERVER__PROT", "1")
    monitor = SkillMonitor(workspace=workspace)
    monitor.execute_subprocess("run", "exit 1")
    assert monitor.is_quarantined("run") and "console.prot" in caplog.text
    (workspace / "reknit.toml").write_text("[monitor]\ncapture_input = false")
    with pytest.raises(SettingsError, match="capture_input"):
        SkillMonitor(workspace=workspace)


async def test_the_client_works_without_what_windows_lacks(processes, home):
    before = """
import asyncio, concurrent.futures.thread, faulthandler, os, random, signal, subprocess, sys, warnings
warnings.simplefilter("ignore")
sys.modules["fcntl"] = None
del os.register_at_fork, os.fork, os.killpg, signal.pthread_sigmask, signal.SIGKILL, faulthandler.register
"""
    code = """
        import reknit
        [getattr(reknit, name) for name in reknit.__all__]
        reknit.Node(str, roles="writer")
        work(1, 1)
    """
    done = await agent(processes, code, before).wait()
    assert (done.code, done.err) == (0, "")
    await eventually(lambda: "KeyError" in (home / "spool/open").read_text())


async def test_a_large_output_is_held_once(processes):
    code = """
        import tracemalloc
        tracemalloc.start()
        size = len(monitor.execute_subprocess("large", "yes | head -c 50000000; exit 1").stdout)
        print(size, tracemalloc.get_traced_memory()[1] < 1.5 * size)
    """
    assert (await agent(processes, code).wait()).out.split() == ["50000000", "True"]
