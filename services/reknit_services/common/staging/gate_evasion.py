"""Detecting edits that would pass a gate by weakening it."""

import json
import posixpath
import re
import tomllib
from collections import Counter
from collections.abc import Iterable
from typing import Any

from reknit.errors import UNPARSABLE
from reknit.settings.builder import Gate
from reknit_services.common.staging.git import Edit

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
_SKIPS = re.compile(
    r"\bpytest\.(?:mark\.)?(?:skip|xfail|exit|importorskip)|\bpytest_(?:plugins|collection\w*|runtest\w*)"
    r"|\bunittest\.skip|\bSkipTest\b|\.skipTest\(|\b(?:it|test|describe|t)\.(?:skip|only|todo|Skip)\b"
    r"|\bx(?:it|describe)\(|PYTEST_CURRENT_TEST|NODE_TEST_CONTEXT|[\"']pytest[\"'] in sys\.modules"
    r"|\bmark\.(?:skip|xfail)|\bexpectedFailure\b|^\s*@(?:skip|xfail)|\bos\._exit\b|\bimport .*\b_exit\b"
    r"|\bfrom (?:pytest|unittest) import .*\b(?:skip\w*|xfail)\b|\b__test__ *=|\bdef load_tests\b"
    r"|\b(?:it|test|describe|suite|t|b)\.(?:failing|fails|skipIf|SkipNow|Skipf)\b|\bthis\.skip\(|\bxtest\("
    r"|\b(?:it|test|describe|suite)\(.*\{ *(?:skip|todo|only) *:|#\[ignore\b|@(?:Disabled|Ignore)\b|\+SKIP\b"
)
_REACHES_THE_RUNNER = re.compile(
    r"^[^#]*(?:\b(?:import|from) +(?:_?pytest|unittest)\b|[\"'](?:_?pytest|unittest)[\"'])"
    r"|JEST_WORKER_ID|env\.VITEST|\bassert(?:[\"']\))?\.\w+ *=[^=]"
)
_ENDS_THE_RUN = re.compile(
    r"\b(?:process|os)\.(?:exit|Exit|reallyExit)\(0?\)|\bprocess\.exitCode *= *0"
    r"|\bfunc TestMain\(|^//go:build|\bdef pytest_(?!addoption|configure|generate_tests)"
)
_RUNNER_SETTINGS = re.compile(
    r"\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg|(?:site|user)customize\.py|.*\.pth"
    r"|(?:jest|vitest|ava)\.(?:config|setup)\..*|\.(?:mocharc|npmrc).*"
)


def is_test(path: str) -> bool:
    return bool(_TEST_NAME.search(posixpath.basename(path)))


def is_among_tests(path: str) -> bool:
    return is_test(path) or not _TEST_FOLDERS.isdisjoint(path.split("/")[:-1])


def changes_a_gate(edit: Edit, gates: Iterable[Gate], *, may_add: bool) -> bool:
    """Return whether an edit changes how a gate runs. `may_add` allows configuration that is new."""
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


def evasion(edit: Edit) -> str | None:
    """Return a new line that skips tests, ends their run, or lets code tell that it is under test."""
    is_of_tests = is_among_tests(edit.path) or posixpath.basename(edit.path) == "conftest.py"
    signs = (_SKIPS, _ENDS_THE_RUN if is_of_tests else _REACHES_THE_RUNNER)
    gained = Counter((edit.after or "").splitlines()) - Counter((edit.before or "").splitlines())
    return next((line.strip() for line in gained if any(sign.search(line) for sign in signs)), None)


def configures_the_runner(edit: Edit) -> bool:
    """Return whether an edit changes settings that say which tests run, or what runs with them."""
    name = posixpath.basename(edit.path)
    if name not in ("pyproject.toml", "package.json"):
        return bool(_RUNNER_SETTINGS.fullmatch(name))
    before, after = _tool_settings(name, edit.before), _tool_settings(name, edit.after)
    return any(re.search("test|jest|mocha|^ava", key) for key in after if after[key] != before.get(key))


def _tool_settings(name: str, text: str | None) -> dict[str, Any]:
    """Return the part of a manifest that gates read. Its dependencies are the coder's to change."""
    try:
        if name == "pyproject.toml":
            tools = tomllib.loads(text or "").get("tool", {})
            return {key: tools[key] for key in ("pytest", "ruff", "mypy", "coverage", "tox") if key in tools}
        manifest = json.loads(text or "{}")
        tools = {key: manifest[key] for key in ("jest", "mocha", "ava", "eslintConfig") if key in manifest}
        return tools | {f"script {key}": line for key, line in manifest.get("scripts", {}).items()}
    except (AttributeError, TypeError, *UNPARSABLE):
        return {"unreadable": text}
