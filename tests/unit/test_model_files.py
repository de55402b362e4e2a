"""Downloads by the real hub client, from a stand-in for the hub on loopback."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reknit.embedding.model_files import fetch
from reknit.util import paths
from support.waiting import eventually

MODEL = "some/model"
FILES = {"onnx/model.onnx": b"weights", "tokenizer.json": b"{}"}


class Answer(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked += 1
        data = self.server.files.get(self.path.partition("/resolve/main/")[2])
        self.send_response(403 if self.server.refuses else 200 if data else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("Content-Length", str(len(data or b"")))
        if data:
            self.send_header("ETag", sha256(data).hexdigest())
        elif self.server.explains and not self.server.refuses:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return data or b""

    def do_GET(self):
        self.server.sent += 1
        self.server.may_send.wait(60)
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        server.asked, server.sent, server.refuses, server.may_send = 0, 0, False, threading.Event()
        server.files, server.explains = FILES, True
        server.may_send.set()
        for name in [
            name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")
        ]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.may_send.set()
        server.shutdown()


def contents():
    return [path.read_bytes() for path in fetch(MODEL, retry=False)]


async def test_a_download_outlives_the_agent_that_began_it_and_others_join_it(hub):
    hub.may_send.clear()
    code = f"from reknit.embedding.model_files import fetch; fetch({MODEL!r})"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as agent:
        await eventually(lambda: hub.sent)
        agent.kill()
        assert agent.stderr.read() == b""
    with ThreadPoolExecutor() as pool:
        joined = [pool.submit(contents) for _ in range(3)]
        hub.may_send.set()
    assert [each.result() for each in joined] == [list(FILES.values())] * 3
    assert hub.sent == len(FILES)


def test_a_damaged_file_is_fetched_again_and_a_sound_one_needs_no_hub(hub):
    weights, _ = fetch(MODEL)
    weights.write_bytes(b"weighs?")
    assert contents() == list(FILES.values())
    asked = hub.asked
    assert contents() == list(FILES.values()) and hub.asked == asked


async def test_after_a_failure_readers_do_not_wait_and_it_is_tried_again_later(hub):
    def attempt():
        try:
            return contents()
        except OSError as error:
            return str(error)

    hub.refuses = True
    assert "its download failed" in attempt() and "403" in attempt()
    hub.refuses, asked = False, hub.asked
    assert "403" in attempt() and hub.asked == asked

    hub.may_send.clear()
    os.utime(next(paths.cache().rglob("download.failed")), (1, 1))
    assert "403" in attempt()
    hub.may_send.set()
    await eventually(lambda: attempt() == list(FILES.values()))
    assert hub.sent == len(FILES)


def test_a_mistyped_folder_is_not_sought_on_the_hub(hub):
    with pytest.raises(FileNotFoundError, match="neither a folder nor"):
        fetch("../models/mine")
    assert hub.asked == 0


@pytest.mark.parametrize("explains", [True, False], ids=["hub", "mirror"])
def test_a_model_without_onnx_is_refused_before_its_weights_are_sent(hub, explains):
    hub.files, hub.explains = {"tokenizer.json": b"{}", "model.safetensors": b"weights"}, explains
    with pytest.raises(OSError, match="found no onnx/model_quantized"):
        fetch(MODEL)
    assert hub.sent == 1


async def test_a_download_that_is_killed_counts_as_failed(hub, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    hub.may_send.clear()
    with ThreadPoolExecutor() as pool:
        fetching = pool.submit(contents)
        await eventually(lambda: hub.sent)
        started[0].kill()
    for attempt in (fetching.result, contents):
        with pytest.raises(OSError, match="status -9"):
            attempt()
    assert hub.sent == 1
