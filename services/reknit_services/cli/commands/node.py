"""`reknit node`: serve orders with a command."""

import shutil
from typing import Annotated
from urllib.parse import quote

from cyclopts import Parameter

from reknit.client.node import Node
from reknit.client.order_handler import Failed, Order, Refused, Result
from reknit.errors import Rejected
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS
from reknit_services.common import agent_output, run_command
from reknit_services.tools import agent_rights
from reknit_services.tools.target import Target

_SPAN_LABELS = "OTEL_RESOURCE_ATTRIBUTES"


async def command(
    *program: str,
    role: list[str],
    node: Annotated[str | None, Parameter(name="--id")] = None,
    agent: str | None = None,
    pod: str | None = None,
    capacity: int = 1,
    refuse_code: int | None = None,
    where: Target = DEFAULTS,
) -> None:
    """Make a command a node: `reknit node --role R -- COMMAND...`.

    The prompt goes to its stdin, and its stdout is the result. A non-zero exit is a failure, and so is an
    output that is empty or only an API's error.

    Args:
        program: The command and its arguments. It runs in the workspace, once for each order.
        role: A role that it offers. Repeat for more.
        node: The node's name. By default REKNIT_NODE or the host name, numbered if another node here has
            that.
        agent: What kind of agent it is; nodes of one agent share a success rate. By default, the node's name.
        pod: The group whose agents stand in for each other.
        capacity: How many orders it runs at once.
        refuse_code: The exit code by which the command declines an order.
    """
    folder = where.folder
    if not program:
        raise UsageError("give the command after `--`, as in: reknit node --role coding -- claude -p")
    if not shutil.which(folder / program[0] if "/" in program[0] else program[0]):
        raise Rejected(f"{program[0]} is not a command that can be run")

    async def handle(order: Order) -> Result:
        env = {"REKNIT_NODE": this.id, "REKNIT_ORDER": order.orderId, "REKNIT_ATTEMPT": str(order.attempt)}
        env = agent_rights.environment(where.url) | env | ({"REKNIT_MODE": "off"} if order.trial else {})
        labels = {"node": this.id, "role": order.role, "order": order.orderId}
        pairs = [env.get(_SPAN_LABELS), *(f"reknit.{key}={quote(it, safe='')}" for key, it in labels.items())]
        env[_SPAN_LABELS] = ",".join(filter(None, pairs))
        try:
            finished = await run_command.run(
                program, f"{order.prompt}\n".encode(), cwd=folder, env=env, inherit=False
            )
        except (OSError, Rejected) as error:
            raise Failed(str(error)) from None
        if finished.code and finished.code == refuse_code:
            raise Refused(finished.error_text)
        spent = agent_output.spent(finished)
        if finished.code:
            raise Failed(finished.error_text, **spent)
        if failure := agent_output.failure_in(finished):
            raise Failed(failure, **spent)
        return Result(finished.stdout.rstrip("\r\n"), **spent)

    this = Node(
        handle,
        roles=role,
        node=node,
        agent=agent,
        pod=pod,
        capacity=capacity,
        url=where.url,
        workspace=where.folder,
    )
    await this.serve_until_signalled(lambda: print(f"reknit ready: node {this.id}", flush=True))
