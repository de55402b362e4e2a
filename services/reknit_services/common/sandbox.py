"""Running code that a model wrote: for a limited time, with no credentials, and leaving nothing running.

Where bubblewrap works, the code also has no network and can write only in its own folder.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from reknit.errors import Rejected
from reknit.util import paths
from reknit_services.common import run_command

_HARMLESS = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "GOROOT", "LD_LIBRARY_PATH")
# By default these are in the home, which the sandbox replaces.
_TOOLCHAINS = {"GOPATH": "go", "PYENV_ROOT": ".pyenv", "RUSTUP_HOME": ".rustup", "PYTHONUSERBASE": ".local"}
_CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".config", ".netrc", ".npmrc", ".pypirc"),
    *(".git-credentials", ".claude.json", ".claude/.credentials.json", ".codex", ".openclaw/credentials"),
)
_SOCKETS = ("/run/user", "/run/dbus", "/run/docker.sock", "/run/containerd", "/run/podman")

# Told that its parent has died, this shell kills its whole group.
_GROUP_KILLER = ("/bin/sh", "-c", 'trap "kill -9 0" TERM; exec 3<&0; "$@" <&3 3<&- & wait $!', "reknit")
_BWRAP = ("--die-with-parent", "--unshare-pid", "--dev", "/dev", "--proc", "/proc")
_ISOLATED = ("--ro-bind", "/", "/", *_BWRAP, "--unshare-all", "--cap-drop", "ALL")


@dataclass(frozen=True)
class Outcome:
    code: int | None  # None if it was stopped
    stdout: str
    stderr: str
    sandboxed: bool
    stopped: str = ""  # why

    @property
    def output(self) -> str:
        return "\n".join(filter(None, (self.stdout.strip(), self.stderr.strip())))


async def run(
    command: Sequence[str],
    folder: Path,
    *,
    seconds: float,
    stdin: bytes = b"",
    cwd: Path | None = None,
    network: bool = False,
    env: Mapping[str, str] | None = None,
    hidden: Iterable[Path] = (),
    caches: Iterable[Path] = (),
    readable: Iterable[Path] = (),
) -> Outcome:
    """Run a command that may write only in `folder` and `caches`, and cannot read what is `hidden`."""
    with TemporaryDirectory(prefix="reknit-", ignore_cleanup_errors=True) as scratch:
        clean = {name: os.environ[name] for name in _HARMLESS if name in os.environ}
        clean |= {name: os.environ.get(name, str(Path.home() / usual)) for name, usual in _TOOLCHAINS.items()}
        clean |= {"PATH": search_path(), "HOME": scratch, "TMPDIR": scratch, "CI": "1", "NO_COLOR": "1"}
        clean |= {"PYTHONDONTWRITEBYTECODE": "1", **(env or {})}
        secret = [paths.home(), *(Path.home() / name for name in _CREDENTIALS), *map(Path, _SOCKETS)]
        bwrap_args = [
            *_ISOLATED,
            *(["--share-net"] if network else []),
            *_masks([*secret, *hidden]),
            *_mounts("--bind", [folder, Path(scratch), *caches]),
            *_mounts("--ro-bind", readable),
        ]
        return await _run(command, bwrap_args, stdin, cwd or folder, clean, seconds)


async def run_trusted(
    command: Sequence[str],
    folder: Path,
    *,
    seconds: float,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    read_only: Iterable[Path] = (),
    hidden: Iterable[Path] = (),
    readable: Iterable[Path] = (),  # even within what is hidden
) -> Outcome:
    """Run a program that needs the operator's keys and network, but must not find the bus."""
    with TemporaryDirectory(prefix="reknit-", ignore_cleanup_errors=True) as scratch:
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("REKNIT_", "NATS_", "OPENCLAW_WORKSPACE", "GIT_"))
        }
        kept |= {"PATH": search_path(), "REKNIT_HOME": scratch, "PWD": str(cwd or folder), **(env or {})}
        bwrap_args = [
            *("--bind", "/", "/", *_BWRAP),
            *_mounts("--ro-bind", read_only),
            *_masks([paths.home(), *hidden]),
            *_mounts("--ro-bind", readable),
            *_mounts("--bind", [folder]),
        ]
        return await _run(command, bwrap_args, stdin, cwd or folder, kept, seconds)


def search_path() -> str:
    """Return the operator's PATH, and then the programs installed beside reknit."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])


async def bubblewrap() -> str | None:
    """Return the path of `bwrap`, if it works here. In most containers it does not."""
    program = shutil.which("bwrap")
    if program is None:
        return None
    works = await asyncio.to_thread(_works, program)
    return program if works else None


@cache
def _works(program: str) -> bool:
    return not subprocess.run([program, *_ISOLATED, "/bin/sh", "-c", ":"], capture_output=True).returncode


def _mounts(kind: str, paths: Iterable[Path]) -> list[str]:
    return [word for path in paths if path.exists() for word in (kind, *[str(path.resolve())] * 2)]


def _masks(paths: Iterable[Path]) -> list[str]:
    found = sorted({path.resolve() for path in paths if os.path.exists(path)})  # noqa: PTH110 (never raises)
    outermost = [path for path in found if not any(parent in found for parent in path.parents)]
    return [
        word
        for path in outermost
        for word in (("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path)))
    ]


async def _run(
    command: Sequence[str],
    bwrap_args: list[str],
    stdin: bytes,
    cwd: Path,
    env: dict[str, str],
    seconds: float,
) -> Outcome:
    program = await bubblewrap()
    inside = [program, *bwrap_args, "--chdir", str(cwd.resolve())] if program else []
    try:
        async with asyncio.timeout(seconds):
            done = await run_command.run(
                [*inside, *_GROUP_KILLER, *command], stdin, cwd=cwd, env=env, inherit=False
            )
    except TimeoutError:
        return Outcome(None, "", "", bool(program), f"did not finish within {seconds:.3g} s")
    except (Rejected, OSError, ValueError) as error:  # too much output, or arguments that no program can take
        return Outcome(None, "", "", bool(program), f"was stopped: {error}")
    return Outcome(done.code, done.stdout, done.stderr, bool(program))
