"""`[research]` and `[evolve]`."""

from typing import Literal, Self

from pydantic import Field, IPvAnyNetwork, model_validator

from reknit.artifacts.kinds import Kind
from reknit.settings.section import SettingsSection


class ResearchSettings(SettingsSection):
    provider: Literal["searxng", "exa", "tavily"] | None = None
    url: str | None = Field(None, pattern=r"^https?://")
    api_key_env: str | None = None
    official: list[str] = Field(default_factory=list)
    allow_private: bool | list[IPvAnyNetwork] = False
    page_bytes: int = Field(2_000_000, ge=1000, le=32_000_000)
    page_seconds: float = Field(15, gt=0, le=300)

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if self.provider == "searxng" and not self.url:
            raise ValueError("searxng needs `url`, the address of your instance")
        return self


class EvolveSettings(SettingsSection):
    enforce: bool = False
    house_rules: bool = True
    auto_start: bool = False
    rate_limit: int = Field(3, ge=0, le=1000)
    subscribe: bool | list[Kind] = False
    tools: list[str] = Field(default_factory=list)
    allow_unsandboxed: bool = False
    example_seconds: float = Field(20, gt=0, le=600)
