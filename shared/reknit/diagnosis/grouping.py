"""One fingerprint for one bug."""

import re
from hashlib import sha256

ALGORITHM = 1


def fingerprint(
    skill: str, error_type: str, error_message: str, traceback: str = "", *, algorithm: int = ALGORITHM
) -> str:
    masked = re.sub(r"\d+", "0", error_message)
    return sha256(f"{skill}\n{error_type}\n{masked}".encode(errors="replace")).hexdigest()[:16]
