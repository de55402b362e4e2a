"""Which nodes may use some skills, for workers that choose among nodes."""

from collections.abc import Iterable

import msgspec

from reknit import codec
from reknit.bus import buckets
from reknit.model.nodes import NodeState
from reknit.model.streams import CIRCUITS
from reknit.runtime.context import Context


class CircuitView(msgspec.Struct):
    state: str = "closed"
    retry_at: float | None = None
    nodes: dict[str, "CircuitView"] = {}

    def blocks(self, node: str, now: float) -> bool:
        circuits = [self, self.nodes.get(node, self)]
        return any(it.state == "open" and (it.retry_at is None or now < it.retry_at) for it in circuits)


async def unquarantined(ctx: Context, nodes: Iterable[NodeState], skills: Iterable[str]) -> list[NodeState]:
    stored = [await buckets.get(ctx.bus, CIRCUITS, skill) for skill in skills]
    circuits = [codec.decode(data, CircuitView) for data in stored if data]
    now = ctx.now()
    return [node for node in nodes if not any(circuit.blocks(node.nodeId, now) for circuit in circuits)]
