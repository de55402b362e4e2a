"""Real agents of each framework, with reknit's adapter and a model that makes the calls of a script."""

import asyncio
import json
from dataclasses import dataclass, field


@dataclass
class Run:
    """What the model was sent: with each request, its instructions and the tool's description."""

    calls: list
    instructions: list = field(default_factory=list)
    descriptions: list = field(default_factory=list)
    results: list = field(default_factory=list)

    def next_call(self, instructions, description, results):
        self.instructions.append(instructions)
        self.descriptions.append(description)
        self.results = results
        return self.calls[len(results)] if len(results) < len(self.calls) else None


class Framework:
    """An agent with one tool. `shows_errors` has the framework show the model a `ValueError`."""

    def __init__(self, function, monitor, *, lessons=True, timeout=None, shows_errors=False):
        self.name, self.timeout, self.shows_errors = function.__name__, timeout, shows_errors
        self.build(function, monitor, lessons)

    async def run(self, *calls, task="Go on."):
        self.script = Run(list(calls))
        await self.converse(task)
        return self.script


class PydanticAI(Framework):
    def build(self, function, monitor, lessons):
        from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, Tool, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        from reknit.integrations.pydantic_ai import Reknit

        async def model(messages, info):
            parts = [part for it in messages for part in it.parts if part.part_kind == "tool-return"]
            results = [part.model_response_str() for part in parts]
            call = self.script.next_call(info.instructions, info.function_tools[0].description, results)
            return ModelResponse(
                [TextPart("done") if call is None else ToolCallPart(self.name, json.dumps(call))]
            )

        self.tool = Tool(function, timeout=self.timeout, max_retries=50)
        self.agent = Agent(
            FunctionModel(model),
            instructions="Be brief.",
            tools=[self.tool],
            output_type=[str, DeferredToolRequests],
            capabilities=[Reknit(monitor, lessons=lessons)],
        )

    async def converse(self, task):
        await self.agent.run(task)


class LangChain(Framework):
    def model(self):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult

        class Scripted(BaseChatModel):
            _llm_type = "scripted"

            def bind_tools(model, tools, **_):
                return model.bind(description=tools[0].description)

            def _generate(_, messages, *__, description, **___):
                results = [it.text for it in messages if it.type == "tool"]
                call = self.script.next_call(messages[0].text, description, results)
                calls = [] if call is None else [{"name": self.name, "args": call, "id": str(len(results))}]
                return ChatResult(generations=[ChatGeneration(message=AIMessage("done", tool_calls=calls))])

        return Scripted()

    def build(self, function, monitor, lessons):
        from langchain.agents import create_agent
        from langchain_core.tools import tool

        from reknit.integrations.langchain import Reknit

        self.tool = tool(function)
        self.agent = create_agent(
            self.model(),
            [self.tool],
            system_prompt="Be brief.",
            middleware=[Reknit(monitor, lessons=lessons)],
        )

    async def converse(self, task):
        try:
            await asyncio.wait_for(
                self.agent.ainvoke({"messages": [task]}), self.timeout and 3 * self.timeout
            )
        except TimeoutError:
            if not self.timeout:
                raise


class LangGraph(LangChain):
    def build(self, function, monitor, lessons):
        from langchain_core.messages import SystemMessage
        from langchain_core.tools import tool
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import tools_condition

        from reknit.integrations.langchain import Reknit

        reknit, self.tool = Reknit(monitor, lessons=lessons), tool(function)

        def think(state):
            system = SystemMessage(f"Be brief.\n\n{reknit.lessons(state['messages'])}".strip())
            model = self.model().bind_tools(reknit.with_usage_notes([self.tool]))
            return {"messages": [model.invoke([system, *state["messages"]])]}

        options = {"handle_tool_errors": (ValueError,)} if self.shows_errors else {}
        self.graph = StateGraph(MessagesState).add_node("model", think)
        self.graph.add_node("tools", reknit.tool_node([self.tool], **options))
        self.graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
        self.agent = self.graph.add_edge("tools", "model").compile()


class SyncLangChain(LangChain):
    async def converse(self, task):
        await asyncio.to_thread(self.agent.invoke, {"messages": [task]})


class OpenAIAgents(Framework):
    def build(self, function, monitor, lessons):
        from agents import Agent, Model, ModelResponse, Usage, function_tool
        from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage

        from reknit.integrations.openai_agents import monitor_agent

        class Scripted(Model):
            stream_response = None

            async def get_response(_, *, system_instructions, input, tools, **__):
                results = [it["output"] for it in input if it.get("type") == "function_call_output"]
                call = self.script.next_call(system_instructions, tools[0].description, results)
                if call is None:
                    text = {"type": "output_text", "text": "done", "annotations": []}
                    item = ResponseOutputMessage(
                        id="1", type="message", role="assistant", status="completed", content=[text]
                    )
                else:
                    id, arguments = str(len(results)), json.dumps(call)
                    item = ResponseFunctionToolCall(
                        type="function_call", call_id=id, name=self.name, arguments=arguments
                    )
                return ModelResponse([item], Usage(), None)

        options = {"failure_error_function": lambda _, error: str(error)} if self.shows_errors else {}
        self.tool = function_tool(function, timeout=self.timeout, **options)
        agent = Agent(name="Clerk", instructions="Be brief.", model=Scripted(), tools=[self.tool])
        self.agent = monitor_agent(agent, monitor, lessons=lessons)

    async def converse(self, task):
        from agents import RunConfig, Runner

        self.result = await Runner.run(
            self.agent, task, max_turns=50, run_config=RunConfig(tracing_disabled=True)
        )


FRAMEWORKS = [PydanticAI, LangChain, SyncLangChain, LangGraph, OpenAIAgents]
ASYNC_FRAMEWORKS = [it for it in FRAMEWORKS if it is not SyncLangChain]
