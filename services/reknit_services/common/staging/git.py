"""The git repository that holds a workspace."""

import asyncio
import os
import posixpath
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple, Self

from reknit import limits
from reknit.errors import Rejected, ReknitError
from reknit.util.text import one_line

_ENVIRONMENT = {
    **{f"GIT_{role}_NAME": "reknit" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "reknit@localhost" for role in ("AUTHOR", "COMMITTER")},
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
}
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_SIGNING_SECONDS = 120  # a key may wait for a passphrase that nobody types
_LINK, _NOTHING = "120000", "000000"
Env = Mapping[str, str] | None


class GitFailed(ReknitError):
    """git failed, or could not be run."""


class Edit(NamedTuple):
    """One file's change. `path` is relative to the workspace; None stands for no file."""

    path: str
    before: str | None
    after: str | None
    is_link: bool = False

    @property
    def added_lines(self) -> list[str]:
        old = set((self.before or "").splitlines())
        return [line for line in (self.after or "").splitlines() if line not in old]


async def git(
    folder: Path, *words: str, stdin: bytes = b"", env: Env = None, timeout: float | None = None
) -> str:
    """Run git in a thread. Cancelling this lets git finish, since a killed git leaves its locks behind."""
    output = await asyncio.to_thread(git_sync, folder, *words, stdin=stdin, env=env, timeout=timeout)
    return output.decode(errors="replace")


def git_sync(
    folder: Path, *words: str, stdin: bytes = b"", env: Env = None, timeout: float | None = None
) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    with TemporaryFile() as out:
        try:
            done = subprocess.run(
                ["git", *words],
                input=stdin,
                stdout=out,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=inherited | _ENVIRONMENT | {**(env or {})},
                start_new_session=True,
                timeout=timeout,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitFailed(f"git could not be run: {error}") from None
        if done.returncode:
            raise GitFailed(f"git: {one_line(done.stderr.decode(errors='replace'), 600)}")
        if (size := out.seek(0, os.SEEK_END)) > limits.BLOB_BYTES:
            raise GitFailed(f"a file or diff is {size:,} bytes; the limit is {limits.BLOB_BYTES:,}")
        out.seek(0)
        return out.read()


@dataclass(frozen=True)
class Repository:
    root: Path
    git_dir: Path
    prefix: str = ""  # the workspace, within the root

    @classmethod
    async def of(cls, workspace: Path) -> Self:
        try:
            paths = ("--show-toplevel", "--absolute-git-dir", "--show-prefix")
            found = await git(workspace, "rev-parse", *paths, "HEAD^{commit}")
        except GitFailed as error:
            raise Rejected(
                f"{workspace} must be in a git repository that has a commit; "
                f"run `git init && git add . && git commit` there ({error})"
            ) from None
        root, git_dir, prefix = found.split("\n")[:3]
        return cls(Path(root), Path(git_dir), prefix)

    @classmethod
    async def create(cls, folder: Path) -> Self:
        await asyncio.to_thread(folder.mkdir, parents=True, exist_ok=True)
        await git(folder, "init", "--quiet", "--template=")
        return cls(folder, folder / ".git")

    @property
    def workspace(self) -> Path:
        return self.root / self.prefix

    async def git(
        self, *words: str, stdin: bytes = b"", env: Env = None, timeout: float | None = None
    ) -> str:
        return await git(self.root, *words, stdin=stdin, env=env, timeout=timeout)

    async def branch(self) -> str | None:
        """Return the branch that is checked out, if one is."""
        return (await self.git("branch", "--show-current")).strip() or None

    async def resolve(self, name: str) -> str:
        return (await self.git("rev-parse", "--verify", "--end-of-options", name)).strip()

    async def identity(self) -> str:
        """Return an id for the workspace that is the same in every clone."""
        first = (await self.git("rev-list", "--max-parents=0", "--first-parent", "HEAD")).strip()
        return sha256(f"{first}:{self.prefix}".encode()).hexdigest()[:16]

    async def checkouts(self) -> list[Path]:
        """Return this working tree, and every other of the repository."""
        listed = (await self.git("-c", "core.quotePath=false", "worktree", "list", "--porcelain")).split("\n")
        others = (Path(line.partition(" ")[2]) for line in listed if line.startswith("worktree "))
        return list(dict.fromkeys([self.root, *others]))

    async def history_folders(self) -> list[Path]:
        """Return every folder that holds history: this tree's, the shared one, and alternates."""
        common = (await self.git("rev-parse", "--git-common-dir")).removesuffix("\n")
        counts = (await self.git("-c", "core.quotePath=false", "count-objects", "-v")).split("\n")
        borrowed = (line.partition(" ")[2] for line in counts if line.startswith("alternate: "))
        return [self.git_dir, *((self.root / folder).resolve() for folder in (common, *borrowed))]

    async def commit(self, tree: str, message: str, *parents: str) -> str:
        """Create a commit that no branch holds yet, and return its hash."""
        options = [word for parent in parents for word in ("-p", parent)]
        made = await self.git("commit-tree", tree, *options, stdin=message.replace("\0", "").encode())
        return made.strip()

    async def commit_for_people(self, tree: str, message: str, *parents: str) -> str:
        """Create a commit that may be merged. With `commit.gpgSign`, the key's owner signs and commits it."""
        if await self._setting("commit.gpgSign", "--type=bool", "--default=false") != "true":
            return await self.commit(tree, message, *parents)
        owner = {
            f"GIT_COMMITTER_{it.upper()}": await self._setting(f"user.{it}", "--default=")
            for it in ("name", "email")
        }
        options = [word for parent in parents for word in ("-p", parent)]
        made = await self.git(
            *("commit-tree", "--gpg-sign", tree, *options),
            stdin=message.replace("\0", "").encode(),
            env={name: value for name, value in owner.items() if value},
            timeout=_SIGNING_SECONDS,
        )
        return made.strip()

    async def _setting(self, name: str, *options: str) -> str:
        return (await self.git("config", *options, "--get", name)).strip()

    async def set_branch(self, branch: str, commit: str) -> None:
        """Point a branch at a commit. git refuses if the user has checked the branch out."""
        await self.git("branch", "--force", "--no-track", branch, commit)

    async def diff(self, old: str, new: str, paths: Iterable[str] = ()) -> str:
        """Return the patch for these paths of the workspace, or for all."""
        return await self.git("diff-tree", "-p", old, new, "--", *(self.prefix + path for path in paths))

    async def edits(self, old: str, new: str) -> list[Edit]:
        fields = (await self.git("diff-tree", "-r", "-z", "--no-renames", old, new)).split("\0")
        edits = []
        for header, path in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, before, after, _ = header.removeprefix(":").split()
            texts = await self._text(old_mode, before), await self._text(new_mode, after)
            edits.append(Edit(self.relative(path), *texts, is_link=new_mode == _LINK))
        return edits

    async def changed(self, old: str, new: str) -> list[str]:
        listed = await self.git("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)
        return [self.relative(path) for path in listed.split("\0") if path]

    async def uncommitted(self, paths: Iterable[str]) -> list[str]:
        """Return the files at or under these paths of the workspace that differ from the last commit."""
        listed = await git(
            self.workspace, "status", "--porcelain", "-z", "-uall", "--no-renames", "--", *paths
        )
        found = [self.relative(entry[3:]) for entry in listed.split("\0") if entry]
        return [path for path in found if not {"__pycache__", "node_modules"} & set(path.split("/"))]

    def relative(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self.prefix}")

    async def _text(self, mode: str, blob: str) -> str | None:
        if mode == _NOTHING:
            return None
        is_file = mode.startswith("1") and mode != "160000"  # that is a submodule
        return (await self.git("cat-file", "blob", blob)).removeprefix("\ufeff") if is_file else blob
