"""The built-in coder: the model under `[model]`, with tools that reach only the staged copy."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reknit.settings import Settings
from reknit.util.text import one_line
from reknit_services.builder.coders.assignment import MAX_TURNS, Assignment, CoderResult, Unmeasured, priced
from reknit_services.builder.coders.file_tools import FileTools
from reknit_services.builder.rules import coder_output, replied_code
from reknit_services.common import llm

if TYPE_CHECKING:
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelMessage, ModelResponse

_INSTRUCTIONS = (
    "You change a project's files. To change one short file that the task shows, just reply with its new "
    "text in a code block. For anything else, call the tools. You cannot run anything. Be brief."
)
# Small models write code well, and an edit's arguments badly.
_CUE = "Give the cause in one sentence. Then give the whole corrected file in a code block."
_REMINDER = "No file has changed yet. Give the corrected code in a code block, or call the tools."
_ANSWER_TOKENS = 8192
_REPEATS = 3  # of one call in a row, after which the model is going round in circles


class _OverBudget(Exception):
    """The run has reached its spending cap."""


@dataclass
class _Conversation:
    settings: Settings
    agent: "Agent[None, str]"
    budget: float
    cost: float = 0
    messages: "list[ModelMessage]" = field(default_factory=list)

    async def say(self, prompt: str) -> str | None:
        """Return the model's last words once it has done with its tools, or None if it is stuck."""
        from pydantic_ai.usage import UsageLimits

        calls, limits = [], UsageLimits(request_limit=MAX_TURNS)
        async with self.agent.iter(prompt, message_history=self.messages, usage_limits=limits) as turns:
            async for node in turns:
                if self.agent.is_call_tools_node(node):
                    self.cost += _cost(self.settings, node.model_response)
                    await llm.check_context(self.settings.model, turns.all_messages())
                    calls.append([(it.tool_name, it.args) for it in node.model_response.tool_calls])
                    if calls[-_REPEATS:] == calls[-1:] * _REPEATS:
                        return None
                elif self.agent.is_model_request_node(node) and self.cost >= self.budget:
                    raise _OverBudget
        self.messages = turns.all_messages()
        return turns.result.output if turns.result else ""


async def run(settings: Settings, work: Assignment) -> CoderResult:
    model = await llm.model(settings.model)

    from pydantic_ai import Agent, Tool
    from pydantic_ai.exceptions import AgentRunError

    files = FileTools(work.stage.workspace.resolve())
    agent = Agent(
        model,
        instructions=_INSTRUCTIONS,
        tools=[Tool(tool, takes_ctx=False, sequential=True, max_retries=3) for tool in files.all()],
        model_settings=llm.request_settings(settings.model, model, _ANSWER_TOKENS, cached=True),
    )
    conversation, shown = _Conversation(settings, agent, work.budget), _texts(files, work.focus)
    try:
        async with asyncio.timeout(work.seconds), agent:
            said = await conversation.say(work.prompt + f"\n{_CUE}" * _is_short(shown))
            _apply_code(said, files, shown)
            if _is_only_talk(said, files, work):
                said = await conversation.say(_REMINDER)
                _apply_code(said, files, shown)
    except _OverBudget:
        failure = "reached the spending cap"
    except TimeoutError:
        failure = f"did not finish within {work.seconds:.3g} s"
    except AgentRunError as error:
        failure = f"failed: {one_line(llm.reason(error), 600)}"
    else:
        if said is not None or files.has_changed:
            return CoderResult(said or "", conversation.cost)
        failure = "kept repeating one call"
    return CoderResult(cost=conversation.cost, failure=failure)


def _is_only_talk(said: str | None, files: FileTools, work: Assignment) -> bool:
    """Return whether the model was shown the code to change, and neither changed it nor gave up."""
    return bool(work.focus and said and not files.has_changed and not coder_output.remarks(said).person)


def _texts(files: FileTools, paths: Iterable[str]) -> dict[str, str]:
    found = {}
    for path in paths:
        with suppress(OSError, ValueError):  # the file is gone, or is not text
            found[path] = files.read_file(path)
    return found


def _is_short(shown: Mapping[str, str]) -> bool:
    return 0 < sum(map(len, shown.values())) <= replied_code.WHOLE_BYTES


def _apply_code(said: str | None, files: FileTools, shown: Mapping[str, str]) -> None:
    """Put the code in a reply into the first quoted file that it fits, unless a tool has changed one."""
    if _texts(files, shown) == shown:
        for path, source in shown.items():
            if text := replied_code.applied(said or "", path, source):
                with suppress(ValueError):  # its line breaks are mixed
                    files.edit_file(path, source, text)
                return


def _cost(settings: Settings, response: "ModelResponse") -> float:
    coder, name, used = settings.coder, str(settings.model.name), response.usage
    if not (used.input_tokens or used.output_tokens or coder.is_free):
        remedy = "set `input_price` and `output_price` to 0 if it costs nothing, or choose another coder"
        raise Unmeasured(f"the server of {name} does not say how many tokens it used", remedy)
    if coder.input_price is None or coder.output_price is None:
        with suppress(LookupError, AssertionError):  # a model that pydantic-ai has no price for
            return float(response.cost().total_price)
    written = used.cache_write_tokens / 4  # writing to a cache costs a quarter more than plain input
    return priced(coder, name, used.input_tokens + written, used.output_tokens, used.cache_read_tokens)
