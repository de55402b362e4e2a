import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reknit.diagnosis import Redactor
from reknit.settings import Settings
from reknit.util import paths
from reknit_services.hooks import hook, skill_calls
from reknit_services.hooks.projects import Project
from reknit_services.hooks.rules import script_runs, tool_results
from reknit_services.hooks.rules.payloads import Payload
from support.hooks import HOOK, TRACEBACK

SETTINGS = Settings.model_validate(
    {"skills": {"billing": {"path": "tools/bill.py"}}, "hooks": {"ignore": ["lint-*"]}}
)
RUN = "python3 skills/weather/run.py"


def found(root, command):
    payload = Payload(hook_event_name="", tool_name="Bash", tool_input={"command": command}, cwd=str(root))
    return payload, skill_calls.find(payload, Project(root, SETTINGS))


@pytest.mark.parametrize(
    "command",
    [
        RUN,
        "./skills/weather/run.sh --city 'San José'",
        "python3 -u -W ignore ~/.claude/skills/weather/scripts/run.py",
        'node "$CLAUDE_PROJECT_DIR/.claude/skills/weather/main.js"',
        "cd skills/weather && uv run --with httpx run.py",
        "KEY=1 timeout 30 uv run python skills/weather/run.py > out.txt 2>&1",
        "python -m skills.weather.main",
        "bash -lc 'cd skills; bash -e weather/run.sh'",
        "D=skills/weather\nnpx -y tsx $D/main.ts",
        f"for city in a b; do {RUN} $city; done",
        f"echo Oslo | {RUN}",
    ],
)
def test_running_a_script_uses_its_skill(tmp_path, command):
    assert [use.skill for use in found(tmp_path, command)[1]] == ["weather"]


@pytest.mark.parametrize(
    "command",
    [
        "cat skills/weather/run.py",
        "sed -i s/a/b/ skills/weather/run.py",
        "grep -r python skills/weather/run.py",
        f"git commit -m 'Fix; {RUN}'",
        f"cat > notes.md <<'END'\n{RUN}\nEND",
        f"ls # ; {RUN}",
        "pytest skills/weather/test_run.py",
        "python -m pytest skills/weather/",
        "uv run pytest skills/weather/run.py",
        "python skills/weather/test_run.py",
        "python -m py_compile skills/weather/run.py",
        "bash -n skills/weather/run.sh",
        "node --check skills/weather/main.js",
        "python lint.py skills/weather/run.py",
        "skills/weather/node_modules/.bin/eslint .",
        "(cd skills/weather) && python run.py",
        "python skills/weather/../../run.py",
        "python skills/run.py",
        "python skills/lint-docs/run.py",
    ],
)
def test_reading_editing_or_testing_it_does_not(tmp_path, command):
    assert found(tmp_path, command)[1] == []


def test_a_configured_path_names_a_skill_and_a_project_under_skills_does_not(tmp_path):
    assert [use.skill for use in found(tmp_path, "python tools/bill.py")[1]] == ["billing"]
    assert found(tmp_path, "python tools/other.py")[1] == []
    assert found(tmp_path / "skills/shop", "python manage.py")[1] == []


@pytest.mark.parametrize(
    ("command", "code", "output", "verdict"),
    [
        (RUN, 0, "", "worked"),
        (RUN, 1, "no data", "failed"),
        (RUN, 130, "", None),
        (RUN, 2, "python3: can't open file 'skills/weather/run.py'", "misused"),
        (f"{RUN} && pytest", 1, "1 failed", None),
        (f"{RUN} && pytest", 1, TRACEBACK, "failed"),
        (f"{RUN} && pytest", 0, "", "worked"),
        (f"pytest && {RUN}", 1, "1 failed", None),
        (f"pytest; {RUN}", 1, "no data", "failed"),
        (f"cd . && {RUN} && echo done", 1, "no data", "failed"),
        (f"cd . && {RUN}", 1, "/bin/bash: line 1: cd: .: Permission denied", None),
        (f"{RUN} 2>&1 | tail -1", 0, "KeyError: 'data'", None),
        (f"{RUN} 2>&1 | tail", 0, TRACEBACK, "failed"),
        (f"{RUN} | grep rain", 1, "", None),
        (f"{RUN} || true", 0, "", None),
        (f"{RUN} &", 0, "", None),
    ],
)
def test_a_skill_answers_only_for_its_own_part_of_a_line(tmp_path, command, code, output, verdict):
    payload, [use] = found(tmp_path, command)
    call = skill_calls.call(use, tool_results.exited(code, output), payload, Redactor())
    assert (call and ("worked" if call.ok else "misused" if call.expected else "failed")) == verdict


@given(
    st.lists(st.sampled_from([*"'\"\\()&|;<>#\n $", "cd", "bash", "-c", "uv", "run", "python", "-m", "a/b"]))
)
def test_any_line_can_be_read(pieces):
    assert all(run.script.startswith("/") for run in script_runs.find(" ".join(pieces), "/app", {}))


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["--evolve"], ["--help"]])
def test_wrong_arguments_never_block_a_tool(arguments):
    done = subprocess.run([HOOK, *arguments], input=b"{}", capture_output=True)
    assert done.returncode in (0, 1) and not done.stdout and b"usage" in done.stderr


def test_the_hook_loads_only_the_standard_library():
    script = f"import sys; old = set(sys.modules); import {hook.__name__}; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert {name.split(".")[0] for name in loaded} - sys.stdlib_module_names == {"reknit_services"}


@pytest.mark.parametrize("variable", ["REKNIT_HOME", "XDG_STATE_HOME", "HOME"])
def test_the_hook_and_the_worker_agree_on_the_folder(monkeypatch, tmp_path, variable):
    monkeypatch.delenv("REKNIT_HOME")
    monkeypatch.setenv(variable, str(tmp_path))
    assert hook.folder() == str(paths.home() / "hooks")
