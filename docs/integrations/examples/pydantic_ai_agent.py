"""A pydantic-ai agent with a monitored tool."""

from pydantic_ai import Agent, FunctionToolset, WrapperToolset

from reknit import SkillQuarantined, monitor_skill


def forecast(city: str, days: int = 1) -> str:
    """The weather in a city."""
    return {"Oslo": "rain"}[city]  # a bug, for any other city


class ExplainsQuarantine(WrapperToolset):
    """pydantic-ai ends the run when a tool raises. A quarantine is better told to the model."""

    async def call_tool(self, name, tool_args, ctx, tool):
        try:
            return await super().call_tool(name, tool_args, ctx, tool)
        except SkillQuarantined as refusal:
            return f"{refusal} Do not call it again; find another way."


def build(model, monitor):
    tools = FunctionToolset([monitor_skill(monitor)(forecast)])
    return Agent(model, toolsets=[ExplainsQuarantine(tools)])
