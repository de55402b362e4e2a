from types import SimpleNamespace

from reknit.bus import Bus
from reknit_services.cli.server.process import free_port
from reknit_services.hooks import desk, projects
from reknit_services.hooks.rules.payloads import Payload


async def test_its_monitor_is_given_every_server_whichever_one_answered(server, workspace, monkeypatch):
    given = []
    monkeypatch.setattr(desk, "SkillMonitor", lambda _config, url, **_: given.append(url))
    servers = [server.url, server.url.rpartition(":")[0] + f":{free_port()}"]
    for order in (servers, servers[::-1]):
        async with await Bus.connect(",".join(order)) as bus:
            await desk.Desk(SimpleNamespace(bus=bus)).monitor(
                projects.find("", workspace), Payload(hook_event_name="", node="a")
            )
    assert given == [",".join(sorted(servers))] * 2
