"""Whether trying again can help."""

import re
from collections.abc import Sequence

from reknit.diagnosis.kinds import Diagnosis, ErrorClass

_TRANSIENT = re.compile(r"time(d )?out|connection|\b(429|50[234])\b", re.IGNORECASE)


def diagnose(
    error_type: str,
    error_message: str,
    traceback: str = "",
    exit_code: int | None = None,
    *,
    rules: Sequence[object] = (),
) -> Diagnosis:
    if found := _TRANSIENT.search(f"{error_type}: {error_message}"):
        return Diagnosis("transient", "network", found[0])
    return Diagnosis("deterministic", "unknown", "no sign of a passing fault")


def classify(
    error_type: str, error_message: str, traceback: str = "", exit_code: int | None = None
) -> ErrorClass:
    return diagnose(error_type, error_message, traceback, exit_code).error_class
