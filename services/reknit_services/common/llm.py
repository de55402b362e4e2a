"""The model that `[model]` names. pydantic-ai is an extra, so it is imported only here and when needed."""

import asyncio
import os
from importlib import import_module
from typing import TYPE_CHECKING

from reknit.errors import ReknitError, SettingsError
from reknit.settings.lessons import ModelSettings
from reknit.util.text import one_line

if TYPE_CHECKING:
    from pydantic_ai.models import Model

_KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY", "ollama": "OLLAMA_API_KEY"}
_OLLAMA_URL = "http://127.0.0.1:11434/v1"


class ModelFailed(ReknitError):
    """The model gave no answer."""


async def model(settings: ModelSettings) -> "Model":
    """Build a model for a pydantic-ai `Agent`. Use the agent in `async with`, which closes connections."""
    if settings.name is None:
        raise SettingsError('No model is configured. Set `name = "PROVIDER:MODEL"` under [model].')
    provider, _, name = settings.name.partition(":")
    variable = settings.api_key_env or _KEY_VARIABLES[provider]
    key = os.environ.get(variable)
    if not key and (settings.api_key_env or not (settings.base_url or provider == "ollama")):
        raise SettingsError(f"The model {settings.name} needs a key in {variable}.")
    try:  # in a thread, because importing takes seconds
        await asyncio.to_thread(import_module, "pydantic_ai")
        return await asyncio.to_thread(_build, provider, name, settings.base_url, key or "none")
    except ImportError:
        raise SettingsError(
            "Using a model needs the extra: pip install '.[models]' in reknit's folder"
        ) from None


async def ask(settings: ModelSettings, instructions: str, prompt: str, *, max_tokens: int = 300) -> str:
    """Ask the model one question, with no tools, and return its answer."""
    chosen = await model(settings)

    from pydantic_ai import Agent
    from pydantic_ai.exceptions import AgentRunError

    agent = Agent(chosen, instructions=instructions, model_settings={"max_tokens": max_tokens})
    try:
        async with asyncio.timeout(settings.timeout_seconds), agent:
            return (await agent.run(prompt)).output
    except (AgentRunError, TimeoutError) as error:
        raise ModelFailed(f"{settings.name}: {one_line(str(error)) or 'timed out'}") from None


def _build(provider: str, name: str, url: str | None, key: str) -> "Model":
    if provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(api_key=key, base_url=url))

    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if provider == "ollama":
        return OpenAIChatModel(name, provider=OllamaProvider(base_url=url or _OLLAMA_URL, api_key=key))
    return OpenAIChatModel(name, provider=OpenAIProvider(base_url=url, api_key=key))
