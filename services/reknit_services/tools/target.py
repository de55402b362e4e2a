"""The bus and the workspace that a command or a tool acts on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from reknit.bus import Bus, NoResponders, api
from reknit.errors import Rejected
from reknit.model.places import Endpoint, Reply, Request
from reknit.settings.labels import Labels, here
from reknit.util import paths
from reknit_services.tools import agent_rights


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Target:
    """The `--url` and `--workspace` options, and the requests that are sent there."""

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
        except NoResponders:
            raise NoResponders(
                f"No worker serves the workspace {self.folder}. Run `reknit up` there."
            ) from None
