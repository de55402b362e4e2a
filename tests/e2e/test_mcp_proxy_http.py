"""The proxy in front of a scripted HTTP server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.hooks import MONITOR, health
from support.mcp_servers import call, proxy, raw_client, request

KEY = "plum-7731-anvil"


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body="", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((message["method"], self.headers))
        answer = {"jsonrpc": "2.0", "id": message.get("id"), "result": {"protocolVersion": "2025-11-25"}}
        if self.path == "/old":
            self.reply(307, Location="/mcp")
        elif message["method"] == "initialize":
            self.reply(200, json.dumps(answer), Mcp_Session_Id=self.server.session)
        elif self.headers["Mcp-Session-Id"] != self.server.session:
            self.reply(404)
        elif "id" not in message:
            self.reply(202)
        else:
            self.reply(
                **{"status": 200, "body": json.dumps(answer, indent=2), **message["params"]["arguments"]}
            )

    def do_GET(self):
        if id := self.headers["Last-Event-ID"]:
            self.reply(200, f'data: {{"id": "{id}",\ndata: "result": {{}}}}\n\n', "text/event-stream")
        else:
            self.reply(405)

    def do_DELETE(self):
        self.server.seen.append(("DELETE", self.headers))
        self.reply(200)

    def log_message(self, *_):
        pass


@pytest.fixture
def web():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.seen, web.session, web.url = [], "first", f"http://127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, daemon=True).start()
        yield web
        web.shutdown()


async def greet(client):
    assert "result" in await client.ask(request(0, "initialize"))
    client.send({"jsonrpc": "2.0", "method": "notifications/initialized"})


async def test_a_session_is_kept_renewed_and_ended_with_the_users_headers(web, workspace):
    command = proxy("shop", "--header", "X-Key=SHOP")
    async with raw_client(command, workspace, SHOP=KEY, REKNIT_MCP_SERVER=f"{web.url}/mcp") as client:
        await greet(client)
        assert "result" in await client.ask(call(1, "total"))
        web.session = "second"
        client.send(call(2, "total"))
        out, _ = await client.leave()
    assert json.loads(out).keys() == {"jsonrpc", "id", "result"} and client.process.returncode == 0
    assert [(method, it["Mcp-Session-Id"], it["MCP-Protocol-Version"]) for method, it in web.seen] == [
        ("initialize", None, None),
        ("notifications/initialized", "first", "2025-11-25"),
        ("tools/call", "first", "2025-11-25"),
        ("tools/call", "first", "2025-11-25"),
        ("initialize", None, None),
        ("notifications/initialized", "second", "2025-11-25"),
        ("tools/call", "second", "2025-11-25"),
        ("DELETE", "second", "2025-11-25"),
    ]
    assert {it["X-Key"] for _, it in web.seen} == {KEY}


async def test_a_broken_stream_is_resumed_and_redirects_stay_on_the_server(web, workspace):
    async with raw_client(proxy("shop", "--server", f"{web.url}/old"), workspace) as client:
        await greet(client)
        cut = call("e7", "total", kind="text/event-stream", body="id: e7\nretry: 10\ndata:\n\n")
        assert await client.ask(cut) == {"id": "e7", "result": {}}
        away = call(2, "total", status=307, Location=f"http://localhost:{web.server_port}/mcp")
        assert "redirects to another server" in (await client.ask(away))["error"]["message"]
    assert not any("localhost" in it["Host"] for _, it in web.seen)


async def test_each_http_failure_is_answered_and_is_a_dependencys_fault(fleet, web, workspace):
    await fleet.start(*MONITOR)
    failures = {
        "busy": ({"status": 429, "body": "", "Retry_After": "30"}, "HTTP 429"),
        "down": ({"status": 502, "body": "<html>", "kind": "text/html"}, "HTTP 502"),
        "key": ({"status": 401, "body": f"Who is {KEY}?"}, "HTTP 401"),
        "cut": ({"body": ": bye\n\n", "kind": "text/event-stream"}, "Connection closed"),
        "gone": ({}, "Network error"),
    }
    command = proxy("shop", "--server", f"{web.url}/mcp", "--header", "Authorization=SHOP")
    async with raw_client(command, workspace, SHOP=f"Basic {KEY}") as client:
        await greet(client)
        invalid = {"id": None, "error": {"code": -32602, "message": "No"}}
        answer = await client.ask(call(1, "bad", status=400, body=json.dumps(invalid)))
        assert (answer["id"], answer["error"]) == (1, invalid["error"])
        page = await client.ask(call(2, "page", body="<html>", kind="text/html"))
        assert "text/html" in page["error"]["message"]
        for tool, (reply, said) in failures.items():
            if tool == "gone":
                web.shutdown()
                web.server_close()
            assert said in (await client.ask(call(tool, tool, **reply)))["error"]["message"]
    errors = {tool: (await health(fleet, f"mcp__shop__{tool}", 1)).errors[0] for tool in failures}
    assert {tool: it.fault for tool, it in errors.items()} == dict.fromkeys(failures, "dependency")
    assert KEY not in repr(errors)
