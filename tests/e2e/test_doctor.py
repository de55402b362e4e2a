import json

import pytest

from reknit.errors import BusUnavailable
from reknit.runtime.worker_status import WorkerState
from reknit.settings import Settings
from reknit_services.tools import backup, workers
from reknit_services.tools.doctor import fleet as checks
from reknit_services.tools.target import Target
from support import servers
from support.hooks import run_hook


async def doctor(processes):
    done = await processes.run("doctor", "--json")
    findings = {finding["check"]: finding for finding in json.loads(done.out)}
    assert all(bool(finding["remedy"]) == (finding["status"] != "ok") for finding in findings.values())
    return done.code, findings


async def test_it_names_what_is_broken_and_then_finds_it_mended(processes, workspace, tmp_path):
    processes.env = {"HOME": str(tmp_path), "REKNIT_HOOK_SECONDS": "60"}
    settings = '[gates]\ntest = "{0} -q"\n[coder]\ncommand = ["{0}"]\n'
    (workspace / "reknit.toml").write_text(settings.format("no-such-program"))
    assert (await processes.run("install", "claude-code")).code == 0
    await run_hook("codex", stdin={"hook_event_name": "SessionEnd"})

    code, found = await doctor(processes)
    failed = {check for check, finding in found.items() if finding["status"] == "failed"}
    assert (code, failed) == (1, {"server", "gate test", "coder", "hooks socket"})
    assert (
        "1 other event" in found["spool"]["detail"]
        and "never heard" in found["runtime claude-code"]["detail"]
    )

    (workspace / "reknit.toml").write_text(settings.format("true"))
    await processes.start("up", "--port", "0", "--http-port", "0")
    await run_hook("claude-code", stdin={"hook_event_name": "Stop"})
    code, found = await doctor(processes)
    assert code == 0 and {check for check in found if found[check]["status"] != "ok"} <= {"sandbox"}
    assert {f"worker {name}" for name in workers.names()} <= found.keys()
    assert found["runtime claude-code"]["detail"].startswith("Last heard from")


async def test_invalid_settings_are_a_finding_like_any_other(processes, workspace):
    (workspace / "reknit.toml").write_text("[monitor]\nfail_treshold = 2\n")
    code, found = await doctor(processes)
    assert code == 1 and "fail_treshold" in found["settings"]["detail"] and "spool" in found


async def test_an_agent_is_told_what_its_account_can_and_cannot_do(
    processes, nats_binary, tmp_path, workspace, monkeypatch
):
    url = await servers.single(processes, nats_binary, tmp_path / "store")
    for name, value in servers.as_user("agent").items():
        monkeypatch.setenv(name, value)

    async def statuses():
        return {it.check: it.status for it in await checks.examine(url, workspace, Settings())}

    with monkeypatch.context() as impatient:
        impatient.setattr(checks, "_ANSWER_SECONDS", 0.1)
        assert await statuses() == {"server": "ok", "workers": "failed"}
    await processes.start("run", "ledger", "analyst", "--url", url, **servers.as_user("worker"))
    assert await statuses() == {"server": "ok", "workers": "warning"}
    with pytest.raises(BusUnavailable, match="the user `operator`"):
        async with backup.connect(Target(url=url)) as bus:
            await backup.write(bus, tmp_path / "backup.zip")


def test_a_local_worker_fails_only_if_work_waits_for_it():
    states = [WorkerState(name="builder", workspace="here", replicas=0, lag_seconds=lag) for lag in (0, 9)]
    assert [checks.worker(state).status for state in states] == ["warning", "failed"]


def test_an_old_server_and_a_stopped_or_lagging_worker():
    statuses = [checks.server(version, "").status for version in ("2.9.9", "2.9.10", "2.15.1-RC.1")]
    assert statuses == ["failed", "ok", "ok"]
    states = [
        WorkerState(name="a", workspace=None, replicas=n, lag_seconds=s) for n, s in [(0, 0), (1, 99), (2, 1)]
    ]
    assert [checks.worker(state).status for state in states] == ["failed", "warning", "ok"]
