"""Reading settings from a workspace and the environment."""

import json
import logging
import os
import tomllib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reknit.errors import UNPARSABLE, Rejected, SettingsError
from reknit.settings.root import Settings, merge
from reknit.util import files

FILE_NAME = "reknit.toml"
MODE_VARIABLE = "REKNIT_MODE"


def load(workspace: Path, only: Collection[str] | None = None) -> Settings:
    """Load a workspace's settings. Environment variables override its file, which is optional."""
    path = workspace / FILE_NAME
    values = {name: value for name, value in _read(path).items() if only is None or name in only}
    settings = _validate(values, str(path))
    variables = sorted(name for name in os.environ if name.startswith("REKNIT_") and "__" in name)
    variables = [name for name in variables if only is None or next(iter(_nested(name, ""))) in only]
    for name in variables:
        values = merge(values, _nested(name, os.environ[name]))
    if (mode := os.environ.get(MODE_VARIABLE)) and (only is None or "monitor" in only):
        variables.append(MODE_VARIABLE)
        for section in (values.setdefault("monitor", {}), *values.get("skills", {}).values()):
            section["mode"] = mode
    return _validate(values, "environment " + ", ".join(variables)) if variables else settings


def load_for_agent(workspace: Path, *sections: str) -> Settings:
    """Load a workspace's settings. A mistake outside these sections, which the agent uses, is only logged."""
    try:
        return load(workspace)
    except SettingsError as error:
        settings = load(workspace, only=("project", *sections))
        logging.getLogger("reknit").warning("%s", error)
        return settings


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(files.read_text(path))
    except FileNotFoundError:
        return {}
    except Rejected as error:
        raise SettingsError(str(error)) from None
    except (OSError, *UNPARSABLE) as error:
        raise SettingsError(f"{path}: {error}") from None


def _nested(variable: str, text: str) -> dict[str, Any]:
    value: Any = text
    if text.startswith(("[", "{")):
        with suppress(*UNPARSABLE):
            value = json.loads(text)
    for key in reversed(variable.removeprefix("REKNIT_").lower().split("__")):
        value = {key: value}
    return dict(value)


def _validate(values: dict[str, Any], source: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as invalid:
        problems = [
            f"{source}: {'.'.join(map(str, error['loc']))}: "
            + ("there is no such setting" if error["type"] == "extra_forbidden" else error["msg"])
            for error in invalid.errors()
        ]
        raise SettingsError("\n".join(problems)) from None
