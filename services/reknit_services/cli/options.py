"""The options that commands share."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter, validators

from reknit.util import codec
from reknit_services.tools.target import Target

T = TypeVar("T")

Port = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options(Target):
    json: Annotated[bool, Parameter(help="Print one JSON value.")] = False

    def show(self, value: T, for_people: Callable[[T], object]) -> None:
        if self.json:
            sys.stdout.write(codec.pretty(value).decode())
        else:
            for_people(value)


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


DEFAULTS = Options()
EVERYWHERE = Scoped()
