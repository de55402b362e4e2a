"""`reknit up`, and finding or fetching its server."""

import asyncio
import io
import json
import platform
import re
import signal
import socket
import stat
import tarfile
import threading
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from reknit.bus import Bus
from reknit.errors import ReknitError
from reknit.settings.operations import ServerSettings
from reknit.util import tasks
from reknit.util.processes import kill_group
from reknit_services.tools.nats_server import Server, binary, process
from support.waiting import eventually

UP = ("up", "--port", "0", "--http-port", "0")


def server_of(up):
    children = Path(f"/proc/{up.process.pid}/task/{up.process.pid}/children").read_text().split()
    return next((int(pid) for pid in children if "nats" in Path(f"/proc/{pid}/comm").read_text()), None)


@pytest.mark.skipif(platform.system() != "Linux", reason="finds the server in /proc")
async def test_up_survives_its_server_stops_cleanly_and_keeps_its_state(processes, home):
    up = await processes.start(*UP)
    assert stat.S_IMODE((home / "url").stat().st_mode) == 0o600
    assert (home / "url").read_text() in (await processes.run("env", "--agent")).out
    second = await processes.run(*UP)
    assert second.code == 1 and "already running" in second.err

    crashed = server_of(up)
    kill_group(crashed)
    assert (await processes.run("exec", "greet", "--", "echo", "hello")).out == "hello\n"
    assert (await eventually(partial(processes.json, "health", "greet")))["total_calls"] == 1

    restarted = server_of(up)
    up.process.send_signal(signal.SIGINT)
    assert (await up.wait()).code == 0 and "Traceback" not in up.err
    assert restarted != crashed and not Path(f"/proc/{restarted}").exists()
    down = await processes.run("status")
    assert down.code == 1 and "reknit up" in down.err

    await processes.start(*UP)
    assert (await processes.json("status"))["skills"]["greet"]["total_calls"] == 1


async def test_a_server_that_hangs_is_started_again(server, monkeypatch):
    monkeypatch.setattr(process, "_CHECK_SECONDS", 0)
    monkeypatch.setattr(process, "_MISSED_CHECKS", 1)
    hung, supervisor = server.process, asyncio.create_task(server.keep_running())
    hung.send_signal(signal.SIGSTOP)
    await eventually(lambda: server.process is not hung, timeout=60)
    await (await eventually(Bus.connect)).close()
    await tasks.cancel([supervisor])


@pytest.mark.parametrize(
    ("version", "always", "interval"),
    [("2.9.10", False, None), ("2.10.27", False, "1s"), ("2.15.1", False, "1s"), ("2.15.1", True, "always")],
)
def test_the_server_syncs_each_second_where_it_can(tmp_path, version, always, interval):
    (program := tmp_path / "nats-server").write_text(f"#!/bin/sh\necho nats-server: v{version}\n")
    program.chmod(0o755)
    server = Server(program, tmp_path / "server", 0, ServerSettings(sync_always=always))
    jetstream = re.search("^jetstream: (.*)", (server.folder / "nats.conf").read_text(), re.MULTILINE)[1]
    assert json.loads(jetstream).get("sync_interval") == interval


async def test_a_taken_port_is_named(processes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        up = await processes.run("up", "--port", port, "--http-port", "0")
    assert up.code == 1 and f"Port {port} is already in use" in up.err


async def test_a_bad_setting_names_its_file_key_and_reason(processes, workspace):
    (workspace / "reknit.toml").write_text("[monitor]\nfail_threshold = 0\nfail_treshold = 5")
    up = await processes.run(*UP)
    assert up.code == 1
    assert "reknit.toml: monitor.fail_threshold: Input should be greater than or equal to 1" in up.err
    assert "reknit.toml: monitor.fail_treshold: there is no such setting" in up.err


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A release of a stand-in program, served on loopback."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    build = f"nats-server-{binary.VERSION}-{platform.system().lower()}-{machine}"
    member, program = tarfile.TarInfo(f"{build}/nats-server"), b"#!/bin/sh\necho fetched\n"
    member.size = len(program)
    with tarfile.open(archive := tmp_path / f"{build}.tar.gz", "w:gz") as tar:
        tar.addfile(member, io.BytesIO(program))
    (tmp_path / "SHA256SUMS").write_text(f"{sha256(archive.read_bytes()).hexdigest()}  {archive.name}\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield partial(binary.from_release, f"http://127.0.0.1:{web.server_port}"), archive
        web.shutdown()


def test_the_next_source_is_used_when_one_fails(release, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    fetched = binary.fetch([binary.from_debian, release[0]])
    assert fetched == tmp_path / "cache/reknit/nats-server"
    assert "fetched" in fetched.read_text()


def test_a_release_that_fails_its_checksum_is_refused_with_install_advice(release, tmp_path):
    source, archive = release
    archive.write_bytes(archive.read_bytes() + b"tampered")
    with pytest.raises(ReknitError, match=r"does not match its published SHA-256.*apt install nats-server"):
        binary.fetch([source])
    assert list((tmp_path / "cache/reknit").iterdir()) == []
