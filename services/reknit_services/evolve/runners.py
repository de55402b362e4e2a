"""Having a trial's task done by a command, by the fleet's nodes or by the model, and checking the answer."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from reknit.bus import blobs
from reknit.errors import Rejected
from reknit.model.orders import CANCEL_ORDER, ORDERS, SUBMIT_ORDER, NewOrder, OrderRef, as_text
from reknit.model.trials import Trial, TrialCase
from reknit.runtime import Context
from reknit.settings import Settings
from reknit.util import codec
from reknit_services.common import agent_output, llm, run_command, sandbox
from reknit_services.common.run_command import Finished
from reknit_services.common.staging.stage import private_places
from reknit_services.evolve.rules import cases, history, trials

_QUEUE_SECONDS = 900  # for a node to be free


class RunnerReply(NamedTuple):
    text: str
    error: str | None = None  # how the agent failed at the task
    tokens: int = 0
    cost: float = 0


def chosen(settings: Settings) -> str | None:
    """Return the runner that the settings name, in words."""
    if command := settings.evolve.trial_command:
        return f"the command {' '.join(command)}"[:200]
    if role := settings.evolve.trial_role:
        return f"the nodes of the role {role}"
    return settings.model.name and f"the model {settings.model.name}"


async def answer(ctx: Context, trial: Trial, text: str, task: str) -> RunnerReply:
    """Have a task done with a text. A runner that does not work raises, so that no case fails for it."""
    if chosen(ctx.settings) != trial.runner:
        raise Rejected(f"it began on {trial.runner}, and the settings have changed")
    if command := ctx.settings.evolve.trial_command:
        return await _from_command(ctx, command, trial, trials.prompt(text, task))
    if role := ctx.settings.evolve.trial_role:
        return await _from_node(ctx, role, trial, trials.prompt(text, task))
    return await _from_model(ctx.settings, text, task)


async def objection(ctx: Context, trial: Trial, case: TrialCase, answer: str) -> str | None:
    """Say how an answer fails its case's checks."""
    why = await asyncio.to_thread(cases.objection, case, answer)
    if case.command and not why:
        why = await _command_check(ctx, trial, case.command, answer)
    if case.judge and not why:
        why = await _judge_check(ctx, trial, case, answer)
    return why


async def _from_command(ctx: Context, command: Sequence[str], trial: Trial, prompt: str) -> RunnerReply:
    """Run the command in an empty folder, where it finds neither the installed skill nor the bus."""
    program = str(ctx.workspace / command[0]) if "/" in command[0] else command[0]
    with TemporaryDirectory(prefix="reknit-", ignore_cleanup_errors=True) as folder:
        outcome = await sandbox.run_trusted(
            [program, *command[1:]],
            Path(folder),
            seconds=ctx.settings.evolve.trial_seconds,
            stdin=f"{prompt}\n".encode(),
            env={"REKNIT_MODE": "off"},
            read_only=[ctx.workspace],
            hidden=[ctx.workspace / cases.file_for(trial.path)],
        )
    if outcome.code is None:
        return RunnerReply("", outcome.stopped)
    finished = Finished(outcome.code, outcome.stdout, outcome.stderr)
    error = finished.error_text if finished.code else agent_output.failure_in(finished)
    if error and (finished.code in (126, 127) or history.is_outage(error)):
        raise Rejected(f"{trial.runner} failed: {error}")
    spent = agent_output.spent(finished)
    tokens = (spent.get("input_tokens") or 0) + (spent.get("output_tokens") or 0)
    return RunnerReply(agent_output.answer_in(finished.stdout), error, tokens, spent.get("cost") or 0)


async def _from_node(ctx: Context, role: str, trial: Trial, prompt: str) -> RunnerReply:
    """Give the task as an order, whose id is the same if this step is run again."""
    id, seconds = f"{trial.id}-{trial.turn}-{trial.done}", ctx.settings.evolve.trial_seconds
    await ctx.call(
        SUBMIT_ORDER, NewOrder(orderId=id, role=role, payload=prompt, deadline_seconds=seconds, trial=True)
    )
    try:
        async with asyncio.timeout(seconds + _QUEUE_SECONDS):
            order = await ctx.wait_for(ORDERS, id, lambda it: not it or it.is_settled)
    except TimeoutError:
        await ctx.call(CANCEL_ORDER, OrderRef(id))
        raise Rejected(f"no node of the role {role} was free") from None
    if order is None or order.status == "cancelled":
        raise Rejected(f"its order {id} was cancelled")
    last = order.attempts[-1]
    if not history.tells_of_the_text(last):
        raise Rejected(f"its order {id} could not be done: {last.error}")
    result = codec.loads(await blobs.get(ctx.bus, order.resultRef)) if order.resultRef else order.result
    text = "" if result is None else agent_output.answer_in(as_text(result))
    return RunnerReply(text, last.error, last.input_tokens + last.output_tokens, last.cost)


async def _from_model(settings: Settings, text: str, task: str) -> RunnerReply:
    reply = await llm.respond(settings.model, text, task, max_tokens=settings.evolve.trial_answer_tokens)
    cost = 0.0
    with suppress(LookupError, AssertionError):  # a model that pydantic-ai has no price for
        cost = float(reply.cost().total_price)
    return RunnerReply((reply.text or "").strip(), None, reply.usage.total_tokens, cost)


async def _command_check(ctx: Context, trial: Trial, command: str | list[str], answer: str) -> str | None:
    settings = ctx.settings.evolve
    if not (settings.allow_unsandboxed or await sandbox.bubblewrap()):
        raise Rejected("a case's command needs bubblewrap, or `allow_unsandboxed = true` under [evolve]")
    beside = (ctx.workspace / trial.path).parent
    with TemporaryDirectory(prefix="reknit-", ignore_cleanup_errors=True) as folder:
        outcome = await sandbox.run(
            ["sh", "-c", command] if isinstance(command, str) else command,
            Path(folder),
            seconds=settings.example_seconds,
            stdin=f"{answer}\n".encode(),
            env={"SKILL_DIR": str(beside)},
            hidden=await private_places(ctx.workspace, ctx.settings),
        )
    if outcome.code in (126, 127):
        raise Rejected(f"a case's command cannot be run: {outcome.output}")
    return None if outcome.code == 0 else f"its check failed: {outcome.stopped or outcome.output}".strip(": ")


async def _judge_check(ctx: Context, trial: Trial, case: TrialCase, answer: str) -> str | None:
    settings = ctx.settings.recovery
    if not settings.judge:
        raise Rejected("a case asks for the judge, and there is no `judge` under [recovery]")
    role = ctx.settings.evolve.trial_role or trial.name
    asked = {"orderId": trial.id, "role": role, "payload": case.task, "result": answer}
    try:
        async with asyncio.timeout(settings.judge_seconds):
            finished = await run_command.run(settings.judge, codec.encode(asked), cwd=ctx.workspace)
    except TimeoutError:
        raise Rejected("the judge timed out") from None
    if finished.code:
        raise Rejected(f"the judge failed: {finished.error_text}")
    said = codec.loads(finished.stdout)
    score: dict[str, Any] = said if isinstance(said, dict) else {"quality": said}
    if (quality := codec.convert(score.get("quality"), float)) >= settings.min_quality:
        return None
    return f"it scored {quality:g}: {score.get('reason', '')}".strip(": ")
