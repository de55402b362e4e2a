"""The vocabulary of a diagnosis."""

from typing import Literal, NamedTuple, Protocol, cast

import msgspec

ErrorClass = Literal["transient", "deterministic"]

Kind = Literal[
    # Usually transient.
    "rate_limit",
    "network",
    "timeout",
    "unavailable",
    "resource",
    "contention",
    "killed",
    # Usually deterministic.
    "auth",
    "billing",
    "permission",
    "missing_dependency",
    "not_found",
    "bad_input",
    "configuration",
    "logic",
    "unknown",
]


class Diagnosis(msgspec.Struct, frozen=True):
    error_class: ErrorClass
    kind: Kind
    evidence: str
    retry_after: float | None = None  # seconds, where the error states it


class KindMatch(NamedTuple):
    kind: Kind
    evidence: str


class UserRule(Protocol):
    """One of `[[diagnosis.rules]]`."""

    @property
    def kind(self) -> Kind: ...
    @property
    def error_class(self) -> ErrorClass | None: ...
    @property
    def error_type(self) -> str | None: ...
    @property
    def message(self) -> str | None: ...
    @property
    def exit_code(self) -> int | None: ...


def usual_class(kind: Kind) -> ErrorClass:
    passing = ("rate_limit", "network", "timeout", "unavailable", "resource", "contention", "killed")
    return "transient" if kind in passing else "deterministic"


def table(**keys_by_kind: str) -> dict[str, Kind]:
    """Turn `network="7 52"` into `{"7": "network", "52": "network"}`."""
    return {key: cast(Kind, kind) for kind, keys in keys_by_kind.items() for key in keys.split()}
