"""What a coder is given, and what comes back."""

from dataclasses import dataclass

from reknit.settings.building import CoderSettings
from reknit.staging.stage import Stage

MAX_TURNS = 60


@dataclass(frozen=True)
class Assignment:
    stage: Stage
    prompt: str
    seconds: float
    budget: float  # dollars


@dataclass(frozen=True)
class Report:
    said: str = ""
    cost: float = 0  # also 0 if the coder does not tell
    failure: str | None = None


def priced(settings: CoderSettings, input_tokens: int, output_tokens: int) -> float:
    return (input_tokens * (settings.input_price or 0) + output_tokens * (settings.output_price or 0)) / 1e6
