"""The model that `[model]` names. pydantic-ai is an extra, so it is imported only here and when needed."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

from reknit.errors import ReknitError, SettingsError
from reknit.settings.lessons import ModelSettings
from reknit.util.text import one_line

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage, ModelResponse
    from pydantic_ai.models import Model
    from pydantic_ai.settings import ModelSettings as RequestSettings

_KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY", "ollama": "OLLAMA_API_KEY"}
_OLLAMA_URL = "http://127.0.0.1:11434/v1"
_THINKING_TOKENS = 12_000
_CHARACTERS_A_TOKEN = 4  # about right for English, and too many for code, so an estimate errs low


class ModelFailed(ReknitError):
    """The model gave no answer."""


async def model(settings: ModelSettings) -> "Model":
    """Build a model for a pydantic-ai `Agent`. Use the agent in `async with`, which closes connections."""
    if settings.name is None:
        raise SettingsError('No model is configured. Set `name = "PROVIDER:MODEL"` under [model].')
    provider = settings.name.partition(":")[0]
    variable = settings.api_key_env or _KEY_VARIABLES[provider]
    key = os.environ.get(variable)
    if not key and (settings.api_key_env or not (settings.base_url or provider == "ollama")):
        raise SettingsError(f"The model {settings.name} needs a key in {variable}.")
    try:  # in a thread, because importing takes seconds
        await asyncio.to_thread(import_module, "pydantic_ai")
        return await asyncio.to_thread(_build, settings, key or "none")
    except ImportError:
        raise SettingsError(
            "Using a model needs the extra: pip install '.[models]' in reknit's folder"
        ) from None


async def ask(settings: ModelSettings, instructions: str, prompt: str, *, max_tokens: int = 300) -> str:
    """Ask the model one question, with no tools, and return its answer."""
    return (await respond(settings, instructions, prompt, max_tokens=max_tokens)).text or ""


async def respond(
    settings: ModelSettings, instructions: str, prompt: str, *, max_tokens: int
) -> "ModelResponse":
    """Do as `ask` does, and return the whole response, which has its tokens and cost."""
    chosen = await model(settings)

    from pydantic_ai import Agent
    from pydantic_ai.exceptions import AgentRunError

    agent = Agent(
        chosen, instructions=instructions, model_settings=request_settings(settings, chosen, max_tokens)
    )
    try:
        async with asyncio.timeout(settings.timeout_seconds), agent:
            result = await agent.run(prompt)
    except (AgentRunError, TimeoutError) as error:
        raise ModelFailed(f"{settings.name}: {one_line(reason(error)) or 'timed out'}") from None
    await check_context(settings, result.all_messages())
    return result.response


def request_settings(
    settings: ModelSettings, chosen: "Model", answer_tokens: int, *, cached: bool = False
) -> "RequestSettings":
    """Return what to send with each request. `cached` is for a conversation of many turns."""
    thinks = chosen.system == "ollama" or chosen.profile.get("supports_thinking", False)
    thinking = _THINKING_TOKENS * thinks if settings.thinking_tokens is None else settings.thinking_tokens
    sent: dict[str, Any] = {"max_tokens": answer_tokens + thinking}  # one limit covers both
    if settings.temperature is not None:
        sent["temperature"] = settings.temperature
    if cached and chosen.system == "anthropic":
        sent |= {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}
    return cast("RequestSettings", sent)


def reason(error: Exception) -> str:
    """Return why a run failed, in terms of reknit's settings."""
    from pydantic_ai.exceptions import OutputTokenLimitExceeded

    if isinstance(error, OutputTokenLimitExceeded):
        return "it ran out of tokens before it had answered; raise `thinking_tokens` under [model]"
    return str(error)


async def check_context(settings: ModelSettings, messages: Sequence["ModelMessage"]) -> None:
    """Raise `SettingsError` if a conversation has outgrown Ollama's context, which cuts it silently."""
    provider, _, name = (settings.name or "").partition(":")
    if provider != "ollama" or not (context := await _ollama_context(settings, name)):
        return
    parts = (part for message in messages for part in message.parts if part.part_kind != "thinking")
    characters = sum(len(str(getattr(it, "content", None) or getattr(it, "args", ""))) for it in parts)
    counted = messages[-1].usage.total_tokens if messages[-1].kind == "response" else 0
    if (needed := max(counted, characters // _CHARACTERS_A_TOKEN)) >= context:
        raise SettingsError(
            f"Ollama gives {name} a context of {context:,} tokens and drops the rest, but this needs about "
            f"{needed:,}. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as {max(32768, 2 * needed)}"
        )


async def _ollama_context(settings: ModelSettings, name: str) -> int | None:
    """Return the context with which Ollama has loaded a model, if it says."""
    import httpx2 as httpx

    root = (settings.base_url or _OLLAMA_URL).rstrip("/").removesuffix("/v1")
    with suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
        async with httpx.AsyncClient() as client:
            for loaded in (await client.get(f"{root}/api/ps")).json()["models"]:
                if loaded["name"] in (name, f"{name}:latest"):
                    return int(loaded["context_length"])
    return None


def _build(settings: ModelSettings, key: str) -> "Model":
    (provider, _, name), url = str(settings.name).partition(":"), settings.base_url
    if provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(api_key=key, base_url=url))

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if provider == "ollama":
        return OpenAIChatModel(name, provider=OllamaProvider(base_url=url or _OLLAMA_URL, api_key=key))
    server = OpenAIProvider(base_url=url, api_key=key)
    is_openai = f".{server.client.base_url.host}".endswith(".api.openai.com")
    if (settings.api or ("responses" if is_openai else "chat")) == "chat":
        return OpenAIChatModel(name, provider=server)
    unstored = OpenAIResponsesModelSettings(openai_store=False)  # as Chat Completions are by default
    return OpenAIResponsesModel(name, provider=server, settings=unstored)
