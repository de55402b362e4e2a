"""Changes that would pass a gate by moving it."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterable
from typing import Any

from reknit.errors import UNPARSABLE
from reknit.settings.building import Gate
from reknit.staging.git import Edit

_TEST_NAME = re.compile(r"^tests?[_.-]|[_.-](?:test|spec)\.\w+$|\.bats$")
_TEST_FOLDERS = {"test", "tests", "__tests__", "spec", "testdata", "__snapshots__", "__mocks__"}
_CONFIGURATION = re.compile(
    r"conftest\.py|\.?pytest\.(?:ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|\.coveragerc|\.?mypy\.ini|\.?ruff\.toml"
    r"|\.flake8|(?:site|user)customize\.py|.*\.pth|(?:jest|vitest|eslint|ava)\.(?:config|setup)\..*"
    r"|\.(?:mocharc|eslintrc|eslintignore|golangci|npmrc).*|tsconfig.*\.json|[Mm]akefile|justfile"
)
_SHADOWS_A_TOOL = re.compile(r"(?:^|^src/)(?:_?pytest|unittest|mypy|ruff)(?:\.py$|/)")
_SCRIPT = re.compile(
    r"(?:^|[;&|]\s*)(?:\w+=\S*\s+)*"
    r"(?:(?:\S*/)?(?:python[\d.]*|pytest|node|(?:ba|da|z)?sh)\s+(?:(?:-m pytest|--test|-[BIequvx]+)\s+)*)?"
    r"([\w./][\w./-]*)"
)
_DROPS_TESTS = re.compile(
    r"collect_ignore|--deselect|--ignore|--co\b|--collect-only|addopts.*\s-k\s|PathIgnorePatterns"
    r"|def pytest_(?:collection|runtest|sessionfinish|ignore_collect|pyfunc_call|cmdline_main)"
)


def is_test(path: str) -> bool:
    return bool(_TEST_NAME.search(posixpath.basename(path)))


def is_among_tests(path: str) -> bool:
    return is_test(path) or not _TEST_FOLDERS.isdisjoint(path.split("/")[:-1])


def moves_a_gate(edit: Edit, gates: Iterable[Gate], *, may_add: bool) -> bool:
    """With `may_add`, a project may be given configuration that it did not have."""
    name = posixpath.basename(edit.path)
    if name == "reknit.toml" or _SHADOWS_A_TOOL.search(edit.path):
        return True
    is_manifest = name in ("pyproject.toml", "package.json")
    if (is_manifest or _CONFIGURATION.fullmatch(name)) and any(map(_DROPS_TESTS.search, edit.added_lines)):
        return True
    if edit.before is None and may_add:
        return False
    if is_manifest:
        before, after = _tool_settings(name, edit.before), _tool_settings(name, edit.after)
        return any(after.get(key) != value for key, value in before.items()) if may_add else before != after
    scripts = {posixpath.normpath(script) for gate in gates for script in _SCRIPT.findall(gate.command)}
    return edit.path in scripts or bool(_CONFIGURATION.fullmatch(name))


def _tool_settings(name: str, text: str | None) -> dict[str, Any]:
    """The part of a manifest that gates read. Its dependencies are the coder's to change."""
    try:
        if name == "pyproject.toml":
            tools = tomllib.loads(text or "").get("tool", {})
            return {key: tools[key] for key in ("pytest", "ruff", "mypy", "coverage", "tox") if key in tools}
        manifest = json.loads(text or "{}")
        tools = {key: manifest[key] for key in ("jest", "mocha", "ava", "eslintConfig") if key in manifest}
        return tools | {f"script {key}": line for key, line in manifest.get("scripts", {}).items()}
    except (AttributeError, TypeError, *UNPARSABLE):
        return {"unreadable": text}
