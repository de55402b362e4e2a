"""Pure functions on errors: what kind, which bug, what to do, and what must not be seen."""

from reknit.diagnosis.advice import advise
from reknit.diagnosis.classification import classify, diagnose
from reknit.diagnosis.explanation import Explanation, explain
from reknit.diagnosis.fault import Basis, Blame, Fault, blame, is_control_flow
from reknit.diagnosis.grouping import ALGORITHM, ALGORITHMS, fingerprint
from reknit.diagnosis.kinds import Diagnosis, ErrorClass, Kind
from reknit.diagnosis.parser import parse_error
from reknit.diagnosis.redaction import REDACTED, Redactor, secrets_in, with_stand_ins

__all__ = [
    "ALGORITHM",
    "ALGORITHMS",
    "REDACTED",
    "Basis",
    "Blame",
    "Diagnosis",
    "ErrorClass",
    "Explanation",
    "Fault",
    "Kind",
    "Redactor",
    "advise",
    "blame",
    "classify",
    "diagnose",
    "explain",
    "fingerprint",
    "is_control_flow",
    "parse_error",
    "secrets_in",
    "with_stand_ins",
]
