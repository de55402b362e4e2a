"""A real model's mistakes and tokens, with reknit and without.

    MODEL=NAME BASE_URL=http://127.0.0.1:8089/v1 tests/benchmarks/run agent_mistakes

Any OpenAI-compatible address will do, with its key in OPENAI_API_KEY. SEED shuffles the tasks, SYSTEM is put
before the instructions, and `-v` prints every call.

Four pydantic-ai agents take the tasks in turn. A task ends at its first successful call, or after three
replies of the model. The two runs differ only in `capabilities=[Reknit(...)]`, beside a new `reknit up`.
"""

import asyncio
import os
import sys
import time
from collections import Counter
from functools import wraps

import agent_tasks
from harness import fleet
from pydantic_ai import Agent, ModelRetry, ToolCallPart, ToolReturnPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from reknit import SkillMonitor
from reknit.integrations.pydantic_ai import Reknit

AGENTS = 4
TRIES = 3
INSTRUCTIONS = "Do the task by calling one tool. If the call fails, correct it and call again."


def told_to_the_model(tool, successes):
    """Return a tool whose exceptions the model reads, and which lists its successful calls."""

    @wraps(tool)
    def call(**arguments):
        try:
            result = tool(**arguments)
        except Exception as error:
            raise ModelRetry(f"{type(error).__name__}: {error}") from error
        successes.append((tool.__name__, arguments))
        return result

    return call


async def attempt(agent, task, successes):
    """Run one task. Every call that did not succeed is a failed one, even if reknit refused it."""
    successes.clear()
    async with agent.iter(task.prompt) as run:
        async for node in run:
            if Agent.is_model_request_node(node) and (successes or run.usage.requests >= TRIES):
                results = node.request.parts
                break
        else:
            results = []
    parts = [*(part for message in run.all_messages() for part in message.parts), *results]
    calls = [part for part in parts if isinstance(part, ToolCallPart)]
    if "-v" in sys.argv:
        print(task.prompt, *(f"  {part}"[:300] for part in parts[1:]), sep="\n", flush=True)
    return Counter(
        right=bool(successes) and all(task.is_done_by(*call) for call in successes),
        failed=len(calls) - len(successes),
        refused=sum(isinstance(it, ToolReturnPart) and it.outcome == "failed" for it in parts),
        tokens=run.usage.total_tokens,
    )


async def work(capabilities):
    provider = OpenAIProvider(os.environ["BASE_URL"], api_key=os.environ.get("OPENAI_API_KEY", "none"))
    successes = []
    agents = [
        Agent(
            OpenAIChatModel(os.environ["MODEL"], provider=provider),
            instructions=f"{os.environ.get('SYSTEM', '')} {INSTRUCTIONS}".strip(),
            tools=[told_to_the_model(tool, successes) for tool in agent_tasks.TOOLS],
            capabilities=own,
            retries=100,
            model_settings={"temperature": 0, "max_tokens": 200},
        )
        for own in capabilities
    ]
    tasks, totals = agent_tasks.tasks(int(os.environ.get("SEED", 0))), Counter()
    healthy = dict(agent_tasks.weather_reply)
    for number, task in enumerate(tasks):
        if number == len(tasks) // 2:
            agent_tasks.break_the_weather_tool()
        totals.update(await attempt(agents[number % AGENTS], task, successes))
    agent_tasks.weather_reply = healthy
    return totals, len(tasks)


def run(name, capabilities):
    began = time.perf_counter()
    totals, tasks = asyncio.run(work(capabilities))
    print(
        f"{name:<16}{totals['right']} of {tasks} tasks right, {totals['failed']} failed calls "
        f"({totals['refused']} refused), {totals['tokens']:,} tokens, {time.perf_counter() - began:.0f} s",
        flush=True,
    )
    return totals


def main():
    if not {"MODEL", "BASE_URL"} <= os.environ.keys():
        raise SystemExit(__doc__)
    with fleet():
        monitors = [SkillMonitor(node=f"agent-{n}") for n in range(AGENTS)]
        ours = run("With reknit", [[Reknit(monitor)] for monitor in monitors])
        for tool in agent_tasks.TOOLS:
            print(f"  {tool.__name__}: {monitors[0].usage_notes(tool.__name__) or 'no note'}")
    plain = run("Without reknit", [[]] * AGENTS)
    for what in ("failed", "tokens"):
        print(f"{what}: {ours[what] / max(plain[what], 1) - 1:+.0%} with reknit")


if __name__ == "__main__":
    main()
