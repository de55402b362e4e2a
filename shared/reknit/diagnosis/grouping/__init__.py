"""Fingerprinting errors, so that the occurrences of one bug are grouped together."""

from collections.abc import Callable
from hashlib import sha256

from reknit.diagnosis.grouping import v2
from reknit.diagnosis.grouping.v1 import identity as v1
from reknit.diagnosis.grouping.v1.identity import Identity

ALGORITHMS: dict[int, Callable[[str, str, str], Identity]] = {1: v1.identify, 2: v2.identify}
"""Stored fingerprints outlive releases, so a released algorithm never changes: add the next one beside it."""

ALGORITHM = 2


def fingerprint(
    skill: str, error_type: str, error_message: str, traceback: str = "", *, algorithm: int = ALGORITHM
) -> str:
    """Return sixteen hex characters that are the same for every occurrence of one bug in one skill."""
    return hash_identity(skill, identify(error_type, error_message, traceback, algorithm))


def identify(error_type: str, error_message: str, traceback: str, algorithm: int) -> Identity:
    if algorithm not in ALGORITHMS:
        raise ValueError(f"there is no grouping algorithm {algorithm}; this release has {list(ALGORITHMS)}")
    return ALGORITHMS[algorithm](error_type or "", error_message or "", traceback or "")


def hash_identity(skill: str, found: Identity) -> str:
    text = "\0".join([skill, *(text for _, text in found.parts)])
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


def as_first_captured(error_type: str, error_message: str, traceback: str) -> tuple[str, str, str]:
    """Return an error as algorithm 1 saw it: a `CalledProcessError` without the program's output."""
    first = error_message.partition("\n")[0]
    if error_type != "CalledProcessError" or not first.startswith("Command '"):
        return error_type, error_message, traceback
    return error_type, first, traceback.replace(error_message, first)
