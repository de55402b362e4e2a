import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reknit.errors import Full, SettingsError
from reknit.model.streams import CALLS
from support import servers
from support.calls import bug, ok, send
from support.waiting import eventually


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            (web.refused if web.is_down else web.received).append(body)
            self.send_response(500 if web.is_down else 200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.received, web.refused, web.is_down = [], [], False
        web.settings = {
            "urls": [f"json://127.0.0.1:{web.server_port}"],
            "gather_seconds": 0,
            "quiet_seconds": 0,
        }
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield web
        web.shutdown()


async def test_a_storm_is_one_message_which_outlasts_an_outage_and_a_restart(fleet, webhook):
    webhook.is_down = True
    host = await fleet.start("ledger", "breaker", "notifier", notify=webhook.settings)
    for number in range(40):
        await send(fleet, *[bug()] * 5, skill=f"skill-{number}")
    await fleet.settle()
    await eventually(lambda: webhook.refused)
    await fleet.kill(host)
    webhook.is_down = False
    await fleet.start("ledger", "breaker", "notifier", notify=webhook.settings)

    message = (await eventually(lambda: webhook.received))[-1]
    assert message["title"] == "reknit: 40 quarantines"
    assert "is quarantined until" in message["message"] and "and 25 more" in message["message"]
    await send(fleet, *[bug()] * 5, skill="later")
    await eventually(lambda: webhook.received[-1]["title"] == "reknit: 1 quarantine")


async def test_a_url_that_cannot_work_is_refused_at_the_start_without_being_shown(fleet):
    with pytest.raises(SettingsError, match=r"notify.urls.0: Apprise cannot use this nonsense:// URL$"):
        await fleet.start("notifier", notify={"urls": ["nonsense://hunter2@host"]})


async def test_a_full_stream_refuses_new_calls_keeps_the_old_and_raises_an_alert(
    fleet, webhook, processes, home
):
    await fleet.kill(await fleet.start("breaker"))
    bus = await fleet.bus()
    config = (await bus.jetstream(f"STREAM.INFO.{CALLS.name}"))["config"]
    await bus.jetstream(f"STREAM.UPDATE.{CALLS.name}", **config | {"max_msgs": 2})
    for number in range(2):
        await send(fleet, ok(seq=number))
    with pytest.raises(Full):
        await send(fleet, ok())
    await processes.run("exec", "spooled", "--", "true")
    assert b"spooled" in b"".join(path.read_bytes() for path in home.glob("spool/*"))
    assert [calls[0]["seq"] for calls in await fleet.stored(CALLS, "reknit.call.>")] == [0, 1]

    await fleet.start("notifier", notify=webhook.settings)
    assert "REKNIT_CALLS holds 2 of 2" in (await eventually(lambda: webhook.received))[0]["message"]


async def test_a_full_disk_is_reported_past_the_bus(fleet, server, webhook, processes, nats_binary, tmp_path):
    await server.stop()
    config = json.loads((server.folder / "nats.conf").read_text())
    config["jetstream"]["max_file_store"] = 1_000_000
    (tmp_path / "small.conf").write_text(json.dumps(config, indent=1) + "\n")
    await servers.serve(processes, nats_binary, tmp_path / "small.conf")
    host = await fleet.start("notifier", notify=webhook.settings)
    with pytest.raises(Full):
        for size in (*[100_000] * 9, *[1000] * 200, *[0] * 100):
            await send(fleet, ok(padding="x" * size))
    await fleet.kill(host)

    await fleet.start("notifier", notify=webhook.settings)
    assert "is full and refuses new events" in (await eventually(lambda: webhook.received))[0]["message"]
