"""The project's own checks: which they are, and whether each has passed."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from reknit import limits
from reknit.client import skill_files
from reknit.diagnosis import Redactor
from reknit.errors import UNPARSABLE
from reknit.model.jobs import GateResult
from reknit.model.scrub import shortener
from reknit.settings.builder import Gate
from reknit_services.common.sandbox import Outcome
from reknit_services.common.staging.stage import Stage

PYTEST = "python -m pytest -q"
RAN_NO_TEST = "ran no test"
NO_GATES = GateResult(
    name="test",
    passed=False,
    reason="cannot run: there is no gate under [gates], and no Python, Node or Go project to detect one in",
)

_OUTPUT_BYTES = 6 * limits.KIB
_CANNOT_RUN = re.compile(r"^\S*python[\d.]*: No module named \w+|Missing script:", re.MULTILINE)
_RAN_NOTHING = re.compile(
    r"no tests? (?:ran|(?:files? )?found|to run|specified)|no test files|\bRan 0 tests|collected 0 items"
    r"|^[^\w\n]*(?:tests|pass) 0$|^[ \t]*0 passing|^1\.\.0"
    r"|^[^\w\n]*(?:\d+ (?:skipped|deselected|warnings?),? )+in \d"
    r"|Ran (\d+) tests? in .*\s+OK \(skipped=\1\)",
    re.MULTILINE | re.IGNORECASE,
)
_RAN_SOMETHING = re.compile(
    r"\b[1-9]\d* pass(?:ed|ing)|^[^\w\n]*pass [1-9]|^ok\s(?!.*(?:no tests|# SKIP))", re.MULTILINE
)
_COUNTS = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"\b(\d+) pass(?:ed|ing)\b",
        r"\b(\d+) fail(?:ed|ing)\b",
        r"^[^\w\n]*pass (\d+)$",
        r"^[^\w\n]*fail (\d+)$",
        r"^Ran (\d+) tests? in ",
    )
)
_NOT_RUN = re.compile(r"(?:skipped|expected failures)=(\d+)")  # which unittest counts as run
_NONE_LOADED = re.compile(r"\b\d+ errors? in \d")


def detect(project: Path) -> dict[str, Gate]:
    """Return the gates of each kind of project in a folder. A second kind's are named like `test-node`."""
    gates: dict[str, Gate] = {}
    for kind, found in (("python", _python(project)), ("node", _node(project)), ("go", _go(project))):
        gates |= {
            f"{name}-{kind}" if name in gates else name: Gate(command=line) for name, line in found.items()
        }
    return gates


def _python(project: Path) -> dict[str, str]:
    names = [file.name for _, file in skill_files.files(project) if file.suffix == ".py"]
    pyproject = _text(project / "pyproject.toml")
    has_tests = any(name.startswith("test_") or name.endswith("_test.py") for name in names)
    is_other = (project / "package.json").exists() or (project / "go.mod").exists()
    if not (has_tests or pyproject or (names and not is_other)):
        return {}
    gates = {"test": PYTEST}
    if "[tool.ruff" in pyproject or any((project / name).exists() for name in ("ruff.toml", ".ruff.toml")):
        gates["lint"] = "ruff check ."
    if "[tool.mypy" in pyproject or (project / "mypy.ini").exists():
        names_targets = re.search(
            r"^(files|packages|modules) *=", pyproject + _text(project / "mypy.ini"), re.M
        )
        gates["typecheck"] = "mypy" if names_targets else "mypy ."
    return gates


def _node(project: Path) -> dict[str, str]:
    if not (project / "package.json").exists():
        has_tests = any(re.search(r"\.test\.[cm]?js$", name) for name, _ in skill_files.files(project))
        return {"test": "node --test"} if has_tests else {}
    gates = {"test": "node --test"}
    if (project / "tsconfig.json").exists():
        gates["typecheck"] = "tsc --noEmit"
    scripts = _scripts(_text(project / "package.json"))
    return gates | {it: f"npm run {it}" for it in ("test", "lint", "typecheck", "build") if it in scripts}


def _scripts(package: str) -> dict[str, str]:
    try:
        return {name: line for name, line in json.loads(package)["scripts"].items() if isinstance(line, str)}
    except (KeyError, AttributeError, TypeError, *UNPARSABLE):
        return {}


def _go(project: Path) -> dict[str, str]:
    if not (project / "go.mod").exists():
        return {}
    lint = {"lint": "golangci-lint run"} if any(project.glob(".golangci.*")) else {}
    return {"test": "go test ./...", **lint, "typecheck": "go vet ./...", "build": "go build ./..."}


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""


def with_scripts(gates: Iterable[Gate], stage: Stage) -> list[Gate]:
    """Return the gates, and the test scripts of package.json that they may run."""
    found = list(gates)
    if any(re.search(r"\b(?:npm|yarn|pnpm)\b", gate.command) for gate in found):
        scripts = _scripts(stage.read("package.json") or "")
        found += [Gate(command=line) for name, line in scripts.items() if line.strip() and runs_tests(name)]
    return found


def runs_tests(name: str) -> bool:
    return "test" in name.lower()


def failure_reason(name: str, outcome: Outcome) -> str:
    """Return why a gate has not passed, or "" if it has."""
    if outcome.code is None:
        return outcome.stopped
    if outcome.code in (126, 127) or (outcome.code and _CANNOT_RUN.search(outcome.stderr)):
        return "cannot run"
    if runs_tests(name) and _RAN_NOTHING.search(outcome.output) and not _RAN_SOMETHING.search(outcome.output):
        return RAN_NO_TEST
    return f"failed with exit code {outcome.code}" if outcome.code else ""


def tests_run(output: str) -> int | None:
    """Return how many tests passed or failed, by a runner's closing summary, or None if it has none."""
    output = re.sub(r"\x1b\[[\d;]*m", "", output)
    counts = [int(found[-1]) for pattern in _COUNTS if (found := pattern.findall(output))]
    if not counts:
        return 0 if _NONE_LOADED.search(output) else None
    return sum(counts) - sum(map(int, _NOT_RUN.findall(output.rpartition("\nRan ")[2][:200])))


async def run(stage: Stage, gates: Mapping[str, Gate], redactor: Redactor) -> list[GateResult]:
    results = []
    for name, gate in gates.items():
        outcome = await stage.run(
            ["/bin/sh", "-c", gate.command], seconds=gate.timeout_seconds, network=gate.network
        )
        reason = failure_reason(name, outcome)
        results.append(
            GateResult(
                name=name,
                passed=not reason,
                command=gate.command,
                reason=reason,
                output=shortener(redactor)(outcome.output, _OUTPUT_BYTES if reason else limits.KIB),
                sandboxed=outcome.sandboxed,
                tests=tests_run(outcome.output) if runs_tests(name) else None,
            )
        )
    return results or [NO_GATES]
