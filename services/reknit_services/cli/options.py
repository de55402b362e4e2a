"""The options that commands share."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter, validators

from reknit.model.events import AnyEvent
from reknit.util import codec
from reknit_services.cli.display import event_line
from reknit_services.tools.target import Target

T = TypeVar("T")

Port = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))]

_POSITIVE = validators.Number(gt=0)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options(Target):
    json: Annotated[bool, Parameter(help="Print one JSON value.")] = False

    def show(self, value: T, for_people: Callable[[T], object]) -> None:
        if self.json:
            sys.stdout.write(codec.pretty(value).decode())
        else:
            for_people(value)

    def events_about(self, id: str) -> Callable[[AnyEvent], None]:
        """Return a function that prints the events which mention an id, unless JSON was asked for."""
        return lambda event: event_line(event) if id in event.refs and not self.json else None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scoped(Options):
    project: Annotated[str | None, Parameter(help="Only this project.")] = None
    env: Annotated[str | None, Parameter(help="Only this environment.")] = None

    def which(self, skill: str) -> dict[str, Any]:
        """Return the fields of a request about a skill: the one that the flags name, or this workspace's."""
        own = self.labels
        is_named = bool(self.project or self.env)
        project = self.project or own.project
        return {"skill": skill, "project": project, "env": self.env or own.env, "loose": not is_named}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LimitOptions:
    """The limits of one build or repair."""

    iteration_minutes: Annotated[float | None, Parameter(validator=_POSITIVE, help="For one iteration.")] = (
        None
    )
    max_cost: Annotated[float | None, Parameter(validator=_POSITIVE, help="In dollars.")] = None


DEFAULTS = Options()
EVERYWHERE = Scoped()
