"""`[research]` and `[evolve]`."""

from typing import Literal, Self

from pydantic import Field, IPvAnyNetwork, model_validator

from reknit.artifacts.kinds import Kind
from reknit.settings.section import SettingsSection


class ResearchSettings(SettingsSection):
    provider: Literal["searxng", "exa", "tavily"] | None = None  # The web search service, if any.
    url: str | None = Field(None, pattern=r"^https?://")  # The provider's address. SearXNG requires it.
    api_key_env: str | None = None  # The key's variable, if not `EXA_API_KEY` or `TAVILY_API_KEY`.
    official: list[str] = []  # The domains to read first.
    allow_private: bool | list[IPvAnyNetwork] = False  # `true`, or the private networks that may be fetched.
    page_bytes: int = Field(2_000_000, ge=1000, le=32_000_000)  # A page's size limit, decompressed too.
    page_seconds: float = Field(15, gt=0, le=300)  # The limit for a search, or a page with its redirects.

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if self.provider == "searxng" and not self.url:
            raise ValueError("searxng needs `url`, the address of your instance")
        return self


class EvolveSettings(SettingsSection):
    enforce: bool = False  # Whether hooks refuse new artifacts that are made outside an evolution.
    house_rules: bool = True  # Whether drafts must have the standard protocols and task tools.
    auto_start: bool = False  # Whether suggestions start automatically. `EVOLVE_AUTO_START` overrides it.
    rate_limit: int = Field(3, ge=0, le=1000)  # Automatic starts an hour. `EVOLVE_RATE_LIMIT` overrides it.
    subscribe: bool | list[Kind] = False  # `true`, or the artifact types to receive from other workspaces.
    tools: list[str] = []  # Tool names to accept beside Claude Code's and `mcp__*`.
    # Whether examples and hooks run without bubblewrap. If not, Verify blocks.
    allow_unsandboxed: bool = False
    example_seconds: float = Field(20, gt=0, le=600)  # The time limit for each example in a draft.
    # The runtimes that skills are installed for. By default, those whose files the workspace has.
    runtimes: list[Literal["claude-code", "codex", "openclaw"]] | None = Field(None, min_length=1)
    revise_after: int = Field(3, ge=1, le=50)  # The failures and corrections that suggest a revision.
    trial_command: list[str] | None = Field(None, min_length=1)  # A command that does a trial's tasks.
    trial_role: str | None = Field(None, min_length=1)  # Or the role whose nodes do. Else `[model]`.
    trial_seconds: float = Field(300, gt=0, le=86_400)  # The time limit for a command or a node at one task.
    trial_drafts: int = Field(3, ge=1, le=6)  # The most drafts that are tried on the practice cases.
    trial_max_cost: float = Field(2, gt=0)  # The dollars that a trial, or an evolution's trials, may cost.
    trial_max_tokens: int = Field(1_000_000, gt=0)  # The tokens that they may use.
    trial_answer_tokens: int = Field(4000, gt=0)  # The longest answer that `[model]` may give in a trial.
