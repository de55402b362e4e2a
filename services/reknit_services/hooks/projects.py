"""Finding the workspace that an agent is working in. One worker answers for all of a user's."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from reknit import settings
from reknit.diagnosis import Redactor
from reknit.errors import SettingsError
from reknit.settings.labels import Labels, given, repository_id
from reknit.settings.loader import FILE_NAME
from reknit_services.hooks.rules.payloads import Payload


@dataclass(frozen=True, eq=False)
class Project:
    root: Path
    settings: settings.Settings

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.settings.redaction.patterns)

    def role(self, payload: Payload) -> str | None:
        return payload.role or self.settings.hooks.role

    def labels(self, payload: Payload) -> Labels:
        """Return an agent's labels. One that works in another repository belongs to that."""
        here = Path(payload.cwd or self.root)
        named, env = map(payload.variables.get, ("REKNIT_PROJECT", "REKNIT_ENV"))
        if not here.is_relative_to(self.root) and (elsewhere := repository_id(here)):
            is_a_clone = elsewhere == repository_id(self.root)
            return given(named or (self.settings.project if is_a_clone else None), env, here)
        return given(named or self.settings.project, env, self.root)


_last_valid: dict[Path, Project] = {}


def find(cwd: str, default: Path) -> Project:
    """Return the nearest folder at or above `cwd` that has a reknit.toml, or else the default."""
    here = Path(cwd or default)
    for folder in (here, *here.parents, default):
        with suppress(OSError, ValueError):
            return _load(folder.resolve(), (folder / FILE_NAME).stat().st_mtime_ns)
    return _load(default, 0)


@lru_cache(maxsize=64)
def _load(root: Path, _modified: int) -> Project:
    """Load a project. An invalid reknit.toml leaves the last valid one in force: defaults redact less."""
    try:
        _last_valid[root] = Project(root, settings.load(root))
    except SettingsError:
        if root not in _last_valid:
            raise
    return _last_valid[root]
