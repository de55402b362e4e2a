"""Reading spans, in each convention and both encodings."""

import json
from contextlib import suppress

import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st

from reknit.diagnosis import Redactor
from reknit.errors import Rejected
from reknit.settings import Settings
from reknit_services.common.otlp import protobuf, reader, spans
from reknit_services.console.traces.inputs import InputKeeper
from support.spans import TRACE, as_json, chat, export, span, tool

OPENAI_AGENTS = "Error running tool (non-fatal): {'tool_name': 'total', 'error': %s}"


def read(*given, **options):
    request = export(*given, **options)
    readings = reader.read(protobuf.decode(request.SerializeToString()))
    for text in (as_json(request), MessageToJson(request).encode()):
        assert reader.read(spans.from_json(text)) == readings
    return readings


def call_of(given, **options):
    (reading,) = read(given, **options).found
    return reading.body


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("x", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "total"}),
        ("execute_tool total", {"gen_ai.operation.name": "execute_tool"}),
        ("running tool", {"gen_ai.tool.name": "total"}),
        ("MCP send tools/call total", {"mcp.method.name": "tools/call"}),
        ("x", {"openinference.span.kind": "TOOL", "tool.name": "total"}),
        ("total", {"openinference.span.kind": "TOOL"}),
        ("ai.toolCall", {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "total"}),
    ],
)
def test_each_convention_names_the_tool(name, attributes):
    assert [(it.name, it.body.ok) for it in read(span(attributes, name)).found] == [("total", True)]


def test_a_call_has_all_that_its_span_and_resource_say():
    resource = {"service.version": "1.2", "deployment.environment.name": "staging", "host.name": "web-1"}
    structured = {
        "gen_ai.tool.call.arguments": {"ids": [0, 2.5], "all": False},
        "gen_ai.conversation.id": "c1",
    }
    given = tool(more=structured, raised=("KeyError", "'data'", "Traceback"), ended=1_700_000_000)
    call = call_of(given, resource=resource | {"reknit.project": "shop"})
    assert (call.ok, call.error, call.caller) == (False, ("KeyError", "'data'", "Traceback"), "c1")
    assert (call.input_args, call.replayable) == ({"ids": [0, 2.5], "all": False}, True)
    assert (call.node, call.version, call.env, call.project) == ("web-1", "1.2", "staging", "shop")
    assert (call.ts, call.duration_ms, call.trace_id) == (1_700_000_000, 25, TRACE.hex())


@pytest.mark.parametrize("text", ["Oslo", '{"city": "Os', "[1]"])
def test_arguments_with_no_names_are_kept_and_never_replayed(text):
    call = call_of(tool(more={"input.value": text}))
    assert (call.input_args, call.replayable) == ({"input": text}, False)


def langchain(content, status):
    return {"output.value": json.dumps({"type": "tool", "data": {"content": content, "status": status}})}


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (tool(more={"gen_ai.tool.call.result": '{"left": 12}'}), None),
        (tool(more=langchain("3", "success")), None),
        (tool(more={"gen_ai.tool.call.result": '{"error": "db is gone"}'}), ("ToolError", "db is gone")),
        (tool(more={"ai.toolCall.result": '"KeyError: 5"'}), ("KeyError", "5")),
        (tool(more=langchain('{"error": "db is gone"}', "success")), ("ToolError", "db is gone")),
        (tool(more=langchain("no such thing", "error")), ("ToolError", "no such thing")),
        (tool(error=OPENAI_AGENTS % "\"'lines'\""), ("ToolError", "'lines'")),
        (tool(error="it broke"), ("ToolError", "it broke")),
        (tool(error="slow", more={"error.type": "TimeoutError"}), ("TimeoutError", "slow")),
        (
            tool(more={"error.type": "tool_error", "gen_ai.tool.call.result": "no file"}),
            ("ToolError", "no file"),
        ),
        (
            tool(raised=("ToolRetryError", "too big"), more={"pydantic_ai.tool.retry.cause": "model_retry"}),
            ("ModelRetry", "too big"),
        ),
    ],
)
def test_how_a_call_ended(given, error):
    call = call_of(given)
    assert (None if call.ok else call.error[:2]) == error
    assert not call.expected


def test_an_exception_that_the_tool_handled_is_no_failure():
    given = tool(raised=("OSError", "retrying"))
    given.status.code = 0
    assert call_of(given).ok


@pytest.mark.parametrize(
    "given",
    [
        tool(error="Invalid request parameters", more={"error.type": "-32602"}),
        tool(raised=("ValidationError", "a"), more={"pydantic_ai.tool.failure_stage": "validation"}),
        tool(raised=("pydantic_core.ValidationError", "a", '  File "base.py", line 1, in _parse_input\n')),
    ],
)
def test_arguments_that_fail_the_schema_are_the_callers_mistake(given):
    assert call_of(given).expected


def test_pauses_interruptions_and_other_spans_are_left_out():
    readings = read(
        tool(more={"pydantic_ai.tool.deferral.name": "ApprovalRequired"}),
        tool(raised=("asyncio.exceptions.CancelledError", "")),
        span({"mcp.method.name": "tools/list"}),
        span({"openinference.span.kind": "TOOL"}, "handoff to billing"),
        span({"http.request.method": "GET"}, error="500"),
        span({"openinference.span.kind": "CHAIN", "tool.name": "x"}),
        chat({"gen_ai.operation.name": "invoke_agent"}),
        span({"ai.operationId": "ai.generateText", "ai.usage.inputTokens": 300}),
    )
    assert readings == reader.Readings()


def test_layers_that_show_one_call_or_one_request_count_once():
    outer, model, mcp = tool(arguments={"a": 1}), chat(), {"mcp.method.name": "tools/call"}
    client = tool(more=mcp, parent=outer)
    layers = tool(more=mcp, parent=client), client, outer, outer, chat(parent=model), model
    others = tool("other", more=mcp, parent=outer), tool(parent=outer), chat(parent=outer)
    assert [it.name for it in read(*layers).found] == ["parse", "shop"]
    assert read(*layers).found[0].body.input_args == {"a": 1}
    assert len(read(*layers, *others).found) == 5


def test_usage_in_each_convention():
    counts = {"llm.token_count.prompt": "7", "llm.token_count.completion": 3.0, "llm.cost.total": 0.5}
    found = read(
        chat({"gen_ai.agent.name": "billing", "operation.cost": float("nan")}),
        span({"openinference.span.kind": "LLM", **counts}),
        span(
            {
                "ai.operationId": "ai.streamText.doStream",
                "ai.usage.promptTokens": 5,
                "ai.usage.outputTokens": -1,
            }
        ),
    ).found
    assert [(it.name, it.body.input_tokens, it.body.output_tokens, it.body.cost) for it in found] == [
        ("billing", 100, 10, 0),
        ("shop", 7, 3, 0.5),
        ("shop", 5, 0, 0),
    ]


def test_a_bad_span_is_rejected_alone():
    nameless = span({"gen_ai.operation.name": "execute_tool"})
    readings = read(tool("x" * 129), tool(span_id=b""), tool(end_time_unix_nano=0), nameless, tool("fine"))
    assert [it.name for it in readings.found] == ["fine"]
    for problem, cause in zip(
        readings.problems, ("128", "span id", "end time", "name its tool"), strict=True
    ):
        assert cause in problem


def test_json_may_have_nulls_a_byte_order_mark_and_half_a_surrogate_pair():
    text = (
        as_json(export(tool(error="cut HERE")))
        .replace(b"HERE", b"\\ud83d")
        .replace(b'"name"', b'"events": null, "name"')
    )
    assert reader.read(spans.from_json(b"\xef\xbb\xbf" + text)).found[0].body.error_message == "cut ?"


@given(st.data())
def test_a_damaged_request_is_read_or_rejected(data):
    request = export(
        tool(arguments={"a": 1}, raised=("E", "m"), span_id=b"1" * 8, ended=1),
        chat(span_id=b"2" * 8, ended=1),
    )
    for decode, whole in (
        (protobuf.decode, request.SerializeToString()),
        (spans.from_json, as_json(request)),
    ):
        place = data.draw(st.integers(0, len(whole) - 1))
        with suppress(Rejected):
            assert (
                len(
                    reader.read(
                        decode(whole[:place] + data.draw(st.binary(max_size=2)) + whole[place + 1 :])
                    ).found
                )
                <= 2
            )


def test_a_busy_tool_keeps_the_arguments_of_successes_that_bear_on_a_failure():
    def by(caller, number, **options):
        return tool(arguments={"n": number}, more={"session.id": caller}, **options)

    found = read(
        *(by("a", it) for it in range(300)), by("b", 1000, error="bad"), by("a", 5), by("b", 6), by("a", 1000)
    ).found
    InputKeeper().redact(found, Settings(), Redactor())
    assert [it.body.input_args for it in found[-4:]] == [{"n": 1000}, None, {"n": 6}, {"n": 1000}]
    assert sum(it.body.input_args is not None for it in found[:300]) == 256
