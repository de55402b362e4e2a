"""An agent made with LangChain and a scripted model. It knows nothing of reknit, or of OpenTelemetry."""

from contextlib import suppress

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from shop import stock, total


class Model(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def call(name, **args):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}], usage_metadata=usage)


for number in range(1, 6):
    for steps in (
        [call("stock", item=f"nut-{number}")],
        [call("stock", item="bolt"), call("total", order=f"A-{number}")],
    ):
        agent = create_agent(Model(messages=iter(steps)), [stock, total])
        with suppress(ValueError, KeyError):
            agent.invoke({"messages": ["What do I owe?"]}, {"configurable": {"thread_id": f"chat-{number}"}})
