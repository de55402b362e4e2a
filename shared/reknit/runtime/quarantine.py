"""Which nodes may use some skills, for workers that choose among nodes."""

from collections.abc import Iterable

from reknit import codec
from reknit.bus import buckets
from reknit.model.circuits import CircuitView
from reknit.model.nodes import NodeState
from reknit.model.streams import CIRCUITS
from reknit.runtime.context import Context


async def unquarantined(ctx: Context, nodes: Iterable[NodeState], skills: Iterable[str]) -> list[NodeState]:
    enforced = [skill for skill in skills if ctx.settings.for_skill(skill).mode == "enforce"]
    stored = [await buckets.get(ctx.bus, CIRCUITS, skill) for skill in enforced]
    circuits = [codec.decode(data, CircuitView) for data in stored if data]
    now = ctx.now()
    return [node for node in nodes if not any(circuit.blocks(node.nodeId, now) for circuit in circuits)]
