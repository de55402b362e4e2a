"""The workspace that an agent is working in. One worker answers for all of a user's."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from reknit import settings
from reknit.diagnosis import Redactor
from reknit.errors import SettingsError
from reknit.settings.loader import FILE_NAME


@dataclass(frozen=True, eq=False)
class Project:
    root: Path
    settings: settings.Settings

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.settings.redaction.patterns)


_last_valid: dict[Path, Project] = {}


def find(cwd: str, default: Path) -> Project:
    """The nearest folder at or above `cwd` that has a reknit.toml, or else the default."""
    here = Path(cwd or default)
    for folder in (here, *here.parents, default):
        with suppress(OSError, ValueError):
            return _load(folder.resolve(), (folder / FILE_NAME).stat().st_mtime_ns)
    return _load(default, 0)


@lru_cache(maxsize=64)
def _load(root: Path, _modified: int) -> Project:
    """While a reknit.toml is invalid, the last valid one holds. Defaults would redact too little."""
    try:
        _last_valid[root] = Project(root, settings.load(root))
    except SettingsError:
        if root not in _last_valid:
            raise
    return _last_valid[root]
