"""Which nodes may use some skills, for workers that choose among nodes."""

from collections.abc import Iterable

from reknit.bus import buckets
from reknit.model.circuits import CircuitView, key_for
from reknit.model.nodes import NodeState
from reknit.model.streams import CIRCUITS
from reknit.runtime.context import Context
from reknit.settings.labels import Labels
from reknit.util import codec


async def unquarantined(ctx: Context, nodes: Iterable[NodeState], skills: Iterable[str]) -> list[NodeState]:
    able, now = list(nodes), ctx.now()
    for skill in (it for it in skills if ctx.settings.for_skill(it).mode == "enforce"):
        keys = {skill, *(Labels.of(node).apart(skill) for node in able if node.project or node.env)}
        stored = {key: await buckets.get(ctx.bus, CIRCUITS, key) for key in keys}
        circuits = {key: codec.decode(data, CircuitView) for key, data in stored.items() if data}
        governing = [circuits.get(key_for(skill, Labels.of(node), circuits)) for node in able]
        able = [
            node for node, it in zip(able, governing, strict=True) if not (it and it.blocks(node.nodeId, now))
        ]
    return able
