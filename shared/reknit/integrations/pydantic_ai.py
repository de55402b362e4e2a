"""Monitoring every tool of a pydantic-ai agent: `Agent(model, capabilities=[Reknit()])`."""

from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from pydantic import ValidationError
from pydantic_ai import (
    AbstractToolset,
    ModelRetry,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolReturn,
    ToolsetTool,
    UserPromptPart,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_core import InitErrorDetails, PydanticCustomError

from reknit.client.lessons import Lessons
from reknit.client.monitor import SkillMonitor
from reknit.errors import SkillQuarantined
from reknit.integrations._adapter import Adapter, ToolFunction, paragraphs, usage_notes
from reknit.integrations._tool_call import ToolCall, refusal

__all__ = ["Reknit"]

Shown = TypeVar("Shown", bound=ValidationError | ModelRetry | ToolFailed)
"""An exception whose text the model reads."""


class Reknit(AbstractCapability[Any]):
    """Records and guards an agent's tools, and gives its model the fleet's usage notes and lessons.

    `lessons` is True for those of the monitor's fleet, False for none, or a `Lessons` of your own.
    """

    def __init__(self, monitor: SkillMonitor | None = None, *, lessons: Lessons | bool = True) -> None:
        self._adapter = Adapter(monitor, lessons)
        self._briefing: str | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy(self)

    def get_instructions(self) -> Callable[[RunContext[Any]], Awaitable[str | None]]:
        return self._lessons  # as a function, so that it follows the instructions that never change

    async def _lessons(self, ctx: RunContext[Any]) -> str | None:
        if self._briefing is None:
            self._briefing = await self._adapter.lessons_async(_task(ctx))
        return self._briefing or None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _MonitoredToolset(toolset, self._adapter)

    async def on_tool_validate_error(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: str | dict[str, Any],
        error: ValidationError | ModelRetry,
    ) -> dict[str, Any]:
        tools = (ctx.tool_manager and ctx.tool_manager.tools) or {}
        observer = await self._adapter.observer_async(call.tool_name, _function(tools.get(call.tool_name)))
        if observer is None:
            raise error
        with ToolCall(observer, args, _caller(ctx)) as attempt:
            attempt.rejected(error)
        raise _with_notice(error, attempt.notice)


@dataclass
class _MonitoredToolset(WrapperToolset[Any]):
    adapter: Adapter

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = dict(await super().get_tools(ctx))
        for name, tool in tools.items():
            if notes := usage_notes(await self.adapter.observer_async(name, _function(tool))):
                description = paragraphs(tool.tool_def.description, notes)
                tools[name] = replace(tool, tool_def=replace(tool.tool_def, description=description))
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        function = _function(tool)
        if (observer := await self.adapter.observer_async(name, function)) is None:
            return await super().call_tool(name, tool_args, ctx, tool)
        with ToolCall(observer, _arguments(ctx, tool_args), _caller(ctx)) as call:
            try:
                await call.begin_async()
                result = await super().call_tool(name, tool_args, ctx, tool)
            except SkillQuarantined as error:
                call.raised(error)
                raise ToolFailed(refusal(name)) from error
            except (ModelRetry, ToolFailed, ValidationError) as error:
                _record(call, error, is_remote=function is None)
                if call.notice:
                    raise _with_notice(error, call.notice) from error
                raise
            value = result.return_value if isinstance(result, ToolReturn) else result
            call.returned(value)
        if call.notice and isinstance(result, ToolReturn):
            return replace(result, return_value=call.with_notice(value))
        return call.with_notice(result)


def _record(call: ToolCall, error: ModelRetry | ToolFailed | ValidationError, *, is_remote: bool) -> None:
    """Record an error. pydantic-ai also reports its time limit and an MCP server's errors as `ModelRetry`."""
    behind = error.__context__
    if isinstance(behind, TimeoutError) and not call.came_from_the_tool(error):
        if call.came_from_the_tool(behind):
            call.raised(behind)
        else:
            call.timed_out(behind.__context__ or behind)
    elif is_remote and error.__cause__:
        call.reported_error(str(error))
    else:
        call.raised(error)


def _with_notice(error: Shown, notice: str | None) -> Shown:
    """Return an error of the same type whose text ends with a notice. The tool may raise its own again."""
    if not notice:
        return error
    if isinstance(error, ValidationError):
        *others, last = error.errors()
        details = [
            InitErrorDetails(
                type=PydanticCustomError(it["type"], it["msg"]), loc=it["loc"], input=it["input"]
            )
            for it in (*others, last | {"msg": f"{last['msg']}\n{notice}"})
        ]
        return error.from_exception_data(error.title, details)
    told = type(error).__new__(type(error), message := f"{error.message}\n{notice}")
    vars(told).update(vars(error), message=message)
    return told


def _function(tool: ToolsetTool[Any] | None) -> ToolFunction:
    """Return the function behind a tool, or None if it has none, as an MCP server's does not."""
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _arguments(ctx: RunContext[Any], validated: dict[str, Any]) -> object:
    """Return a call's arguments as the model wrote them, since a usage note is about that form."""
    for message in reversed(ctx.messages):
        for part in message.parts:
            if isinstance(part, ToolCallPart) and part.tool_call_id == ctx.tool_call_id:
                return part.args or {}
    return validated


def _caller(ctx: RunContext[Any]) -> str | None:
    return ctx.conversation_id or ctx.run_id


def _task(ctx: RunContext[Any]) -> str:
    said = [part.content for it in ctx.messages for part in it.parts if isinstance(part, UserPromptPart)]
    prompt = ctx.prompt or (said[-1] if said else "")
    return prompt if isinstance(prompt, str) else "\n".join(it for it in prompt if isinstance(it, str))
