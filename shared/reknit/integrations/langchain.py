"""Monitoring every tool of a LangChain agent or a LangGraph graph.

`create_agent(model, tools, middleware=[Reknit()])`, or `Reknit().tool_node(tools)` in a graph of your own.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from pydantic import BaseModel, ValidationError

from reknit.client.lessons import Lessons
from reknit.client.monitor import SkillMonitor
from reknit.errors import SkillQuarantined
from reknit.integrations._adapter import Adapter, ToolFunction, off_the_loop, paragraphs, usage_notes
from reknit.integrations._tool_call import ToolCall, refusal

__all__ = ["Reknit"]

T = TypeVar("T")

_RUNS_KEPT = 1024


class Reknit(AgentMiddleware[Any, Any]):
    """Records and guards an agent's tools, and gives its model the fleet's usage notes and lessons.

    `lessons` is True for those of the monitor's fleet, False for none, or a `Lessons` of your own.
    """

    def __init__(self, monitor: SkillMonitor | None = None, *, lessons: Lessons | bool = True) -> None:
        self._adapter = adapter = Adapter(monitor, lessons)
        self._lessons_of_run = lru_cache(_RUNS_KEPT)(lambda _run, task: adapter.lessons(task))

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """Return a LangGraph `ToolNode` whose tools are monitored. The options are `ToolNode`'s."""
        if not isinstance(options.get("handle_tool_errors", True), bool | str):
            options["handle_tool_errors"] = _only(options["handle_tool_errors"])
        return ToolNode(
            tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options
        )

    def with_usage_notes(self, tools: Sequence[T]) -> list[T]:
        """Return tools for `bind_tools`. One that has usage notes is a copy, with them in its description."""
        return [self._with_usage_notes(tool) for tool in tools]

    def _with_usage_notes(self, tool: Any) -> Any:
        if isinstance(tool, BaseTool) and (
            notes := usage_notes(self._adapter.observer(tool.name, _function(tool)))
        ):
            return tool.model_copy(update={"description": paragraphs(tool.description, notes)})
        return tool

    def lessons(self, messages: Sequence[Any]) -> str:
        """Return the lessons for the person's last message, or "". They stay the same for the whole run."""
        task = _task(messages)
        if task and task.id:
            return self._lessons_of_run(task.id, str(task.text))
        return self._adapter.lessons(str(task.text) if task else "")

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], T]) -> T:
        return handler(self._briefed(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[T]]
    ) -> T:
        return await handler(await off_the_loop(lambda: self._briefed(request)))

    def _briefed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        system = request.system_message
        if lessons := self.lessons(request.messages):
            system = system or SystemMessage("")
            system = system.model_copy(update={"content": _extended(system.content, lessons)})
        return request.override(tools=self.with_usage_notes(request.tools), system_message=system)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        tool = request.tool
        if tool is None or not (observer := self._adapter.observer(tool.name, _function(tool))):
            return handler(request)
        with ToolCall(observer, request.tool_call["args"], _caller(request)) as call:
            listener = _Listener(call, request, tool)
            try:
                call.begin()
                return listener.finish(handler(listener.request))
            except SkillQuarantined:
                return listener.refusal()

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        tool = request.tool
        if tool is None or not (
            observer := await self._adapter.observer_async(tool.name, _function(tool, is_async=True))
        ):
            return await handler(request)
        with ToolCall(observer, request.tool_call["args"], _caller(request)) as call:
            listener = _Listener(call, request, tool)
            try:
                await call.begin_async()
                return listener.finish(await handler(listener.request))
            except SkillQuarantined:
                return listener.refusal()


class _Listener(BaseCallbackHandler):
    """Records how one call ends. As the tool's callback, it hears an exception before that becomes text."""

    run_inline = True

    def __init__(self, call: ToolCall, request: ToolCallRequest, tool: BaseTool) -> None:
        self._call, self._tool = call, tool
        self.request = request.override(tool=_listened(tool, self))
        self._is_refused = False

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        self._is_refused = isinstance(error, SkillQuarantined)  # by a skill that the tool calls
        if isinstance(error, ValidationError) and not self._call.came_from_the_tool(error):
            self._call.rejected(error)
        else:
            self._call.raised(error)

    def finish(self, result: Any) -> Any:
        if not isinstance(result, ToolMessage):
            self._call.returned(None)
            return result
        if result.status != "error":
            self._call.returned(str(result.text))
        elif invalid := self._handled_validation_error():
            self._call.rejected(invalid)
        else:
            self._call.reported_error(str(result.text))
        if self._is_refused:
            return self.refusal()
        if notice := self._call.notice:
            return result.model_copy(update={"content": _extended(result.content, notice)})
        return result

    def refusal(self) -> ToolMessage:
        name, id = self._tool.name, self.request.tool_call["id"]
        return ToolMessage(refusal(name), name=name, tool_call_id=id, status="error")

    def _handled_validation_error(self) -> ValidationError | None:
        """Return the error that the tool's `handle_validation_error` turned into text, if any."""
        schema = self._tool.handle_validation_error and self._tool.tool_call_schema
        try:
            if isinstance(schema, type) and issubclass(schema, BaseModel):
                schema.model_validate(self.request.tool_call["args"])
        except ValidationError as error:
            return error
        return None


def _listened(tool: BaseTool, listener: BaseCallbackHandler) -> BaseTool:
    """Return a copy of a tool with one more callback, which runs the tool's own code.

    A tool that is a class may keep state on itself, which a plain copy would lose.
    """
    listened = copy(tool)
    if isinstance(tool.callbacks, list | None):
        callbacks: Any = [*(tool.callbacks or ()), listener]
    else:
        (callbacks := copy(tool.callbacks)).handlers = [*tool.callbacks.handlers, listener]
    vars(listened).update(callbacks=callbacks, _run=tool._run, _arun=tool._arun)
    return listened


def _only(handled: Any) -> Callable[[Exception], str]:
    """Return an error handler that raises what `handled` does not cover.

    A `ToolNode` with a wrapper gives its handler every exception, whichever types it was meant for.
    """
    from langgraph.prebuilt.tool_node import _handle_tool_error, _infer_handled_types

    types = handled if isinstance(handled, type | tuple) else _infer_handled_types(handled)

    def handle(error: Exception) -> str:
        if not isinstance(error, types):
            raise error
        return _handle_tool_error(error, flag=handled)

    return handle


def _extended(content: str | list[Any], text: str) -> str | list[Any]:
    """Return a message's content with text after it. Blocks are kept, as one may end a cached prefix."""
    return (
        paragraphs(content, text) if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    )


def _function(tool: BaseTool, *, is_async: bool = False) -> ToolFunction:
    """Return the code that a tool runs."""
    plain, coroutine = getattr(tool, "func", None), getattr(tool, "coroutine", None)
    if not (plain or coroutine):
        plain, coroutine = tool._run, tool._arun if type(tool)._arun is not BaseTool._arun else None
    return (coroutine or plain) if is_async else (plain or coroutine)


def _caller(request: ToolCallRequest) -> object:
    """Return the thread, or else what stands for the run: the id of the message that began it."""
    config, state = getattr(request.runtime, "config", None) or {}, request.state
    if (thread := config.get("configurable", {}).get("thread_id")) is not None:
        return str(thread)
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    task = _task(messages) if isinstance(messages, Sequence) else None
    return task.id if task else None


def _task(messages: Sequence[Any]) -> HumanMessage | None:
    return next((it for it in reversed(messages) if isinstance(it, HumanMessage)), None)
