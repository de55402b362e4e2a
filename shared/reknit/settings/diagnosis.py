"""`[diagnosis]` and `[redaction]`."""

import re
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from reknit.diagnosis.kinds import ErrorClass, Kind
from reknit.settings.section import SettingsSection


def _usable(pattern: str) -> str:
    try:
        matches_nothing = re.fullmatch(pattern, "")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if matches_nothing:
        raise ValueError("the pattern matches empty text, and so would match everywhere")
    return pattern


def _link(template: str) -> str:
    if not (re.fullmatch(r"https?://[^\s<>]+", template) and "{trace_id}" in template):
        raise ValueError("give an http or https address that has {trace_id} in it, and no spaces")
    return template


Pattern = Annotated[str, AfterValidator(_usable)]


class DiagnosisRule(SettingsSection):
    """Errors that meet every condition given are of this kind."""

    kind: Kind  # The kind that a matching error gets.
    error_class: ErrorClass | None = None  # Its class. The default is the kind's usual class.
    error_type: str | None = None  # The type to match, with or without its module.
    message: Pattern | None = None  # A regular expression to search for in the message.
    exit_code: int | None = None  # The exit code to match.

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if self.error_type is None and self.message is None and self.exit_code is None:
            raise ValueError("a rule needs at least one of error_type, message and exit_code")
        return self


class DiagnosisSettings(SettingsSection):
    rules: tuple[DiagnosisRule, ...] = ()
    # A link to your trace viewer, with `{trace_id}` in it.
    trace_url: Annotated[str, AfterValidator(_link)] | None = Field(None, max_length=2000)

    def trace_links(self, trace_ids: Iterable[str]) -> list[str]:
        return [self.trace_url.replace("{trace_id}", it) for it in trace_ids] if self.trace_url else []


class RedactionSettings(SettingsSection):
    patterns: tuple[Pattern, ...] = ()  # More regular expressions whose matches are redacted.
