"""A copy of one commit, in a folder of its own.

The copy holds no `memory/` and no way back to the repository, whose history may hold captured inputs.
reknit reads and writes it through a private index, so nothing in it can configure git.
"""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from reknit.artifacts import kinds
from reknit.client import skill_files
from reknit.errors import Rejected
from reknit.settings import Settings
from reknit.util import paths
from reknit.util.files import decode_text
from reknit_services.common import sandbox
from reknit_services.common.staging.git import Edit, Repository, git

_DEPENDENCIES = ("node_modules", ".venv", "venv")  # git ignores them, so the copy borrows the workspace's
_IGNORED = (
    *_DEPENDENCIES,
    *("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".aider*", ".DS_Store"),
)


@asynccontextmanager
async def scratch(name: str) -> AsyncIterator[Path]:
    """Provide an empty folder, and remove it afterwards. A killed worker's leftovers are removed first."""
    folder = paths.home() / "stages" / name
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        yield folder.resolve()
    finally:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


async def private_places(workspace: Path, settings: Settings) -> list[Path]:
    """Return where captured inputs and keys may be: the workspace, its other checkouts and its history."""
    folders, histories = [workspace], []
    with suppress(Rejected):  # it is in no repository
        repository = await Repository.of(workspace)
        folders += [it / within for it in await repository.checkouts() for within in ("", repository.prefix)]
        for folder in await repository.history_folders():
            if repository.root.is_relative_to(folder):  # a bare repository may hold its working trees
                histories += [it for it in folder.iterdir() if not repository.root.is_relative_to(it)]
            else:
                histories.append(folder)
    keys = [file for folder in folders for file in folder.glob(".env?*") if file.is_file()]
    return [*(folder / path for folder in folders for path in _private(settings)), *keys, *histories]


def search_path(workspace: Path) -> str:
    """Return where a gate finds programs: first among the project's own dependencies."""
    programs = [workspace / name / (".bin" if "node" in name else "bin") for name in _DEPENDENCIES]
    return os.pathsep.join([*map(str, filter(Path.is_dir, programs)), sandbox.search_path()])


async def _trial_cases(workspace: Path) -> list[Path]:
    """Return the files of trial cases, in the workspace and in its other checkouts."""
    roots = {workspace}
    with suppress(Rejected):  # it is in no repository
        repository = await Repository.of(workspace)
        roots |= {it / repository.prefix for it in await repository.checkouts()}
    folders = [root / it for root in roots for it in (*kinds.SKILL_FOLDERS, kinds.folder("agent"))]
    patterns = f"*{kinds.CASES}", f"*/**/*{kinds.CASES}"  # `*` follows a linked skill, and `**` does not
    return await asyncio.to_thread(
        lambda: [file for it in folders for each in patterns for file in it.glob(each)]
    )


def _private(settings: Settings) -> tuple[str, ...]:
    return "memory", ".env", settings.monitor.ledger_path


@dataclass(frozen=True)
class Stage:
    repository: Repository
    folder: Path  # from `scratch`
    private: Sequence[str] = ()  # the paths that the copy leaves out: captured inputs, and keys
    hidden: Sequence[Path] = ()  # where those are outside the copy, which no coder or gate may read
    read_only: Sequence[Path] = ()  # what even a coder may not change

    @classmethod
    async def of(cls, workspace: Path, settings: Settings, folder: Path) -> Self:
        repository, hidden = await Repository.of(workspace), await private_places(workspace, settings)
        return cls(repository, folder, _private(settings), hidden, await repository.checkouts())

    @classmethod
    async def empty(cls, workspace: Path, settings: Settings, folder: Path) -> Self:
        """Return a stage with its own repository, for work that needs none of the workspace's files."""
        repository = await Repository.create(folder / "repository")
        hidden = [*await private_places(workspace, settings), *await _trial_cases(workspace)]
        return cls(repository, folder, (), hidden, [workspace])

    @property
    def root(self) -> Path:
        return self.folder / "copy"

    @property
    def workspace(self) -> Path:
        return self.root / self.repository.prefix

    async def fill(self, commit: str | None) -> None:
        """Make the copy hold exactly this commit, or nothing."""
        await asyncio.to_thread(shutil.rmtree, self.root, ignore_errors=True)
        self.workspace.mkdir(parents=True, exist_ok=True)
        (self.folder / "index").unlink(missing_ok=True)
        (self.folder / "ignored").write_text("\n".join(_IGNORED))
        await self._git("read-tree", commit or "--empty")
        inside = [self.repository.prefix + path for path in self.private if _stays_inside(path)]
        if inside and (private := await self._git("ls-files", "-z", "--", *inside)):
            await self._git("update-index", "--skip-worktree", "-z", "--stdin", stdin=private.encode())
        await self._git("checkout-index", "--all", "--force")
        await asyncio.to_thread(self._borrow_dependencies)

    def _dependencies(self) -> set[Path]:
        packages = (
            Path(name) for name, file in skill_files.files(self.workspace) if file.name == "package.json"
        )
        return {*map(Path, _DEPENDENCIES), *(it.with_name("node_modules") for it in packages)}

    @property
    def borrowed(self) -> list[Path]:
        """The workspace's dependencies, if it lies in reknit's home, where the sandbox would hide them."""
        workspace = self.repository.workspace.resolve()
        if not workspace.is_relative_to(paths.home().resolve()):
            return []
        return [it for path in self._dependencies() if (it := workspace / path).resolve() == it]

    def _borrow_dependencies(self) -> None:
        for path in self._dependencies():
            borrowed, own = self.repository.workspace / path, self.workspace / path
            if not borrowed.is_dir() or os.path.lexists(own):
                continue
            if path.name != "node_modules":
                own.symlink_to(borrowed)
                continue
            own.mkdir()  # a real folder, since tools keep their caches in it
            for package in borrowed.iterdir():
                if not package.name.startswith((".cache", ".vite")):
                    (own / package.name).symlink_to(package)

    async def make_repository(self) -> None:
        """Give the copy a history of its own, for coders that expect one."""
        await git(self.root, "init", "--quiet", "--template=")
        await git(self.root, "-c", f"core.excludesFile={self.folder / 'ignored'}", "add", "--all")
        unhooked = ("-c", f"core.hooksPath={os.devnull}", "-c", "commit.gpgSign=false")
        await git(self.root, *unhooked, "commit", "--quiet", "--allow-empty", "-m", "Staged copy")

    def read(self, path: str) -> str | None:
        file = self.workspace / path
        is_own = file.is_file() and file.resolve().is_relative_to(self.root)
        return decode_text(file.read_bytes(), path) if is_own else None

    def write(self, files: Mapping[str, str]) -> None:
        for path, text in files.items():
            file = self.workspace / path
            if not _stays_inside(path) or not file.parent.resolve().is_relative_to(self.root):
                raise Rejected(f"{path!r} is not inside the staged copy")
            file.parent.mkdir(parents=True, exist_ok=True)
            if file.is_symlink():
                file.unlink()
            file.write_text(text)

    def provide(self, package: str, files: Mapping[str, str]) -> Path:
        """Put a package beside the copy, where commands can read but not change it. Returns its parent."""
        (folder := self._tools / package).mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
        return self._tools

    @property
    def _tools(self) -> Path:
        return self.folder / "tools"

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.workspace / path).unlink(missing_ok=True)

    async def put_back(self, commit: str, edits: Sequence[Edit]) -> None:
        """Undo these edits, which were made to that commit."""
        self.remove(edit.path for edit in edits)
        if old := [self.repository.prefix + edit.path for edit in edits if edit.before is not None]:
            await self._git("restore", "--worktree", f"--source={commit}", "--", *old)

    async def tree(self, *kept: str) -> str:
        """Store the copy as it is now, less what git ignores unless that is `kept`."""
        await self._git("add", "--all")
        if kept:
            await self._git("add", "--force", "--", *(self.repository.prefix + path for path in kept))
        return (await self._git("write-tree")).strip()

    async def tree_with(self, commit: str, paths: Iterable[str]) -> str:
        """Return the tree that was last stored, but with these paths as they are in that commit."""
        await self._git("reset", "--quiet", commit, "--", *(self.repository.prefix + path for path in paths))
        return (await self._git("write-tree")).strip()

    async def run(
        self, command: Sequence[str], *, seconds: float, stdin: bytes = b"", network: bool = False
    ) -> sandbox.Outcome:
        """Run a command in the sandbox, where it finds the copy's code before any installed one."""
        (cache := self.folder / "cache").mkdir(exist_ok=True)
        env = {
            "GOCACHE": str(cache),  # or each gate would compile the standard library again
            "PATH": search_path(self.workspace),
            "PYTHONPATH": os.pathsep.join(map(str, (self.workspace, self.workspace / "src"))),
            "PYTHONHASHSEED": "0",  # or a set's order would differ from run to run
        }
        return await sandbox.run(
            command,
            self.root,
            seconds=seconds,
            stdin=stdin,
            cwd=self.workspace,
            network=network,
            env=env,
            hidden=self.hidden,
            caches=[cache],
            readable=[self._tools, *self.borrowed],
        )

    async def _git(self, *words: str, stdin: bytes = b"") -> str:
        options = (
            f"core.excludesFile={self.folder / 'ignored'}",
            "core.sparseCheckout=false",
            "core.fsmonitor=",
        )
        env = {
            "GIT_DIR": str(self.repository.git_dir),
            "GIT_WORK_TREE": str(self.root),
            "GIT_INDEX_FILE": str(self.folder / "index"),
        }
        configured = [word for option in options for word in ("-c", option)]
        return await git(self.root, *configured, *words, stdin=stdin, env=env)


def _stays_inside(path: str) -> bool:
    return not Path(path).is_absolute() and not {"..", ".git"} & set(Path(path).parts)
