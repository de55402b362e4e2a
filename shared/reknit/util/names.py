"""Names and ids, and how they are spelled in subjects and keys."""

import os
import re
from functools import lru_cache

from reknit import limits
from reknit.errors import Rejected

_UNSAFE = re.compile(rb"[^A-Za-z0-9_-]")
_ESCAPE = re.compile(rb"=([0-9A-Fa-f]{2})")


def check(name: str) -> str:
    """Return `name` if it is 1 to 128 bytes of UTF-8."""
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise Rejected(f"the name {name[:40]!r} is not valid UTF-8") from None
    if not 1 <= size <= limits.NAME_BYTES:
        raise Rejected(f"a name must be 1 to {limits.NAME_BYTES} bytes; {name[:40]!r} is {size}")
    return name


@lru_cache(maxsize=8192)
def escape(name: str) -> str:
    """Spell a name as one token of a subject or key: `plugin:pdf` is `plugin=3Apdf`."""
    return _UNSAFE.sub(lambda byte: b"=%02X" % byte[0][0], check(name).encode()).decode()


@lru_cache(maxsize=8192)
def unescape(token: str) -> str:
    """Return the name that the end of a subject or key spells, whether or not it was escaped."""
    raw = _ESCAPE.sub(lambda code: bytes([int(code[1], 16)]), token.encode(errors="surrogatepass"))
    return check(raw.decode(errors="surrogateescape"))


def new_id() -> str:
    """Return a random id. It comes from the kernel, so a forked child never repeats its parent's."""
    return os.urandom(8).hex()
