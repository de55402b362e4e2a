import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reknit.errors import Full, SettingsError
from reknit.model.alerts import AlertRaised
from reknit.model.streams import CALLS
from reknit.settings import Settings
from reknit_services.notifier import delivery, rules
from reknit_services.tools.doctor import fleet as doctor
from support import servers
from support.calls import bug, ok, send
from support.console import OPERATOR, TOKENS, agents_client
from support.waiting import eventually


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            code = 500 if web.is_down else 400 if web.objects_to(body["message"]) else 200
            (web.received if code == 200 else web.refused).append(body)
            self.send_response(code)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.received, web.refused, web.is_down = [], [], False
        web.objects_to = lambda text: len(text) > 2000  # as Discord does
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
    assert "is quarantined until" in message["message"]
    *listed, rest = message["message"].splitlines()
    assert rest.startswith(f"and {40 - len(listed)} more")
    await send(fleet, *[bug()] * 5, skill="later")
    await eventually(lambda: webhook.received[-1]["title"] == "reknit: 1 quarantine")


async def test_a_link_opens_its_page_and_holds_no_token(fleet, webhook):
    async with agents_client(fleet, "notifier", notify=webhook.settings) as web:
        await send(fleet, *[bug()] * 5, skill="tools/pdf")
        message = await eventually(lambda: heard(webhook))
        link = re.search(r"is quarantined.* (http\S+)", message)[1]
        assert "<h1>tools/pdf</h1>" in (await web.get(link, headers=OPERATOR)).text
        assert TOKENS["token"] not in message
    own = Settings.model_validate({"console": {"url": "https://reknit.example/"}})
    assert delivery.console_address(own.console) == "https://reknit.example"


async def alert(fleet, summary):
    event = AlertRaised(name="parse", summary=summary, kind="outage", ts=time.time())
    await fleet.publish(event.prefix() + event.name, event)


def heard(webhook):
    return "\n".join(message["message"] for message in webhook.received)


async def test_alerts_arrive_once_whichever_workspaces_join(fleet, webhook, tmp_path):
    await fleet.start("notifier", notify=webhook.settings)
    for number in range(6):  # each that joins may take over the gathering
        (other := tmp_path / f"other-{number}").mkdir()
        await fleet.start("notifier", workspace=other, notify=webhook.settings if number == 5 else {})
        await alert(fleet, f"Alert {number}")
        await eventually(lambda number=number: f"Alert {number}" in heard(webhook), 10)
    await alert(fleet, "The last")
    await eventually(lambda: "The last" in heard(webhook))
    assert heard(webhook).count("Alert") == 6


async def test_a_storm_fits_the_service(fleet, webhook):
    await fleet.kill(await fleet.start("notifier"))
    for number in range(30):
        await alert(fleet, f"Alert {number}: " + "it has failed again, " * 12)
    await fleet.start("notifier", notify=webhook.settings | {"gather_seconds": 1})
    await eventually(lambda: "Alert 29" in heard(webhook), 10)
    assert webhook.refused == [] and "more; the console lists them" in heard(webhook)


@pytest.mark.parametrize("url", ["discord://1234567890/abcdefghij", "pover://user@token", "json://host"])
def test_a_message_is_made_to_fit(url):
    tray = rules.PendingNotices(
        "", [f"{'x' * 400} (reknit why {number})" for number in range(15)], {"alert": 99}
    )
    [(title, body)] = rules.messages(tray, delivery.max_length(url))
    assert len(title + body) <= (1024 if "pover" in url else 2000) and "(reknit why 14)" in body


async def test_a_text_that_the_service_refuses_holds_nothing_up(fleet, webhook):
    webhook.objects_to = lambda text: "forbidden" in text
    await fleet.start("notifier", notify=webhook.settings)
    await alert(fleet, "A forbidden word")
    await eventually(lambda: webhook.refused)
    await alert(fleet, "A later alert")
    await eventually(lambda: "A later alert" in heard(webhook), 15)


async def test_doctor_says_when_alerts_are_not_getting_out(fleet, webhook, workspace):
    async def finding():
        found = await doctor.examine(None, workspace, Settings.model_validate({"notify": webhook.settings}))
        return next(((it.status, it.detail) for it in found if it.check == "notify json://"), None)

    await fleet.start("notifier")
    assert await finding() == ("failed", "No running notifier has this URL; 0 notices waiting")
    await fleet.start("notifier", notify=webhook.settings)
    assert (await finding())[0] == "ok"
    webhook.is_down = True
    await alert(fleet, "An alert")
    await eventually(lambda: webhook.refused)
    assert (await finding())[1].startswith("Sending has failed")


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
    config = (server.folder / "nats.conf").read_text()
    (tmp_path / "small.conf").write_text(
        config.replace('"store_dir"', '"max_file_store": 1000000, "store_dir"')
    )
    await servers.serve(processes, nats_binary, tmp_path / "small.conf")
    host = await fleet.start("notifier", notify=webhook.settings)
    with pytest.raises(Full):
        for size in (*[100_000] * 9, *[1000] * 200, *[0] * 100):
            await send(fleet, ok(padding="x" * size))
    await fleet.kill(host)

    await fleet.start("notifier", notify=webhook.settings)
    assert "is full and refuses new events" in (await eventually(lambda: webhook.received))[0]["message"]
