"""What a coder is given, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reknit.errors import SettingsError
from reknit.settings.builder import CoderSettings
from reknit_services.common.staging.stage import Stage

MAX_TURNS = 60


@dataclass(frozen=True)
class Assignment:
    stage: Stage
    workspace: Path  # the operator's, of which the stage is a copy
    prompt: str
    seconds: float
    budget: float  # dollars
    focus: Sequence[str] = ()  # the files that the prompt quotes, the likeliest to change first


@dataclass(frozen=True)
class CoderResult:
    said: str = ""
    cost: float = 0  # also 0 if the coder does not tell
    failure: str | None = None
    cut_off: bool = False  # it was stopped before it could say what it had spent
    refused: Sequence[str] = ()  # the files that its own permissions kept it from writing


class Unmeasured(SettingsError):
    """The error for a coder whose spending cannot be worked out, so that its cap would not hold."""

    def __init__(self, why: str, remedy: str = "") -> None:
        usual = (
            "set `input_price` and `output_price`, in dollars for a million tokens (0 for a model that "
            "costs nothing)"
        )
        super().__init__(
            f"the spending cap cannot be measured, since {why}. In reknit.toml, under [coder], "
            f"{remedy or usual}; then restart reknit"
        )


def priced(
    settings: CoderSettings, model: str, input_tokens: float, output_tokens: float, cached: float = 0
) -> float:
    """Return the dollars for these tokens, at the operator's prices. `cached` is part of the input."""
    if settings.input_price is None or settings.output_price is None:
        raise Unmeasured(f"no price is known for {model}")
    cached = 0 if settings.cached_input_price is None else min(cached, input_tokens)
    read = (input_tokens - cached) * settings.input_price + cached * (settings.cached_input_price or 0)
    return (read + output_tokens * settings.output_price) / 1e6
