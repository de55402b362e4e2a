"""The examples in docs/integrations, with scripted models."""

import json
import runpy
from contextlib import suppress
from pathlib import Path

import pytest

from reknit.testing import OfflineMonitor

EXAMPLES = Path(__file__).parents[2] / "docs/integrations/examples"


def example(name):
    loaded = runpy.run_path(str(EXAMPLES / f"{name}_agent.py"))
    return loaded["build"], loaded["forecast"]


def pydantic_ai(monitor):
    from pydantic_ai import ModelResponse, TextPart, Tool, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    build, plain = example("pydantic_ai")

    def model(messages, info):
        [offered], unmonitored = info.function_tools, Tool(plain).tool_def
        assert offered.parameters_json_schema == unmonitored.parameters_json_schema
        assert (offered.name, offered.description) == (unmonitored.name, unmonitored.description)
        heard = messages[-1].parts[-1].content
        return ModelResponse([TextPart(heard) if messages[1:] else ToolCallPart("forecast", {"city": heard})])

    async def ask(city):
        return (await build(FunctionModel(model), monitor).run(city)).output

    return ask


def langgraph(monitor):
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langchain_core.utils.function_calling import convert_to_openai_tool

    build, plain = example("langgraph")

    class Model:
        def bind_tools(self, tools):
            assert convert_to_openai_tool(*tools) == convert_to_openai_tool(tool(plain))
            return self

        def invoke(self, messages):
            heard = messages[-1].content
            call = {"name": "forecast", "args": {"city": heard}, "id": "1"}
            return AIMessage(heard) if messages[1:] else AIMessage("", tool_calls=[call])

    async def ask(city):
        return (await build(Model(), monitor).ainvoke({"messages": [city]}))["messages"][-1].content

    return ask


def openai_agents(monitor):
    from agents import Model, ModelResponse, RunConfig, Runner, Usage, function_tool
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage

    build, plain = example("openai_agents")

    class Scripted(Model):
        stream_response = None

        async def get_response(self, *, input, tools, **_):
            [offered], unmonitored = tools, function_tool(plain)
            assert offered.params_json_schema == unmonitored.params_json_schema
            assert (offered.name, offered.description) == (unmonitored.name, unmonitored.description)
            if input[1:]:
                text = {"type": "output_text", "text": input[-1]["output"], "annotations": []}
                item = ResponseOutputMessage(
                    id="1", type="message", role="assistant", status="completed", content=[text]
                )
            else:
                city = json.dumps({"city": input[0]["content"]})
                item = ResponseFunctionToolCall(
                    type="function_call", call_id="1", name="forecast", arguments=city
                )
            return ModelResponse([item], Usage(), None)

    async def ask(city):
        agent = build(Scripted(), monitor)
        return (await Runner.run(agent, city, run_config=RunConfig(tracing_disabled=True))).final_output

    return ask


@pytest.mark.parametrize("framework", [pydantic_ai, langgraph, openai_agents])
async def test_schemas_are_unchanged_and_a_quarantine_reaches_the_model(framework, workspace):
    monitor = OfflineMonitor(workspace=workspace)
    ask = framework(monitor)
    assert await ask("Oslo") == "rain"
    for _ in range(5):
        with suppress(KeyError):
            await ask("Bergen")
    assert [call.input_args["city"] for call in monitor.failures("forecast")] == ["Bergen"] * 5

    heard = await ask("Oslo")
    assert "'forecast' is quarantined until" in heard and "KeyError: 'Bergen'" in heard
    assert heard.endswith("find another way.")
