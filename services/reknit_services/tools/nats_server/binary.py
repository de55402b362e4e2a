"""Finding nats-server, or fetching it into reknit's cache. Neither needs root."""

import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.request
import zipfile
from collections.abc import Callable, Sequence
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

from reknit.errors import ReknitError
from reknit.util import files, paths

VERSION = "v2.15.1"
RELEASE = f"https://github.com/nats-io/nats-server/releases/download/{VERSION}"

_PROGRAM = "nats-server"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm7", "i686": "386"}
_FAILURES = (ReknitError, OSError, HTTPException, subprocess.SubprocessError, tarfile.TarError, KeyError)


def provide(setting: str | None = None) -> Path:
    if setting:
        if found := shutil.which(Path(setting).expanduser()):
            return Path(found)
        raise ReknitError(f"server.binary is {setting!r}, which is not a program that can be run")
    folders = [*os.get_exec_path(), "/usr/sbin", str(paths.cache())]
    found = shutil.which(_PROGRAM, path=os.pathsep.join(folders))
    return Path(found) if found else fetch([from_release, from_debian])


def version_of(program: Path) -> tuple[int, ...]:
    """Return the program's major and minor version, or nothing if it does not say."""
    said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=60, check=False)
    return tuple(map(int, re.findall(r"\d+", said.stdout)[:2]))


def fetch(sources: Sequence[Callable[[], bytes]]) -> Path:
    """Put the program from the first source that works into the cache."""
    print(f"Fetching {_PROGRAM} into {paths.cache()} ...", file=sys.stderr)
    paths.cache().mkdir(parents=True, exist_ok=True)
    failures = []
    for source in sources:
        try:
            with TemporaryDirectory(dir=paths.cache()) as scratch:
                draft = Path(scratch, _PROGRAM)
                files.write_atomically(draft, source())
                draft.chmod(0o755)
                _run(draft, "--version")
                return draft.replace(paths.cache() / _PROGRAM)
        except _FAILURES as error:
            failures.append(str(error))
    raise ReknitError(
        f"{_PROGRAM} is not installed, and fetching it failed ({'; '.join(failures)}). "
        "Install it with `apt install nats-server` or `brew install nats-server`, or from "
        "https://nats.io/download, then put it on PATH or name it as server.binary in reknit.toml."
    )


def from_debian() -> bytes:
    """Unpack the distribution's package, which apt verifies, using scratch folders for apt's state."""
    if not shutil.which("apt-get"):
        raise ReknitError("there is no apt-get")
    with TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "-o", f"Dir::State::lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        _run(*apt, "update", check=False)  # one broken source of the user's need not matter
        _run(*apt, "download", _PROGRAM, cwd=scratch)
        _run("dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch / "root")
        return (scratch / "root/usr/sbin" / _PROGRAM).read_bytes()


def from_release(release: str = RELEASE) -> bytes:
    """Unpack the NATS project's own build, if it matches the checksum published with it."""
    machine = platform.machine().lower()
    build = f"{_PROGRAM}-{VERSION}-{platform.system().lower()}-{_ARCHITECTURES.get(machine, machine)}"
    listing = _download(f"{release}/SHA256SUMS").decode(errors="replace").split()
    checksums = dict(zip(listing[1::2], listing[::2], strict=False))
    asset = next((name for name in (f"{build}.tar.gz", f"{build}.zip") if name in checksums), None)
    if asset is None:
        raise ReknitError(f"the release has no {build}")
    archive = _download(f"{release}/{asset}")
    if sha256(archive).hexdigest() != checksums[asset]:
        raise ReknitError(f"{asset} does not match its published SHA-256")
    if asset.endswith(".zip"):
        return zipfile.ZipFile(io.BytesIO(archive)).read(f"{build}/{_PROGRAM}")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return (tar.extractfile(f"{build}/{_PROGRAM}") or io.BytesIO()).read()


def _download(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        return bytes(response.read())


def _run(*command: str | Path, cwd: Path | None = None, check: bool = True) -> None:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300, check=False)
    if check and done.returncode:
        raise ReknitError(f"{command[0]} failed: {done.stderr.strip()[-200:]}")
