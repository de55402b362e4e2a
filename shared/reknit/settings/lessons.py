"""`[lessons]`, `[reflection]` and `[model]`."""

from typing import Annotated, Literal

from pydantic import Field

from reknit.settings.section import LOCAL, SettingsSection
from reknit.util.times import DAY, HOUR


class LessonSettings(SettingsSection):
    budget: int = Field(4000, ge=0, le=100_000)  # The most characters of lessons in one briefing.
    holdout: float = Field(0, ge=0, lt=1)  # The share of orders from which each lesson is withheld.
    transient_seconds: float = Field(HOUR, gt=0, le=365 * DAY)  # A transient error's lesson lasts this long.
    stale_days: float = Field(90, gt=0, le=3650)  # Other lessons last this long after their last report.
    max_lessons: int = Field(10_000, ge=1, le=100_000)  # The most lessons that are stored.
    caller_errors: int = Field(3, ge=1)  # The repeats after which a caller's mistake becomes a lesson.
    promote_after: int = Field(3, ge=1)  # The occurrences after which a lesson is proposed as a rule.
    auto_promote: bool = False  # Whether such a lesson becomes a standing rule without approval.
    rewordings_per_day: int = Field(200, ge=0)  # The daily limit on model calls that reword advice.
    # The embedding model: `true` for the default, `false` for none, or a repository or folder.
    embeddings: Annotated[bool | Annotated[str, Field(min_length=1)], LOCAL] = Field(
        True, union_mode="left_to_right"
    )
    # Where skill documents go. The default is `skills`, also under `.claude` and `.agents` if they exist.
    skill_folders: Annotated[list[str] | None, LOCAL] = None


class ReflectionSettings(SettingsSection):
    trusted: list[str] | None = None  # Nodes whose corrections reach a whole role. Default: the worker's.
    # A trusted node's plain "I prefer..." applies once it has been said on this many orders or days.
    confirmations: int = Field(3, ge=2, le=20)


class ModelSettings(SettingsSection):
    # The language model, as `anthropic:NAME`, `openai:NAME` or `ollama:NAME`.
    name: str | None = Field(None, pattern=r"^(anthropic|openai|ollama):.+")
    base_url: str | None = None  # The address of a compatible server.
    api_key_env: str | None = None  # The variable that holds the key, if not the provider's usual one.
    timeout_seconds: float = Field(60, gt=0)  # The time limit for one request.
    # Which API an `openai:` model speaks. The default is `responses` at OpenAI, and `chat` elsewhere.
    api: Literal["responses", "chat"] | None = None
    # The room for thinking, on top of an answer. The default is 12,000 for Ollama and known thinking models.
    thinking_tokens: int | None = Field(None, ge=0, le=1_000_000)
    temperature: float | None = Field(None, ge=0, le=2)  # The default is the provider's.
