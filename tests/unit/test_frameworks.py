"""The adapters in their real frameworks, with scripted models and no bus."""

import asyncio
import subprocess
import sys
import threading

import pytest
from pydantic import BaseModel, create_model

from reknit import Lessons, MonitorConfig, monitor_skill
from reknit.diagnosis import fingerprint
from reknit.testing import OfflineMonitor
from support.frameworks import ASYNC_FRAMEWORKS, FRAMEWORKS, LangGraph, OpenAIAgents, PydanticAI, Run
from support.waiting import eventually

each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)
OSLO, BERGEN = {"city": "Oslo"}, {"city": "Bergen"}


@pytest.fixture
def monitor(workspace):
    return OfflineMonitor(workspace=workspace)


def forecast(city: str) -> str:
    """The weather in a city."""
    return {"Oslo": "rain"}[city]


async def crash(agent, arguments=BERGEN):
    if isinstance(agent, OpenAIAgents):  # which alone swallows a tool's exception
        assert (await agent.run(arguments)).results[0].startswith("An error occurred")
    else:
        with pytest.raises(KeyError):
            await agent.run(arguments)


@each_framework
@pytest.mark.parametrize("is_decorated", [False, True])
async def test_a_crash_counts_once_and_a_refusal_lets_the_run_go_on(framework, is_decorated, monitor):
    skill = "weather" if is_decorated else "forecast"
    agent = framework(monitor_skill(monitor, skill)(forecast) if is_decorated else forecast, monitor)
    run = await agent.run(OSLO)
    assert (run.results, run.instructions) == (["rain"], ["Be brief."] * 2)
    assert run.descriptions == ["The weather in a city."] * 2
    for _ in range(5):
        await crash(agent)
    assert [(call.skill, call.ok) for call in monitor.calls()] == [(skill, True), *[(skill, False)] * 5]

    run = await agent.run(OSLO, OSLO)
    assert ["forecast is out of service" in result for result in run.results] == [True, True]
    assert len(monitor.calls()) == 6


@each_framework
async def test_a_failure_has_the_evidence_that_the_decorator_gives(framework, monitor):
    await crash(framework(forecast, monitor))
    with pytest.raises(KeyError):
        monitor_skill(monitor)(forecast)("Bergen")
    adapted, decorated = ((it.error, it.source, it.version, it.input_args) for it in monitor.failures())
    assert fingerprint("", *adapted[0]) == fingerprint("", *decorated[0])
    assert adapted == decorated and all(adapted)


@each_framework
async def test_a_tool_that_calls_its_own_skill_counts_once_and_can_probe(framework, workspace):
    monitor = OfflineMonitor(MonitorConfig(cooldown_seconds=0), workspace)
    inner = monitor_skill(monitor, "outer")(forecast)

    def outer(city: str) -> str:
        """The weather."""
        return inner(city)

    agent = framework(outer, monitor)
    for _ in range(5):
        await crash(agent)
    assert monitor.is_quarantined("outer")
    assert (await agent.run(OSLO)).results == ["rain"]
    assert (len(monitor.calls()), monitor.is_quarantined("outer")) == (6, False)


@each_framework
async def test_a_decorators_check_still_judges(framework, monitor):
    await framework(monitor_skill(monitor, check=lambda result: result == "sun")(forecast), monitor).run(OSLO)
    assert [call.error_type for call in monitor.calls()] == ["CheckFailed"]


@each_framework
async def test_arguments_that_fail_the_schema_are_the_callers_and_a_repeat_is_told(framework, monitor):
    def book(seats: int) -> str:
        """Book seats."""
        return "booked"

    run = await framework(book, monitor).run(*[{"seats": "two"}] * 8, {"seats": 2})
    assert run.results[-1] == "booked"
    assert "reknit" not in run.results[0] and "failed 8 times in a row" in run.results[7]
    assert [(it.input_args, it.expected) for it in monitor.failures()] == [({"seats": "two"}, True)] * 8
    assert monitor.failures()[0].error_message.startswith("seats: Input should be a valid integer")


@each_framework
async def test_a_validation_error_inside_a_tool_is_not_taken_for_the_schemas(framework, monitor):
    class Reply(BaseModel):
        total: int

    def fetch(city: str) -> str:
        """Fetch."""
        return str(Reply(total=None))

    await framework(fetch, monitor).run(OSLO)
    assert [(it.error_type, it.expected) for it in monitor.calls()] == [("ValidationError", False)]


@each_framework
@pytest.mark.parametrize("is_decorated", [False, True])
@pytest.mark.parametrize("error", ["Error: city Bergen not found", {"error": "city Bergen not found"}])
async def test_an_error_result_reaches_the_model_with_its_notice(framework, is_decorated, error, monitor):
    def find(city: str):
        """Find a city."""
        return error

    run = await framework(monitor_skill(monitor)(find) if is_decorated else find, monitor).run(*[BERGEN] * 3)
    assert all("city Bergen not found" in result for result in run.results)
    assert "reknit" not in run.results[0] and run.results[2].count("times in a row") == 1
    assert len(monitor.failures()) == 3 and "reknit" not in str(error)


@each_framework
async def test_the_caller_is_the_run_unless_one_is_named(framework, monitor):
    def find(city: str) -> str:
        """Find a city."""
        return f"Error: city {city} not found"

    agent = framework(find, monitor)
    await agent.run(OSLO, BERGEN)
    await agent.run(OSLO)
    with monitor.context(caller="tenant-7"):
        await agent.run(OSLO)
    first, retry, second, named = (call.caller for call in monitor.failures())
    assert first and second and first == retry != second and named == "tenant-7"


@pytest.mark.parametrize("framework", ASYNC_FRAMEWORKS)
@pytest.mark.parametrize("is_decorated", [False, True])
async def test_a_time_limit_is_one_time_out(framework, is_decorated, monitor):
    async def wait(city: str) -> str:
        """Wait."""
        await asyncio.Event().wait()

    limit = 0.1 if framework in (PydanticAI, OpenAIAgents) else 1  # the others have none for a tool
    await framework(monitor_skill(monitor)(wait) if is_decorated else wait, monitor, timeout=limit).run(OSLO)
    [call] = await eventually(monitor.calls)
    assert (call.error_type, call.input_args) == ("TimeoutError", OSLO)
    assert "await asyncio.Event().wait()" in call.traceback


async def test_a_thread_that_outlives_its_time_limit_is_not_counted_again(monitor):
    may_end, has_ended = threading.Event(), threading.Event()
    inner = monitor_skill(monitor, "wait")(lambda: may_end.wait(60))

    def wait(city: str) -> None:
        """Wait."""
        inner()
        has_ended.set()

    await PydanticAI(wait, monitor, timeout=0.5).run(OSLO)
    may_end.set()
    await eventually(has_ended.is_set)
    assert [call.error_type for call in monitor.calls()] == ["TimeoutError"]


@each_framework
async def test_lessons_follow_the_instructions_and_are_read_once_a_run(framework, monitor):
    class Counting(Lessons):
        def __init__(self):
            self.asked = []

        def context(self, task=""):
            assert threading.current_thread() is not threading.main_thread()
            self.asked.append(task)
            return f"Lesson {len(self.asked)}."

    agent = framework(forecast, monitor, lessons=(lessons := Counting()))
    assert (await agent.run(OSLO, OSLO, task="Rain?")).instructions == ["Be brief.\n\nLesson 1."] * 3
    assert (await agent.run(OSLO, task="Rain?")).instructions == ["Be brief.\n\nLesson 2."] * 2
    assert lessons.asked == ["Rain?"] * 2


@each_framework
def test_a_wrong_option_is_named(framework, monitor):
    with pytest.raises(TypeError, match="lessons= takes"):
        framework(forecast, monitor, lessons="coding")
    with pytest.raises(TypeError, match="takes a SkillMonitor"):
        framework(forecast, "nats://localhost")


async def test_pydantic_ai_keeps_a_retry_a_retry_and_never_adds_up_notices(monitor):
    from pydantic_ai import ModelRetry

    again = ModelRetry("Name a city.")

    def find(city: str) -> str:
        raise again

    run = await PydanticAI(find, monitor).run(*[OSLO] * 4)
    assert "Name a city." in run.results[3] and run.results[3].count("times in a row") == 1
    assert again.message == "Name a city."


async def test_pydantic_ai_records_a_models_fields_as_they_were_offered(monitor):
    class Trip(BaseModel):
        city: str

    def plan(trip: Trip) -> str:
        return "planned"

    await PydanticAI(plan, monitor).run({"city": 7}, OSLO)
    assert [call.input_args for call in monitor.calls()] == [{"city": 7}, OSLO]


async def test_a_tool_node_handles_the_errors_that_it_was_told_to_and_no_others(monitor):
    def find(city: str) -> str:
        """Find a city."""
        if not city:
            raise ValueError("city must not be empty")
        return forecast(city)

    agent = LangGraph(find, monitor, shows_errors=True)
    run = await agent.run({"city": ""}, {"city": ""}, {"city": ""})
    assert "must not be empty" in run.results[2] and "times in a row" in run.results[2]
    assert "raise ValueError" in monitor.failures()[0].traceback
    await crash(agent)


async def test_openai_agents_monitors_clones_and_handoffs_and_leaves_approvals_alone(monitor):
    from agents import Agent, function_tool

    from reknit.integrations.openai_agents import monitor_agent

    agent = OpenAIAgents(forecast, monitor)
    specialist = Agent(name="Specialist", model=agent.agent.model, tools=[function_tool(forecast)])
    specialist.handoffs = [Agent(name="Triage", handoffs=[specialist])]
    monitor_agent(monitor_agent(specialist.handoffs[0], monitor), monitor)
    agent.agent = specialist.clone()
    await agent.run(OSLO)
    assert len(monitor.calls()) == 1

    async def is_far(_context, arguments, _id):
        return arguments["city"] != "Oslo"

    specialist.tools[0].needs_approval = is_far
    await agent.run(OSLO, BERGEN)
    assert len(agent.result.interruptions) == 1
    assert [call.ok for call in monitor.calls()] == [True, True]


async def test_openai_agents_refuses_a_tool_that_has_an_output_type(monitor):
    from agents import function_tool

    class Weather(BaseModel):
        sky: str

    agent = OpenAIAgents(forecast, monitor)
    agent.agent.tools = [function_tool(forecast, output_type=Weather)]
    monitor.quarantine("forecast")
    assert "out of service" in (await agent.run(OSLO)).results[0]


@pytest.mark.parametrize("run", ["invoke", "ainvoke"])
async def test_a_langchain_tool_that_is_a_class_keeps_its_state_and_its_error_handling(run, monitor):
    from langchain.agents import create_agent
    from langchain_core.tools import BaseTool, ToolException

    from reknit.integrations.langchain import Reknit

    class Counter(BaseTool):
        name: str = "forecast"
        description: str = "Count."
        args_schema: type = create_model("Place", city=(str, ...))
        calls: int = 0

        def _run(self, city: str) -> str:
            self.calls += 1
            raise ToolException(f"city {city} not found")

    agent, tool = LangGraph(forecast, monitor), Counter(handle_tool_error=True, handle_validation_error="No.")
    agent.script = Run([OSLO, {"city": 7}])
    done = getattr(create_agent(agent.model(), [tool], middleware=[Reknit(monitor)]), run)(
        {"messages": ["Go"]}
    )
    if run == "ainvoke":
        await done
    assert (agent.script.results, tool.calls, tool.callbacks) == (["city Oslo not found", "No."], 1, None)
    assert [call.expected for call in monitor.failures()] == [False, True]
    assert monitor.failures()[0].error_message == "city Oslo not found" and monitor.failures()[0].version


def test_no_framework_is_imported_with_reknit():
    code = "import sys, reknit.integrations; from reknit import *; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pydantic_ai", "langchain", "langchain_core", "langgraph", "agents"} & set(loaded.split())
