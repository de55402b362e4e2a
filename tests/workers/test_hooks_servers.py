from types import SimpleNamespace

from reknit.bus import Bus
from reknit_services.hooks import handler, projects
from reknit_services.hooks.rules.payloads import Payload
from reknit_services.tools.nats_server.process import free_port


async def test_its_monitor_is_given_every_server_whichever_one_answered(server, workspace, monkeypatch):
    given = []
    monkeypatch.setattr(handler, "SkillMonitor", lambda _config, url, **_: given.append(url))
    servers = [server.url, server.url.rpartition(":")[0] + f":{free_port()}"]
    for order in (servers, servers[::-1]):
        async with await Bus.connect(",".join(order)) as bus:
            await handler.HookHandler(SimpleNamespace(bus=bus)).monitor(
                projects.find("", workspace), Payload(hook_event_name="", node="a")
            )
    assert given == [",".join(sorted(servers))] * 2
