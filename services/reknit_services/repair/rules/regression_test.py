"""The regression test of a fix, made only of the inputs that the coder saw."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from pprint import pformat

import msgspec

from reknit.settings import SkillSettings
from reknit.settings.builder import Gate
from reknit_services.repair.rules import inputs
from reknit_services.repair.rules.inputs import Case

_UNLINTED = "# ruff: noqa\n# flake8: noqa\n# mypy: ignore-errors\n# fmt: off\n"
_PYTHON = (
    _UNLINTED
    + '''\
"""{about}"""

import asyncio
import importlib
import inspect
import pathlib
import subprocess
import sys
import unittest

ROOT = pathlib.Path(__file__).resolve().parents[1]
INPUTS = {inputs}


class Regression(unittest.TestCase):
    def test_inputs_that_failed(self):
{body}'''
)

_CALLS = """\
        sys.path.insert(0, str(ROOT))
        skill = importlib.import_module({module!r}).{name}
        for arguments in INPUTS:
            result = skill(**arguments)
            if inspect.iscoroutine(result):
                asyncio.run(result)
            elif inspect.isgenerator(result):
                list(result)
"""

_REPLAYS = """\
        sys.path[:0] = [str(ROOT), str(pathlib.Path(__file__).parent)]
        skill = importlib.import_module("reknit_replay.skill").Skill(**{skill!r})
        for case in INPUTS:
            skill.call(case)
"""

_EXECUTES = """\
        for arguments, stdin in INPUTS:
            subprocess.run({command!r} + arguments, input=stdin.encode(), cwd=ROOT, check=True)
"""

_NODE = """\
/* eslint-disable */
// {about}
{imports}

const [program, ...leading] = {command};
const inputs = {inputs};

it("passes the inputs that failed", () => {{
  for (const [args, input] of inputs) execFileSync(program, [...leading, ...args], {{ input }});
}});
"""
_REQUIRE = """\
const { execFileSync } = require("node:child_process");
const it = globalThis.it ?? require("node:test").it;"""
_IMPORT = 'import { execFileSync } from "node:child_process";\nimport { it } from "vitest";'

_SHELL = '#!/bin/sh\n# {about}\nset -e\ncd "$(dirname "$0")/.."\n{lines}\n'


def files(
    skill: SkillSettings,
    fingerprint: str,
    cases: Sequence[Case],
    *,
    folder: str,
    tooling: str,
    driver: Mapping[str, str],
) -> dict[str, str]:
    """Return the test's files. `tooling`, the gates' commands and package.json, tells their language.

    Inputs that need rebuilding, a factory or recorded replies bring a copy of the `driver` with them.
    """
    about = f"Inputs that failed in production with error {fingerprint}. Written by reknit."
    python = f"{folder}/test_regression_{fingerprint}.py"
    shown = [case.args for case in cases]
    if skill.entry and (skill.factory or any(case.http or case.answer.typed for case in cases)):
        body = _REPLAYS.format(skill={"entry": skill.entry, "factory": skill.factory})
        given = [
            msgspec.to_builtins({"args": it.args, "objects": it.objects, "http": it.http}) for it in cases
        ]
        copied = {f"{folder}/reknit_replay/{name}": _UNLINTED + text for name, text in driver.items()}
        return {
            python: _PYTHON.format(about=about, inputs=pformat(given, sort_dicts=False), body=body),
            **copied,
        }
    if skill.entry:
        module, _, name = skill.entry.partition(":")
        body = _CALLS.format(module=module, name=name)
        return {python: _PYTHON.format(about=about, inputs=pformat(list(shown), sort_dicts=False), body=body)}

    command = skill.command or []
    calls = [call for args in shown if (call := inputs.invocation(command, args))]
    program = PurePosixPath(command[0]).name
    if "pytest" in tooling or "unittest" in tooling or program.startswith("python"):
        body = _EXECUTES.format(command=command)
        return {python: _PYTHON.format(about=about, inputs=pformat(list(map(tuple, calls))), body=body)}
    if program == "node" or "node" in tooling or "npm" in tooling:
        suffix, imports = ("mjs", _IMPORT) if "vitest" in tooling else ("cjs", _REQUIRE)
        text = _NODE.format(
            about=about, imports=imports, command=json.dumps(command), inputs=json.dumps(calls)
        )
        return {f"{folder}/regression-{fingerprint}.test.{suffix}": text}
    lines = (f"printf %s {shlex.quote(it.stdin)} | {shlex.join([*command, *it.arguments])}" for it in calls)
    return {f"{folder}/test_regression_{fingerprint}.sh": _SHELL.format(about=about, lines="\n".join(lines))}


def gates(paths: Iterable[str]) -> dict[str, Gate]:
    """Return the gates that run the test in a shell project, which has none to detect."""
    scripts = [shlex.join(["sh", path]) for path in paths if path.endswith(".sh")]
    return {"test": Gate(command=" && ".join(scripts))} if scripts else {}


def python_gate(python: str) -> Gate:
    """Return the gate that runs a project's first tests under an interpreter, which may lack pytest."""
    python = shlex.quote(python)
    runs = f"then {python} -m pytest -q; else {python} -m unittest discover -s tests; fi"
    return Gate(command=f"if {python} -c 'import pytest' 2>/dev/null; {runs}")
