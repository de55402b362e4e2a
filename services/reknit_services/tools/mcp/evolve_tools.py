"""The MCP tools that drive an evolution. Approving a draft and overruling a gate stay with people."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reknit.artifacts.kinds import Kind
from reknit.model import evolution as api
from reknit.model.evolution import Evolution
from reknit.model.places import Endpoint, Request
from reknit.util import codec, paths
from reknit_services.tools.follow import follow
from reknit_services.tools.target import Target

_TIMEOUT = 45  # clients tend to give up after a minute


@dataclass(frozen=True)
class EvolveTools:
    where: Target

    async def start_evolution(
        self, type: Kind, name: str, need: str, category: str = "domain", manual: bool = True
    ) -> object:
        """Begin a new agent, skill, workflow, hook, schema or template. `need` says what is missing.

        With `manual`, you hand in the research and then the draft; otherwise reknit's workers make them.
        Each answer says in `next` what the evolution is waiting for.
        """
        fields = {"type": type, "name": name, "need": need, "category": category, "manual": manual}
        return await self._act(api.START_EVOLUTION, fields)

    async def submit_findings(self, findings: dict[str, Any], id: str | None = None) -> object:
        """Hand in the research for an evolution. reknit fetches each source and looks for its quote.

        `findings` has `queries` (at least 3 searches that you ran), `claims` [{text, sources}], `decisions`
        [{text, rationale, sources}] and `risks` [{text, mitigation, sources}]. A source is {url, quote}, with
        the quote copied from the page. Cite at least 3 different pages.
        """
        return await self._act(api.SUBMIT_PHASE, {"id": id, "findings": findings})

    async def submit_draft(self, content: str, id: str | None = None) -> object:
        """Hand in the whole text of the artifact: the file at `draft_path`, with nothing left unfinished."""
        return await self._act(api.SUBMIT_PHASE, {"id": id, "content": content})

    async def read_evolution(self, id: str | None = None) -> object:
        """An evolution's gates, and what it is waiting for. By default, the one in progress."""
        return await self._act(api.SHOW_EVOLUTION, {"id": id})

    async def resume_evolution(self, id: str | None = None, name: str | None = None) -> object:
        """Run a blocked evolution's phase again; after a naming conflict, under another `name`."""
        return await self._act(api.RESUME_EVOLUTION, {"id": id, "name": name})

    async def abort_evolution(self, reason: str, id: str | None = None) -> object:
        """Stop an evolution, and clear its draft away."""
        return await self._act(api.ABORT_EVOLUTION, {"id": id, "reason": reason})

    async def _act(self, endpoint: Endpoint[Request, Evolution], fields: dict[str, Any]) -> object:
        by = f"an agent on {paths.node()}"[:128]
        request = codec.convert(fields | {"by": by}, endpoint.request)
        evolution = await self.where.ask_here(endpoint, request)
        key = evolution.workspace, evolution.id
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT):
                await follow(self.where, "evolve", api.EVOLUTIONS, key, lambda it: not it.is_working)
        evolution = await self.where.ask_here(api.SHOW_EVOLUTION, api.OfEvolution(id=evolution.id))
        return _summary(evolution)


def _summary(evolution: Evolution) -> object:
    return {
        "id": evolution.id,
        "state": evolution.status,
        "trial": evolution.verdict or None,
        "gates": evolution.gates[-len(api.PHASES) :],
        "next": evolution.recommendedAction or evolution.abortedReason,
        "draft_path": evolution.draft_path,
        "path": evolution.request.place.path,
    }
