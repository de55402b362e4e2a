"""Monitoring every tool of an OpenAI Agents agent: `monitor_agent(agent)`."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agents import Agent, FunctionTool, ModelBehaviorError, RunContextWrapper, Tool, UserError
from agents.function_schema import function_schema
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    _FailureHandlingFunctionToolInvoker,
    _get_function_tool_invoke_context,
)
from agents.tool_context import ToolContext
from pydantic import ValidationError

from reknit.client.call_outcome import CallObserver
from reknit.client.lessons import Lessons
from reknit.client.monitor import SkillMonitor
from reknit.errors import SkillQuarantined
from reknit.integrations._adapter import Adapter, paragraphs, usage_notes
from reknit.integrations._tool_call import ToolCall, refusal
from reknit.util import names

__all__ = ["monitor_agent"]

A = TypeVar("A", bound=Agent[Any])


def monitor_agent(agent: A, monitor: SkillMonitor | None = None, *, lessons: Lessons | bool = True) -> A:
    """Record and guard an agent's tools, and give its model the fleet's usage notes and lessons.

    It returns the same agent. Its clones, and the agents in its `handoffs`, are monitored too.
    `lessons` is True for those of the monitor's fleet, False for none, or a `Lessons` of your own.
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"monitor_agent takes an Agent, not {agent!r}")
    adapter, waiting = Adapter(monitor, lessons), list[Any]([agent])
    for each in waiting:
        if not isinstance(each, _Monitored):
            each.__class__ = _monitored(each.__class__)
            waiting += [it for it in each.handoffs if isinstance(it, Agent)]
        elif each is not agent:  # it keeps the options that it was given
            continue
        vars(each)["_reknit"] = adapter
    return agent


@dataclass
class _Run:
    id: str = field(default_factory=names.new_id)
    lessons: dict[Adapter, str] = field(default_factory=dict)


_runs: WeakKeyDictionary[RunContextWrapper[Any], _Run] = WeakKeyDictionary()


class _Monitored(Agent[Any]):
    """Overrides the two methods by which a run asks its agent for tools and instructions on each turn."""

    _reknit: Adapter | None = None

    def clone(self, **changes: Any) -> Agent[Any]:
        vars(cloned := super().clone(**changes))["_reknit"] = self._reknit
        return cloned

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools, run = list(await super().get_all_tools(run_context)), _runs.setdefault(run_context, _Run())
        for place, tool in enumerate(tools):
            if self._reknit and isinstance(tool, FunctionTool):
                function = getattr(tool, "__wrapped__", None)
                if observer := await self._reknit.observer_async(tool.qualified_name, function):
                    tools[place] = monitored = copy(tool)
                    monitored.description = paragraphs(tool.description, usage_notes(observer))
                    monitored.on_invoke_tool = _Invoker(tool, observer, run)
        return tools

    async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str | None:
        own, told = (
            await super().get_system_prompt(run_context),
            _runs.setdefault(run_context, _Run()).lessons,
        )
        if (adapter := self._reknit) is None:
            return own
        if adapter not in told:
            told[adapter] = await adapter.lessons_async(_task(run_context))
        return paragraphs(own, told[adapter]) or own


@cache
def _monitored(kind: type[Any]) -> type[Any]:
    return type(kind.__name__, (_Monitored, kind), {"__module__": kind.__module__})


class _Invoker(_FailureHandlingFunctionToolInvoker):
    """Calls a tool and records the call. The SDK checks for this base class before it asks for approval."""

    def __init__(self, tool: FunctionTool, observer: CallObserver, run: _Run) -> None:
        self._tool, self._observer, self._run = tool, observer, run
        self._invoke_tool_impl: Any = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)

    def __agents_bind_function_tool__(self, function_tool: FunctionTool) -> "_Invoker":
        return self

    async def __call__(self, ctx: ToolContext[Any], input: str) -> Any:
        tool, handled = self._tool, list[Exception]()
        caller = getattr(ctx.run_config, "group_id", None) or self._run.id
        with ToolCall(self._observer, input, caller, tool.timeout_seconds) as call:
            try:
                await call.begin_async()
                result = await self._listened(handled)(_get_function_tool_invoke_context(tool, ctx), input)
            except Exception as error:
                self._record(call, error)
                if not isinstance(error, SkillQuarantined):
                    raise
                return self._refusal(ctx)
            if handled:
                self._record(call, handled[0])
            call.returned(result)
        if handled and isinstance(handled[0], SkillQuarantined):  # a skill that the tool calls
            return self._refusal(ctx)
        return result if tool.output_json_schema and not handled else call.with_notice(result)

    def _refusal(self, ctx: ToolContext[Any]) -> str:
        setattr(ctx, _DEFAULT_FAILURE_HANDLED_ATTR, True)  # so that it need not fit the tool's output type
        return refusal(self._tool.name)

    def _listened(self, handled: list[Exception]) -> Any:
        """Return the tool's own invoker, made to tell of an exception that it turns into a result."""
        invoker = self._tool.on_invoke_tool
        if not isinstance(invoker, _FailureHandlingFunctionToolInvoker):
            return invoker

        def on_handled_error(tool: FunctionTool, error: Exception, input: str, ctx: ToolContext[Any]) -> None:
            handled.append(error)
            invoker._on_handled_error(tool, error, input, ctx)

        listened = copy(invoker)
        listened._on_handled_error = on_handled_error
        return listened

    def _record(self, call: ToolCall, error: Exception) -> None:
        if isinstance(error, ModelBehaviorError) and str(error).startswith("Invalid JSON input for tool"):
            call.rejected(self._validation_error(call.inputs[1]) or error)
        else:
            call.raised(error)

    def _validation_error(self, arguments: dict[str, Any]) -> ValidationError | None:
        """Validate the arguments again, since by default the SDK hides which of them was wrong."""
        with suppress(AttributeError, TypeError, NameError, UserError):
            schema = function_schema(self._tool.__wrapped__, strict_json_schema=False)
            try:
                schema.params_pydantic_model.model_validate(arguments)
            except ValidationError as error:
                return error
        return None


def _task(context: RunContextWrapper[Any]) -> str:
    items: list[Any] = context.turn_input
    said = next((it["content"] for it in reversed(items) if it.get("role") == "user"), "")
    return said if isinstance(said, str) else "\n".join(part.get("text", "") for part in said)
