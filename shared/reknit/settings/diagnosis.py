"""`[diagnosis]` and `[redaction]`."""

from reknit.settings.section import Section


class DiagnosisSettings(Section):
    rules: tuple[()] = ()


class RedactionSettings(Section):
    patterns: tuple[str, ...] = ()
