"""A LangGraph agent with a monitored tool."""

from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from reknit import SkillQuarantined, monitor_skill


def forecast(city: str, days: int = 1) -> str:
    """The weather in a city."""
    return {"Oslo": "rain"}[city]  # a bug, for any other city


def explain(refusal: SkillQuarantined) -> str:
    """LangGraph reads the annotation, and lets other exceptions through."""
    return f"{refusal} Do not call it again; find another way."


def build(model, monitor):
    tools = [tool(monitor_skill(monitor)(forecast))]
    model = model.bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=explain))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile()
