"""An OpenAI Agents agent with a monitored tool."""

from agents import Agent, default_tool_error_function, function_tool

from reknit import SkillQuarantined, monitor_skill


def forecast(city: str, days: int = 1) -> str:
    """The weather in a city."""
    return {"Oslo": "rain"}[city]  # a bug, for any other city


def explain(context, error):
    """The SDK's own message asks the model to try again, which cannot help in a quarantine."""
    if isinstance(error, SkillQuarantined):
        return f"{error} Do not call it again; find another way."
    return default_tool_error_function(context, error)


def build(model, monitor):
    monitored = monitor_skill(monitor)(forecast)  # inside function_tool, which swallows exceptions
    tool = function_tool(monitored, failure_error_function=explain)
    return Agent(name="Forecaster", model=model, tools=[tool])
