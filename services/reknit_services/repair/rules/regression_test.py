"""The regression test of a fix, made only of the inputs that the coder saw."""

import json
import shlex
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from pprint import pformat
from typing import Any

from reknit.settings import SkillSettings
from reknit.settings.builder import Gate
from reknit_services.repair.rules import inputs

_PYTHON = '''\
# ruff: noqa
# flake8: noqa
# mypy: ignore-errors
# fmt: off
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
    skill: SkillSettings, fingerprint: str, shown: Sequence[Any], *, folder: str, tooling: str
) -> dict[str, str]:
    """Return the test's files. `tooling`, the gates' commands and package.json, tells their language."""
    about = f"Inputs that failed in production with error {fingerprint}. Written by reknit."
    python = f"{folder}/test_regression_{fingerprint}.py"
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
