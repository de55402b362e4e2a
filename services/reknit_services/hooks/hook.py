"""`reknit-hook RUNTIME [--evolve] [--home FOLDER]`: pass the payload on stdin to the hooks worker.

An agent waits for this before and after its tools, so it imports nothing that Python has not loaded
already. Exit 2 would block the tool, and is never used.
"""

import _socket  # `socket` alone would add half to the time of starting Python
import os
import sys
import time

RUNTIMES = ("claude-code", "codex", "openclaw")
ANSWERED = b"+"
HEARTBEAT_SECONDS = 0.25  # how often a worker that is able to answer touches its socket

_USAGE = f"usage: reknit-hook {'|'.join(RUNTIMES)} [--evolve] [--home FOLDER] < PAYLOAD"
_LONGEST_ADDRESS = 100


def main() -> int:
    runtime, *flags = sys.argv[1:] or [""]
    if runtime not in RUNTIMES:
        print(_USAGE, file=sys.stderr)
        return 0 if runtime in ("-h", "--help") else 1
    if "--home" in flags[:-1]:
        os.environ["REKNIT_HOME"] = flags[flags.index("--home") + 1]
    try:
        sys.stdout.buffer.write(_answer(runtime, "--evolve" in flags, sys.stdin.buffer.read()))
    except Exception as error:
        print(f"reknit-hook: {error!r}; `reknit doctor` may say why", file=sys.stderr)
    return 0


def folder() -> str:
    """Return `reknit.util.paths.home() / "hooks"`, without the cost of importing that."""
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return os.path.expanduser(os.environ.get("REKNIT_HOME") or f"{state}/reknit") + "/hooks"  # noqa: PTH111


def address(path: str, descriptor: int) -> str:
    """Return the socket's address in an open folder. A path that is too long goes by the descriptor."""
    direct = f"{path}/socket"
    return direct if len(os.fsencode(direct)) < _LONGEST_ADDRESS else f"/proc/self/fd/{descriptor}/socket"


def ask(request: bytes, timeout: float) -> bytes | None:
    """Return the worker's answer, or None. The worker ignores a request that we may have given up on."""
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    descriptor = None
    try:
        descriptor = os.open(folder(), os.O_RDONLY)
        silence = time.time() - os.stat("socket", dir_fd=descriptor).st_mtime
        if silence > max(timeout, 4 * HEARTBEAT_SECONDS):  # it is frozen, and would not answer either
            return None
        connection.settimeout(timeout)
        connection.connect(address(folder(), descriptor))
        connection.sendall(b"%f %s" % (time.time() + timeout / 2, request))
        connection.shutdown(_socket.SHUT_WR)
        reply = b"".join(iter(lambda: connection.recv(65536), b""))
    except OSError:
        return None
    finally:
        connection.close()
        if descriptor is not None:
            os.close(descriptor)
    return reply[1:] if reply.startswith(ANSWERED) else None


def _answer(runtime: str, evolve: bool, payload: bytes) -> bytes:
    variables = [f"{name}={value}" for name, value in os.environ.items()]  # its node, and its secrets
    heading = os.fsencode("\0".join([runtime, "evolve" * evolve, str(len(variables)), *variables]))
    request = b"%s\0%s" % (heading, payload)
    if (reply := ask(request, float(os.environ.get("REKNIT_HOOK_SECONDS") or 1.5))) is not None:
        return reply
    from reknit_services.hooks import offline_filter

    return offline_filter.answer(request)
