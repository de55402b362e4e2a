"""The vocabulary of a diagnosis."""

from typing import Literal

import msgspec

ErrorClass = Literal["transient", "deterministic"]

Kind = Literal[
    # Usually transient.
    "rate_limit",
    "network",
    "timeout",
    "unavailable",
    "resource",
    "contention",
    "killed",
    # Usually deterministic.
    "auth",
    "permission",
    "missing_dependency",
    "not_found",
    "bad_input",
    "configuration",
    "logic",
    "unknown",
]


class Diagnosis(msgspec.Struct, frozen=True):
    error_class: ErrorClass
    kind: Kind
    evidence: str
    retry_after: float | None = None  # seconds, where the error states it
