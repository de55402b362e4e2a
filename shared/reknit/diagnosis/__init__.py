"""Pure functions on errors: what kind, which bug, what to do, and what must not be seen."""

from reknit.diagnosis.advice import advise
from reknit.diagnosis.classification import classify, diagnose
from reknit.diagnosis.grouping import ALGORITHM, fingerprint
from reknit.diagnosis.kinds import Diagnosis, ErrorClass, Kind
from reknit.diagnosis.redaction import Redactor

__all__ = [
    "ALGORITHM",
    "Diagnosis",
    "ErrorClass",
    "Kind",
    "Redactor",
    "advise",
    "classify",
    "diagnose",
    "fingerprint",
]
