"""`reknit nodes`: list the nodes."""

from reknit.model.nodes import LIST_NODES, NodeQuery, NodeState
from reknit.util.times import ago
from reknit_services.cli.display import styled, table
from reknit_services.cli.options import DEFAULTS, Options


async def command(*, options: Options = DEFAULTS) -> None:
    """List the nodes, and how busy they are."""
    options.show(await options.ask(LIST_NODES, NodeQuery()), _print)


def _print(nodes: list[NodeState]) -> None:
    table(
        ("Node", "State", "Agent", "Pod", "Roles", "Orders", "Heard"),
        (
            (
                node.nodeId,
                styled(node.status, {"online": "green", "ejected": "yellow", "offline": "red"}[node.status]),
                node.agent,
                node.pod,
                ", ".join(node.roles),
                f"{len(node.holding)} of {node.capacity}",
                ago(node.seen),
            )
            for node in nodes
        ),
        empty="No node has registered. Start one with `reknit node --role ROLE -- COMMAND`.",
    )
