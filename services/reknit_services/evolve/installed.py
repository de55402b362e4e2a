"""The skills and agents that a workspace has, their texts, and the cases beside them."""

import time
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from reknit.artifacts import kinds
from reknit.artifacts.kinds import Place
from reknit.diagnosis import Redactor
from reknit.errors import NotFound, Rejected
from reknit.model.trials import HISTORIES, SkillHistory, TrialCase
from reknit.runtime import Context
from reknit.util import files
from reknit_services.common.artifacts import catalog, parser
from reknit_services.evolve.rules import cases, edits

_FRESH_SECONDS = 5


class Installed(NamedTuple):
    place: Place
    text: str  # redacted, with plain line endings
    modified: float

    @property
    def version(self) -> str:
        return edits.version(self.text)


def find(ctx: Context, name: str) -> Installed:
    """Return the skill or agent of a name. Of its copies for several runtimes, this is the first."""
    if not (places := _places(ctx.workspace).get(name)):
        raise NotFound(f"this workspace has no skill or agent named {name!r}; see `reknit catalog`")
    return read(ctx, places[0])


def find_quickly(ctx: Context, name: str) -> Installed | None:
    """Return the same from a recent list of the files, since every order asks."""
    try:
        places = _recent_places(ctx.workspace, time.monotonic() // _FRESH_SECONDS).get(name)
        return read(ctx, places[0]) if places else None
    except (OSError, Rejected):
        return None


def read(ctx: Context, place: Place) -> Installed:
    path = ctx.workspace / place.path
    return Installed(place, stored_form(ctx.redactor, files.read_text(path)), path.stat().st_mtime)


@lru_cache(maxsize=256)
def stored_form(redactor: Redactor, text: str) -> str:
    return redactor.text(parser.plain(text))


def copies(ctx: Context, found: Installed) -> list[str]:
    """Return the paths at which other runtimes have the same text."""
    others = (read(ctx, place) for place in _places(ctx.workspace)[found.place.name][1:])
    return [it.place.path for it in others if it.text == found.text]


async def history(ctx: Context, name: str) -> SkillHistory:
    return await ctx.get(HISTORIES, (ctx.workspace_id, name)) or SkillHistory()


def saved_cases(ctx: Context, artifact: str) -> list[TrialCase] | None:
    """Return the cases in the file beside an artifact, or None if there is no such file."""
    file = cases.file_for(artifact)
    if not (ctx.workspace / file).exists():
        return None
    text = files.read_text(ctx.workspace / file)
    try:
        return cases.parse(text)
    except Rejected as error:
        raise Rejected(f"{file}: {error}") from None


async def cases_of(ctx: Context, name: str, artifact: str) -> list[TrialCase]:
    """Return an artifact's cases. With no file, they are its failed tasks, which the judge checks."""
    if (saved := saved_cases(ctx, artifact)) is not None:
        return saved
    if not ctx.settings.recovery.judge:
        return []
    return cases.proposed((await history(ctx, name)).evidence, [], judge=True)


def _places(workspace: Path) -> Mapping[str, list[Place]]:
    found = defaultdict(list)
    for path, place in catalog.artifact_files(workspace):
        if place.type in kinds.REVISABLE:
            found[place.name].append(place._replace(at=path))
    return dict(found)


@lru_cache(maxsize=8)
def _recent_places(workspace: Path, _period: float) -> Mapping[str, list[Place]]:
    return _places(workspace)
