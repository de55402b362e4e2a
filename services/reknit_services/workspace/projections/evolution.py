"""The evolutions' state, as `.claude/context/evolution-state.json`."""

from collections.abc import Sequence

from reknit.artifacts import kinds
from reknit.model.evolution import EVOLUTIONS, QUEUES, Evolution, EvolutionQueue
from reknit.runtime import Context, Worker
from reknit.util import codec, times
from reknit_services.workspace.safe_write import write


def register(worker: Worker) -> None:
    @worker.when_changed(EVOLUTIONS, QUEUES, pause=0.1)
    async def write_evolution_state(ctx: Context) -> None:
        if queue := await ctx.get(QUEUES, ctx.workspace_id):
            evolutions = await ctx.scan(EVOLUTIONS, ctx.workspace_id)
            evolutions.sort(key=lambda it: it.request.created)
            await write(ctx, kinds.STATE_FILE, codec.pretty(_state(queue, evolutions)))


def _state(queue: EvolutionQueue, evolutions: Sequence[Evolution]) -> dict[str, object]:
    current = next((it for it in evolutions if it.started and not it.ended), None)
    moments = [
        *(suggestion.ts for suggestion in queue.suggestions),
        *(it.ended or (it.gates[-1].ts if it.gates else it.request.created) for it in evolutions),
    ]
    blocked = {key: getattr(current, key, None) for key in ("blockedReason", "recommendedAction")}
    return {
        "version": "1.0.0",
        "state": current.state if current else "idle",
        "lastUpdated": times.iso(max(moments, default=0)),
        **{key: value for key, value in blocked.items() if value},
        "currentEvolution": _identity(current) | blocked | _progress(current) if current else None,
        "queue": [_identity(it) for it in evolutions if not it.started and not it.ended],
        "evolutions": [_identity(it) | _outcome(it, it.ended) for it in evolutions if it.ended],
        "patterns": [it for it in queue.suggestions if it.source in ("pattern", "incidents")],
        "suggestions": [it for it in queue.suggestions if not it.evolution],
    }


def _identity(evolution: Evolution) -> dict[str, object]:
    request = evolution.request
    return {
        "id": evolution.id,
        "type": request.type,
        "name": request.name,
        "description": request.need,
        "trigger": request.trigger,
        "createdAt": times.iso(request.created),
        "spawnDepth": request.spawnDepth,
        "revision": request.revise,
    }


def _progress(evolution: Evolution) -> dict[str, object]:
    """Return the current phase. Its gate has never passed, since passing ends the phase."""
    return {"phase": evolution.phase, "gatePassed": False, "gates": evolution.gates}


def _outcome(evolution: Evolution, ended: float) -> dict[str, object]:
    place = evolution.request.place
    routing = [kinds.ROUTING] if place.type in ("agent", "workflow") else []
    registers = [*routing, kinds.CATALOG, kinds.LEARNINGS, kinds.DECISIONS]
    paths = evolution.request.paths
    created, modified = ([], paths) if evolution.request.revise else ([*paths, place.report], registers)
    return {
        "completedAt": times.iso(ended),
        "filesCreated": created if evolution.success else [],
        "filesModified": modified if evolution.success else [],
        "trial": evolution.verdict or None,
        "researchSources": len(evolution.findings.pages) if evolution.findings else 0,
        "duration": round(1000 * (ended - (evolution.started or ended))),
        "success": evolution.success,
        "undone": evolution.undone,
        "abortedReason": evolution.abortedReason,
        "recommendedAction": evolution.recommendedAction,
    }
