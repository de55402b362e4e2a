"""`[gates]`, `[coder]` and `[repair]`."""

import os
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from reknit.settings.section import SettingsSection
from reknit.util.times import DAY, HOUR

NO_CODER = (
    'No coder is configured. In reknit.toml, under [coder], set `use = "claude"` (or "codex", "aider", '
    '"mini", or "model" for the one under [model]) or `command = ["PROGRAM", ...]`, and restart reknit.'
)

_PRICES = ("input_price", "output_price")

ShellLine = Annotated[
    str,
    Field(pattern=r"\S"),
    BeforeValidator(lambda words: shlex.join(map(str, words)) if isinstance(words, list) else words),
]


class Gate(SettingsSection):
    command: ShellLine  # The shell line, or list of words, that must exit with 0.
    network: bool = False  # Whether the gate may use the network.
    timeout_seconds: float = Field(300, gt=0, le=DAY)  # The time limit for one run.

    @model_validator(mode="before")
    @classmethod
    def _from_command(cls, value: Any) -> Any:
        return {"command": value} if isinstance(value, str | list) else value


class CoderSettings(SettingsSection):
    use: Literal["claude", "codex", "aider", "mini", "model"] | None = None  # A preset coder.
    command: list[str] | None = Field(None, min_length=1)  # Your own coder, in place of `use`.
    args: list[str] = []  # Extra arguments for the coder.
    max_iterations: int = Field(20, ge=1, le=100)  # The most iterations in one job.
    iteration_minutes: float = Field(10, gt=0)  # One iteration's time limit, with retries and gates.
    max_minutes: float = Field(60, gt=0)  # One job's time limit. Waiting does not count.
    max_cost: float = Field(5, gt=0)  # The dollars that one job may spend.
    max_cost_per_day: float = Field(25, gt=0)  # The dollars for this workspace in one UTC day.
    input_price: float | None = Field(None, ge=0)  # Dollars for a million input tokens.
    cached_input_price: float | None = Field(None, ge=0)  # The same for cached ones, if they cost less.
    output_price: float | None = Field(None, ge=0)  # Dollars for a million output tokens.

    @model_validator(mode="after")
    def _one_coder(self) -> Self:
        if self.use and self.command:
            raise ValueError("set `use` or `command`, not both; `args` adds arguments to a preset")
        return self

    @property
    def configured(self) -> bool:
        return bool(self.use or self.command)

    @property
    def is_free(self) -> bool:
        return self.input_price == self.output_price == 0


class RepairSettings(SettingsSection):
    auto: bool = False  # Whether repairs start automatically, by their tickets' priority.
    # Whether a fix is left on its branch, merged, or pushed and opened as a pull request.
    mode: Literal["propose", "apply", "pull-request"] = "propose"
    apply_unchecked: bool = False  # Whether `apply` also merges a fix whose evidence is `error_gone`.
    max_attempts: int = Field(4, ge=1, le=20)  # The most patches that one repair asks for.
    second_patch: bool = False  # Whether to ask for an independent patch, and compare the two.
    remote: str = Field("origin", pattern=r"^\w[\w.-]*$")  # The remote that pull requests go to.
    base_branch: str | None = Field(None, pattern=r"^\w\S*$")  # Their base. The default is checked out.
    # What opens them: `gh`, `glab` or a list of words. The default is `glab` for a GitLab remote, or `gh`.
    pull_request: Literal["gh", "glab"] | Annotated[list[str], Field(min_length=1)] | None = None
    poll_seconds: float = Field(30, gt=0, le=DAY)  # How often to look whether somebody has merged a fix.
    batch_seconds: float = Field(HOUR, gt=0, le=7 * DAY)  # The time between batches of MEDIUM tickets.
    keep_inputs: bool = False  # Whether to commit regression tests, which hold production inputs.
    allow_unsandboxed: bool = False  # Whether fixes are applied automatically without bubblewrap.
    python: str | None = None  # Runs `entry`. By default it is `.venv`'s, `venv`'s or reknit's own.
    replay_seconds: float = Field(60, gt=0, le=HOUR)  # The limit for a run of `command` or `entry`.
    deploy: ShellLine | None = None  # The command that runs after a fix is applied or reverted.
    deploy_seconds: float = Field(600, gt=0, le=DAY)  # The time limit for `deploy`.
    verify_calls: int = Field(3, ge=1)  # The successes on the new version that verify a fix.
    grace_seconds: float = Field(300, ge=0, le=30 * DAY)  # After this, unversioned calls count as new.
    watch_seconds: float = Field(HOUR, ge=0, le=30 * DAY)  # How long a verified fix stays watched.


def named_coder(name: str) -> dict[str, Any]:
    """Return the settings for a coder named on a command line: a preset, `PROVIDER:MODEL` or a command.

    Its prices come from the environment. Ollama runs on this machine, and costs nothing.
    """
    usual = 0 if name.startswith("ollama:") else None
    prices = {key: os.environ.get(f"REKNIT_CODER__{key.upper()}", usual) for key in _PRICES}
    if name in ("claude", "codex", "aider", "mini"):
        return {"coder": {"use": name, **prices}}
    if name.startswith(("anthropic:", "openai:", "ollama:")):
        return {"coder": {"use": "model", **prices}, "model": {"name": name}}
    return {"coder": {"command": ["/bin/sh", "-c", name]}}
