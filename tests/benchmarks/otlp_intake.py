"""How fast `POST /v1/traces` takes spans, beside a handler that only decodes the same requests.

The spans are those that the LangChain and pydantic-ai agents in tests/otel_agents really export, repeated
with new ids, times and arguments, on 20 tools of which 1% of calls fail. Four connections send requests of
512 spans. The peer is a Starlette handler on uvicorn that parses the body with opentelemetry-proto, or with
orjson, and answers. A second peer also reads each span's attribute names into Python, which protobuf's
parser puts off. Usage: otlp_intake.py [REQUESTS [ROUNDS]]
"""

import asyncio
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import orjson
import uvicorn
from harness import REKNIT, fleet, running, show, until_idle
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from reknit.bus import Bus
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.streams import CALLS
from reknit.runtime import checkpoints
from reknit.store.table import Store
from reknit.util import paths

TESTS = Path(__file__).parents[1]
sys.path.append(str(TESTS))
from support.spans import as_json  # noqa: E402

SPANS, CONNECTIONS, TOOLS, FAILURES = 512, 4, 20, 0.01
SECONDS_BETWEEN_SPANS = 1e-4
TOKEN = "benchmark-token-0123456789"
TYPES = {"protobuf": "application/x-protobuf", "JSON": "application/json"}
NAMES = ("tool.name", "gen_ai.tool.name")


def exported_by(agent):
    received = ExportTraceServiceRequest()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.MergeFromString(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_METRICS_EXPORTER": "none",
            "OTEL_LOGS_EXPORTER": "none",
        }
        command = [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable, agent]
        subprocess.run(command, cwd=TESTS / "otel_agents", env=os.environ | env, check=True)
        server.shutdown()
    return [span for group in received.resource_spans for scope in group.scope_spans for span in scope.spans]


def is_a_tool(span):
    return any(pair.key in NAMES for pair in span.attributes)


def requests(count):
    """The requests, and the number of tool spans in them."""
    real = [*exported_by("langchain_agent.py"), *exported_by("pydantic_ai_agent.py")]
    kinds = {}
    for span in real:
        kinds.setdefault((is_a_tool(span), span.status.code == 2), []).append(span)
    chance, made, calls = random.Random(1), [], 0
    clock = time.time() - count * SPANS * SECONDS_BETWEEN_SPANS
    for _ in range(count):
        made.append(request := ExportTraceServiceRequest())
        service = {"key": "service.name", "value": {"string_value": "shop"}}
        spans = request.resource_spans.add(resource={"attributes": [service]}).scope_spans.add().spans
        for _ in range(SPANS):
            is_tool = is_a_tool(chance.choice(real))
            (span := spans.add()).CopyFrom(chance.choice(kinds[is_tool, chance.random() < FAILURES]))
            clock, calls = clock + SECONDS_BETWEEN_SPANS, calls + is_tool
            span.trace_id, span.span_id = chance.randbytes(16), chance.randbytes(8)
            span.start_time_unix_nano, span.end_time_unix_nano = int(clock * 1e9) - 10**7, int(clock * 1e9)
            for pair in span.attributes if is_tool else ():
                if pair.key in NAMES:
                    pair.value.string_value = f"tool-{chance.randrange(TOOLS)}"
                elif pair.key in ("input.value", "gen_ai.tool.call.arguments"):
                    pair.value.string_value = json.dumps({"order": f"A-{chance.randrange(10**6)}"})
                elif pair.key in ("session.id", "gen_ai.conversation.id"):
                    pair.value.string_value = f"chat-{int(clock) * 100 + chance.randrange(100)}"
    return made, calls


def send(port, bodies, encoding):
    def in_turn(share):
        connection = HTTPConnection("127.0.0.1", port)
        headers = {"Content-Type": TYPES[encoding], "Authorization": f"Bearer {TOKEN}"}
        for body in share:
            connection.request("POST", "/v1/traces", body, headers)
            answer = connection.getresponse()
            assert (answer.status, answer.read()) in ((200, b""), (200, b"{}"))
        connection.close()

    in_turn([b"{}" if encoding == "JSON" else b""])  # so that no run is timed while it imports
    began = time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(in_turn, (bodies[start::CONNECTIONS] for start in range(CONNECTIONS))))
    return began


def peer(name, bodies, encoding):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        with running(sys.executable, __file__, name, str(descriptor), pass_fds=[descriptor]):
            began = send(port, bodies, encoding)
            return time.perf_counter() - began


async def counted(calls):
    async with await Bus.connect() as bus:
        await checkpoints.caught_up(bus, CALLS, ["ledger"], every=0.02)
        finished = time.perf_counter()
        assert sum(it.calls for it in await Store(bus, SKILL_RECORDS).scan()) == calls
        return finished


def console_port():
    return urlsplit(paths.console_file().read_text()).port


def intake(bodies, encoding, calls):
    """Seconds until every request is answered, which is when JetStream holds it."""
    with fleet(f'[console]\nintake_token = "{TOKEN}"', workers=False):
        with running(*REKNIT, "run", "console", "--http-port", "0"):
            began = send(console_port(), bodies, encoding)
            seconds = time.perf_counter() - began
        with running(*REKNIT, "run", "ledger"):
            asyncio.run(counted(calls))
        return seconds


def whole(bodies, encoding, calls):
    """Seconds until `reknit up` has counted every call."""
    with fleet(f'[console]\nintake_token = "{TOKEN}"\n[lessons]\nembeddings = false') as up:
        until_idle(up.process)
        began = send(console_port(), bodies, encoding)
        return asyncio.run(counted(calls)) - began


def serve(name, descriptor):
    async def decode(request):
        if request.headers["content-type"] == TYPES["JSON"]:
            orjson.loads(await request.body())
            return Response(b"{}")
        decoded = ExportTraceServiceRequest.FromString(await request.body())
        for group in decoded.resource_spans if name == "read" else ():
            for span in (it for scope in group.scope_spans for it in scope.spans):
                {pair.key: pair.value for pair in span.attributes}
        return Response(b"")

    app = Starlette(routes=[Route("/v1/traces", decode, methods=["POST"])])
    print("reknit ready", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=descriptor)])


def compare(encoding, bodies, calls, rounds):
    runs = {
        "parse": lambda: peer("parse", bodies, encoding),
        "intake": lambda: intake(bodies, encoding, calls),
        "whole": lambda: whole(bodies, encoding, calls),
    } | ({"read": lambda: peer("read", bodies, encoding)} if encoding == "protobuf" else {})
    times = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    rate = {name: len(bodies) * SPANS / median(it[name] for it in times) for name in runs}

    def against(name, other):
        return f"{rate[name]:,.0f} spans/s, {rate[name] / rate[other]:.2f}x"

    size = sum(map(len, bodies)) / len(bodies) / SPANS
    show(
        f"{encoding}, {size:,.0f} bytes a span: a handler that only decodes", f"{rate['parse']:,.0f} spans/s"
    )
    show("  the intake, until stored", against("intake", "parse"), "at least 0.5x")
    if "read" in rate:
        show("    against a handler that also reads the attributes", against("intake", "read"))
    show("  all of `reknit up`, until counted", against("whole", "parse"))


def main(count=100, rounds=3):
    made, calls = requests(count)
    show("Spans, and tool spans among them", f"{count * SPANS:,}, {calls:,}")
    compare("protobuf", [it.SerializeToString() for it in made], calls, rounds)
    compare("JSON", list(map(as_json, made)), calls, rounds)


if __name__ == "__main__":
    if sys.argv[1:2] in (["parse"], ["read"]):
        serve(sys.argv[1], int(sys.argv[2]))
    else:
        main(*map(int, sys.argv[1:]))
