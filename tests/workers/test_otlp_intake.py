"""`POST /v1/traces`, as the OTLP specification has it."""

import asyncio
import gzip
import time

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from reknit import limits
from reknit.model.costs import LIST_COSTS, CostQuery
from reknit.model.streams import CALLS
from reknit_services.console.traces import receipts
from support.calls import health, tickets
from support.console import agents_client
from support.spans import TRACE, as_json, chat, export, span, tool

PROTOBUF, JSON = (
    {"Content-Type": "application/x-protobuf"},
    {"Content-Type": "application/json; charset=utf-8"},
)
GZIP = {"Content-Encoding": "gzip"}
BUG = ("KeyError", "'data'")


@pytest.fixture
async def post(fleet):
    async with agents_client(fleet, "costs", skills={"private": {"capture_inputs": False}}) as web:

        async def post(body, headers=PROTOBUF):
            data = body if isinstance(body, bytes) else body.SerializeToString()
            return await web.post("/v1/traces", content=data, headers=headers)

        yield post


async def test_a_span_counts_once_in_any_encoding_and_any_batch(post, fleet):
    now = time.time()
    given = [tool(arguments={"n": it}, raised=BUG, ended=now - it / 2) for it in range(6)] + [chat(), chat()]
    answers = await asyncio.gather(
        post(export(*given[:4])),
        post(as_json(export(*given[2:])), JSON),
        post(gzip.compress(export(*given).SerializeToString()), PROTOBUF | GZIP),
        post(gzip.compress(as_json(export(*given[::-1]))), JSON | GZIP),
    )
    assert [(it.status_code, it.headers["content-type"], it.content) for it in answers] == [
        (200, "application/x-protobuf", b""),
        (200, "application/json", b"{}"),
    ] * 2
    assert (await health(fleet)).total_calls == 6
    [ticket] = await tickets(fleet)
    assert ticket.failing_input.keys() == {"n"} and ticket.trace_ids == [TRACE.hex()]
    [row] = await fleet.ask(LIST_COSTS, CostQuery())
    assert (row.name, row.requests, row.input_tokens, row.output_tokens) == ("shop", 2, 200, 20)


async def test_secrets_and_other_spans_never_reach_the_disk(post, fleet):
    leak = tool(arguments={"password": "hunter2hunter2"}, raised=("ValueError", "hunter2hunter2 is wrong"))
    others = chat({"gen_ai.input.messages": "hunter2 prompt"}), span({"url.full": "hunter2"})
    private = tool("private", {"note": "hunter2"}, raised=BUG)
    await post(export(leak, private, tool(arguments={"token": "hunter2hunter2"}), *others))
    assert (await health(fleet)).total_calls == 2
    stored = b"".join(it.read_bytes() for it in fleet.server.folder.rglob("*.blk"))
    assert b"is wrong" in stored and b"hunter2" not in stored


@pytest.mark.parametrize(
    "opaque",
    [
        {"error": "", "more": {"error.type": "tool_error"}},
        {
            "error": "Error running tool (non-fatal): {'tool_name': 'total', "
            "'error': 'Tool execution failed. Error details are redacted.'}",
            "more": {"output.value": "An error occurred while running the tool."},
        },
    ],
    ids=["MCP", "OpenAI Agents"],
)
async def test_a_failure_with_no_details_is_the_skills_only_if_nothing_else_works(post, fleet, opaque):
    def failures(name, count):
        return [tool(name, {"n": it}, **opaque) for it in range(count)]

    await post(export(tool("read"), *failures("read", 6), tool("read"), *failures("read", 6)))
    await post(export(tool("broke"), *failures("broke", 8), *failures("never", 5)))
    assert (await health(fleet, "read")).status == "healthy"
    assert sorted(it.skill_name for it in await tickets(fleet)) == ["broke", "never"]


async def test_bad_spans_are_a_partial_success(post, fleet):
    request = export(tool(), tool("x" * 200), tool(span_id=b""))
    partial = ExportTraceServiceResponse.FromString((await post(request)).content).partial_success
    assert partial.rejected_spans == 2 and "128 bytes" in partial.error_message
    assert (await post(as_json(request), JSON)).json()["partialSuccess"]["rejectedSpans"] == "2"
    assert (await health(fleet)).total_calls == 1


async def test_refusals_are_a_status_in_the_requests_encoding(post):
    bomb = gzip.compress(bytes(limits.TRACES_BYTES + 1), 1)
    for body, headers, status, cause in [
        (b"\xff\xff", {}, 400, "not "),
        (b"plain", GZIP, 400, "gzip"),
        (bomb[:100], GZIP, 400, "gzip"),
        (bomb, GZIP, 413, "limit"),
        (b"", {"Content-Encoding": "br"}, 415, "gzip"),
        (b"", {"Authorization": "Bearer wrong"}, 401, "intake token"),
    ]:
        binary, text = await post(body, PROTOBUF | headers), await post(body, JSON | headers)
        assert binary.status_code == text.status_code == status
        assert cause in Status.FromString(binary.content).message and cause in text.json()["message"]
    assert (await post(b"{}", {"Content-Type": "text/plain"})).status_code == 415
    assert "resourceSpans" in (await post(b'{"resource_spans": []}', JSON)).json()["message"]
    assert [(await post(b"")).status_code, (await post(b"{}", JSON)).status_code] == [200, 200]


async def test_a_collectors_batch_fits(post, fleet):
    now, filler = time.time(), {"gen_ai.input.messages": "x" * 4000}
    failures = [
        tool("big", {"text": '"\\' * 9000}, raised=("E", "m", '"' * 20000), ended=now) for _ in range(40)
    ]
    others = [tool(f"tool-{it % 700}", more=filler, ended=now) for it in range(8192 - 40)]
    assert (await post(export(*failures, *others))).status_code == 200
    assert [(await health(fleet, it)).total_calls for it in ("big", "tool-0")] == [40, 12]


async def test_an_export_that_is_refused_halfway_is_retried_with_no_loss_or_repeat(post, fleet):
    request, bus = export(tool("a", ended=(now := time.time())), tool("b", ended=now)), await fleet.bus()
    config = (await bus.jetstream(f"STREAM.INFO.{CALLS.name}"))["config"]
    await bus.jetstream(f"STREAM.UPDATE.{CALLS.name}", **config | {"max_msgs": 1})
    refused = await post(request)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
    await bus.jetstream(f"STREAM.UPDATE.{CALLS.name}", **config)
    assert (await post(request)).status_code == 200
    assert [(await health(fleet, it)).total_calls for it in "ab"] == [1, 1]
    assert len((await fleet.record(receipts.RECEIPTS, str(int(now)))).ids) == 16


async def test_with_the_bus_down_the_exporter_is_told_to_retry(post, fleet):
    await fleet.server.stop()
    answer = await post(export(tool()))
    assert answer.status_code == 503 and Status.FromString(answer.content).message
