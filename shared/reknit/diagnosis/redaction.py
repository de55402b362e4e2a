"""Removing secrets."""

import re
from collections.abc import Sequence
from typing import Any

REDACTED = "[REDACTED]"


class Redactor:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._pattern = re.compile("|".join([r"sk-[\w-]{16,}", *patterns]))

    def text(self, text: str) -> str:
        return self._pattern.sub(REDACTED, text)

    def value(self, value: Any) -> Any:
        """A copy of a JSON value without its secrets, equal to it if it had none."""
        if isinstance(value, dict):
            return {key: REDACTED if key == "password" else self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
