"""Where things are: the bus, the workspace, this node, and reknit's own folders."""

import os
import socket
from hashlib import sha256
from pathlib import Path


def _env(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def home() -> Path:
    """Return the folder for this user's state: the server's data, its address and the spool."""
    state = Path(_env("XDG_STATE_HOME") or "~/.local/state")
    return Path(_env("REKNIT_HOME") or state / "reknit").expanduser().absolute()


def private(*within: str) -> Path:
    """Return the home, or a folder in it, created if need be for this user alone."""
    (folder := home()).mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in within:
        (folder := folder / name).mkdir(mode=0o700, exist_ok=True)
    return folder


def cache() -> Path:
    return Path(_env("XDG_CACHE_HOME") or "~/.cache").expanduser() / "reknit"


def address_file(folder: Path | None = None) -> Path:
    return (folder or home()) / "url"


def operator_file() -> Path:
    return home() / "operator.url"


def console_file() -> Path:
    return home() / "console.url"


def given_url(url: str | None = None) -> str | None:
    return url or _env("REKNIT_URL", "NATS_URL")


def saved_url(folder: Path | None = None) -> str | None:
    """Return the agents' address for the server that `reknit up` last started."""
    return _saved(address_file(folder))


def is_own(url: str | None) -> bool:
    """Return whether an address, or the lack of one, means the server that `reknit up` starts."""
    return url in (None, saved_url(), _saved(operator_file()))


def bus_url(url: str | None = None, *, as_agent: bool = False) -> str | None:
    """Return the address that the user named, or else `reknit up`'s for the operator or for an agent."""
    operators = None if as_agent or is_agent() else _saved(operator_file())
    return given_url(url) or operators or saved_url()


def _saved(file: Path) -> str | None:
    try:
        return file.read_text().strip() or None
    except OSError:
        return None


def workspace(path: str | os.PathLike[str] | None = None) -> Path:
    named = path or _env("REKNIT_WORKSPACE", "OPENCLAW_WORKSPACE_DIR", "OPENCLAW_WORKSPACE")
    return Path(named or ".").expanduser().resolve()


def node(name: str | None = None) -> str:
    return name or _env("REKNIT_NODE") or socket.gethostname()


def workspace_id(path: Path) -> str:
    """Return an id that tells this node's copy of a workspace from every other on the bus."""
    return sha256(os.fsencode(f"{node()}:{path}")).hexdigest()[:12]


def is_agent() -> bool:
    """Return whether `reknit node` or `reknit exec` started this process, so that it speaks for no person."""
    return bool(_env("REKNIT_AGENT", "REKNIT_ORDER"))
