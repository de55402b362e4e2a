"""The options that commands share, and the two things that most do: ask a worker, show the answer."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter, validators

from reknit.bus import Bus, Unheard, api
from reknit.errors import Rejected
from reknit.model.places import Endpoint, Reply, Request
from reknit.settings.labels import Labels, here
from reknit.util import codec, paths
from reknit_services.tools import agent_rights

T = TypeVar("T")

Port = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    url: Annotated[str | None, Parameter(help="The bus. By default, the one that `reknit up` started.")] = (
        None
    )
    workspace: Annotated[Path | None, Parameter(help="The workspace. By default, this folder.")] = None

    @property
    def folder(self) -> Path:
        folder = paths.workspace(self.workspace)
        if not folder.is_dir():
            raise Rejected(f"the workspace {folder} is not a folder")
        return folder

    @property
    def workspace_id(self) -> str:
        return paths.workspace_id(self.folder)

    @property
    def labels(self) -> Labels:
        """The project and environment of this workspace."""
        from reknit.settings.loader import load_for_agent  # not at the top, as pydantic is slow to import

        has_file = (self.folder / "reknit.toml").exists()
        return here(self.folder, load_for_agent(self.folder).project if has_file else None)

    async def connect(self) -> Bus:
        return await Bus.connect(self.url, name="reknit cli")

    async def ask(self, endpoint: Endpoint[Request, Reply], request: Request, timeout: float = 30) -> Reply:
        agent_rights.check(endpoint.subject)
        async with await self.connect() as bus:
            return await api.call(bus, endpoint, request, timeout)

    async def ask_here(self, endpoint: Endpoint[Request, Reply], request: Request) -> Reply:
        """Ask this workspace's own worker."""
        try:
            return await self.ask(endpoint.at(self.workspace_id), request)
        except Unheard:
            raise Unheard(f"No worker serves the workspace {self.folder}. Run `reknit up` there.") from None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options(Where):
    json: Annotated[bool, Parameter(help="Print one JSON value.")] = False

    def show(self, value: T, for_people: Callable[[T], object]) -> None:
        if self.json:
            sys.stdout.write(codec.pretty(value).decode())
        else:
            for_people(value)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scoped(Options):
    project: Annotated[str | None, Parameter(help="Only this project.")] = None
    env: Annotated[str | None, Parameter(help="Only this environment.")] = None

    def which(self, skill: str) -> dict[str, Any]:
        """Return the fields of a request about a skill: the one that the flags name, or this workspace's."""
        own = self.labels
        is_named = bool(self.project or self.env)
        project = self.project or own.project
        return {"skill": skill, "project": project, "env": self.env or own.env, "loose": not is_named}


DEFAULTS = Options()
EVERYWHERE = Scoped()
