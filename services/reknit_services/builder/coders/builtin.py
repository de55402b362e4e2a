"""The built-in coder: the model under `[model]`, with tools that reach only the staged copy."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec

from reknit import limits
from reknit.client import skill_files
from reknit.settings import Settings
from reknit.util.text import one_line, trim
from reknit_services.builder.coders.assignment import MAX_TURNS, Assignment, CoderResult, Unmeasured, priced
from reknit_services.common import llm

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse

P = ParamSpec("P")

_INSTRUCTIONS = (
    "You change the files of a project, with the tools that you are given. Read before you edit. "
    "You cannot run anything: others will test your work. End with one sentence on what you changed."
)
_ANSWER_BYTES = 64 * limits.KIB


@dataclass(frozen=True)
class Files:
    root: Path

    def list_files(self, folder: str = ".") -> str:
        """List the files at or under a folder."""
        return "\n".join(name for name, _ in skill_files.files(self._inside(folder)))

    def read_file(self, path: str, first_line: int = 1) -> str:
        """Read a text file, from a given line on."""
        return "".join(self._inside(path).read_text().splitlines(keepends=True)[max(first_line, 1) - 1 :])

    def write_file(self, path: str, text: str) -> str:
        """Create a file, or replace all of its text."""
        file = self._inside(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return "Written."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace text that occurs exactly once in a file."""
        text = self._inside(path).read_bytes().decode()
        if "\r\n" in text and old.replace("\n", "\r\n") in text:  # `read_file` shows every break as \n
            old, new = old.replace("\n", "\r\n"), new.replace("\r\n", "\n").replace("\n", "\r\n")
        if text.count(old) != 1:
            raise ValueError(f"`old` occurs {text.count(old)} times; it must occur once")
        return self.write_file(path, text.replace(old, new))

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        self._inside(path).unlink()
        return "Deleted."

    def _inside(self, path: str) -> Path:
        resolved = (self.root / path).resolve()
        if not resolved.is_relative_to(self.root) or ".git" in resolved.relative_to(self.root).parts:
            raise ValueError(f"{path} is outside the project")
        return resolved


def _answering(tool: Callable[P, str]) -> Callable[P, str]:
    """Wrap a tool so that the model is told of its mistakes, and carries on."""

    @wraps(tool)
    def answer(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return trim(tool(*args, **kwargs), _ANSWER_BYTES)
        except (OSError, ValueError, RuntimeError) as error:
            return f"Error: {error}"

    return answer


async def run(settings: Settings, work: Assignment) -> CoderResult:
    model = await llm.model(settings.model)

    from pydantic_ai import Agent, Tool
    from pydantic_ai.exceptions import AgentRunError
    from pydantic_ai.usage import UsageLimits

    files = Files(work.stage.workspace.resolve())
    tools: list[Callable[..., str]] = [
        *(files.list_files, files.read_file),
        *(files.write_file, files.edit_file, files.delete_file),
    ]
    agent = Agent(
        model,
        instructions=_INSTRUCTIONS,
        tools=[Tool(_answering(tool), takes_ctx=False, sequential=True) for tool in tools],
        model_settings={"max_tokens": 8192},
    )
    cost = 0.0
    try:
        async with (
            asyncio.timeout(work.seconds),
            agent,
            agent.iter(work.prompt, usage_limits=UsageLimits(request_limit=MAX_TURNS)) as conversation,
        ):
            async for node in conversation:
                if Agent.is_call_tools_node(node):
                    cost += _cost(settings, node.model_response)
                elif Agent.is_model_request_node(node) and cost >= work.budget:
                    return CoderResult(cost=cost, failure="reached the spending cap")
    except TimeoutError:
        return CoderResult(cost=cost, failure=f"did not finish within {work.seconds:.3g} s")
    except AgentRunError as error:
        return CoderResult(cost=cost, failure=f"failed: {one_line(str(error), 600)}")
    return CoderResult(conversation.result.output if conversation.result else "", cost)


def _cost(settings: Settings, response: "ModelResponse") -> float:
    coder, name, used = settings.coder, str(settings.model.name), response.usage
    if not (used.input_tokens or used.output_tokens or coder.is_free):
        remedy = "set `input_price` and `output_price` to 0 if it costs nothing, or choose another coder"
        raise Unmeasured(f"the server of {name} does not say how many tokens it used", remedy)
    if coder.input_price is None or coder.output_price is None:
        with suppress(LookupError, AssertionError):  # a model that pydantic-ai has no price for
            return float(response.cost().total_price)
    return priced(coder, name, used.input_tokens, used.output_tokens)
