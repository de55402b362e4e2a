"""Why an error has its fingerprint, its class and its fault."""

from collections.abc import Sequence

import msgspec

from reknit.diagnosis.classification import diagnose
from reknit.diagnosis.fault import Fault, blame
from reknit.diagnosis.grouping import ALGORITHM, hash_identity, identify
from reknit.diagnosis.kinds import Diagnosis, UserRule


class Explanation(msgspec.Struct, frozen=True):
    fingerprint: str
    algorithm: int
    masked: tuple[str, ...]  # the pieces of the message that were left out
    hashed: tuple[tuple[str, str], ...]  # a label and its text, in the order of hashing
    diagnosis: Diagnosis
    fault: Fault
    fault_reason: str


def explain(
    skill: str,
    error_type: str,
    error_message: str,
    traceback: str = "",
    exit_code: int | None = None,
    *,
    rules: Sequence[UserRule] = (),
    algorithm: int = ALGORITHM,
) -> Explanation:
    found = identify(error_type, error_message, traceback, algorithm)
    diagnosis = diagnose(error_type, error_message, traceback, exit_code, rules=rules)
    verdict = blame(diagnosis, error_type, error_message, traceback, exit_code)
    return Explanation(
        fingerprint=hash_identity(skill, found),
        algorithm=algorithm,
        masked=found.masked,
        hashed=(("skill", skill), *found.parts),
        diagnosis=diagnosis,
        fault=verdict.fault,
        fault_reason=verdict.reason,
    )
