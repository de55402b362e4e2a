"""An agent made with pydantic-ai and a scripted model. It knows nothing of reknit."""

from contextlib import suppress

from pydantic_ai import Agent, ModelResponse, RequestUsage, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from shop import stock, total

Agent.instrument_all()


def call(name, **args):
    return ModelResponse([ToolCallPart(name, args)], usage=RequestUsage(input_tokens=100, output_tokens=10))


for number in range(1, 6):
    for steps in (
        [call("stock", item=f"nut-{number}")],
        [call("stock", item="bolt"), call("total", order=f"A-{number}")],
    ):
        agent = Agent(FunctionModel(lambda *_, steps=steps: steps.pop(0)), tools=[stock, total], name="shop")
        with suppress(ValueError, KeyError):
            agent.run_sync("What do I owe?", conversation_id=f"chat-{number}")
