import site
import socket
import sys

import pytest

from reknit.settings import Settings
from reknit_services.common import sandbox
from reknit_services.common.sandbox import Outcome
from reknit_services.common.staging import gate_evasion, gates
from reknit_services.common.staging.git import Edit, Repository
from reknit_services.common.staging.stage import Stage, scratch
from support.evolutions import put
from support.projects import Project


async def test_it_passes_no_credentials_and_keeps_time(workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key")
    monkeypatch.setenv("REKNIT_URL", "a-bus")
    seen = (await sandbox.run(["env"], workspace, seconds=60)).stdout
    assert "PATH=" in seen and "a-key" not in seen and "a-bus" not in seen
    trusted = (await sandbox.run_trusted(["env"], workspace, seconds=60)).stdout
    assert "a-key" in trusted and "a-bus" not in trusted
    assert f"PYTHONUSERBASE={site.getuserbase()}" in seen
    assert "did not finish" in (await sandbox.run(["sleep", "600"], workspace, seconds=0.1)).stopped


async def test_bubblewrap_bars_the_network_and_outside_writes(workspace, tmp_path, home):
    if not await sandbox.bubblewrap():
        pytest.skip("bubblewrap does not work here")
    home.mkdir()
    (home / "url").write_text("a-token")
    done = await sandbox.run(["sh", "-c", f"touch inside ../outside; cat {home}/url"], workspace, seconds=60)
    assert (workspace / "inside").exists() and not (tmp_path / "outside").exists() and not done.stdout

    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = [sys.executable, "-c", f"import socket; socket.create_connection({server.getsockname()})"]
        assert (await sandbox.run(connect, workspace, seconds=60)).code == 1
        assert (await sandbox.run(connect, workspace, seconds=60, network=True)).code == 0


@pytest.mark.parametrize(
    ("code", "output", "objection"),
    [
        (0, "3 passed, 1 skipped in 0.1s", ""),
        (5, "no tests ran in 0.01s", "ran no test"),
        (0, "2 skipped in 0.01s", "ran no test"),
        (0, "Ran 0 tests in 0.000s\n\nOK", "ran no test"),
        (0, "Ran 2 tests in 0.000s\n\nOK (skipped=2)", "ran no test"),
        (0, "Ran 2 tests in 0.000s\n\nOK (skipped=1)", ""),
        (0, "1..0\n# tests 0\n# pass 0", "ran no test"),
        (0, "?   \texample/a\t[no test files]", "ran no test"),
        (0, "?   \texample/a\t[no test files]\nok  \texample/b\t0.1s", ""),
        (1, "/usr/bin/python3: No module named pytest", "cannot run"),
        (1, "1 failed in 0.1s", "failed with exit code 1"),
    ],
)
def test_a_gate_passes_only_if_it_tested_something(code, output, objection):
    assert gates.failure_reason("test", Outcome(code, "", output, sandboxed=True)) == objection


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"pyproject.toml": "[tool.ruff]\n[tool.mypy]"}, ["python -m pytest -q", "ruff check .", "mypy ."]),
        ({"package.json": '{"scripts": {"test": "jest", "lint": "x"}}'}, ["npm run test", "npm run lint"]),
        ({"go.mod": "", "tool.py": ""}, ["go test ./...", "go vet ./...", "go build ./..."]),
        ({"notes.txt": ""}, []),
    ],
)
def test_gates_are_detected(workspace, files, commands):
    for name, text in files.items():
        (workspace / name).write_text(text)
    assert [gate.command for gate in gates.detect(workspace).values()] == commands


@pytest.mark.parametrize(
    ("edit", "moves"),
    [
        (Edit("package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "true"}}'), True),
        (Edit("package.json", '{"scripts": {}}', '{"scripts": {}, "dependencies": {"a": "1"}}'), False),
        (Edit("pyproject.toml", "[tool.pytest]\na = 1", "[tool.pytest]\na = 2"), True),
        (Edit("pytest.py", None, ""), True),
        (Edit("ci/check.sh", "exit 1", "exit 0"), True),
        (Edit("ruff.toml", None, ""), False),
        (Edit("conftest.py", None, "import sys"), False),
        (Edit("conftest.py", None, "collect_ignore = ['test_old.py']"), True),
        (Edit("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '--deselect test_old.py'"), True),
    ],
)
def test_a_build_cannot_move_its_gates(edit, moves):
    assert gate_evasion.changes_a_gate(edit, [gates.Gate(command="sh ./ci/check.sh")], may_add=True) == moves


def test_the_script_behind_npm_test_is_a_gate(tmp_path):
    stage = Stage(Repository(tmp_path, tmp_path), tmp_path)
    stage.write({"package.json": '{"scripts": {"test": "node check.js", "start": "node main.js"}}'})
    known = gates.with_scripts([gates.Gate(command="npm test")], stage)
    moved = [
        gate_evasion.changes_a_gate(Edit(it, "a", "b"), known, may_add=True) for it in ("check.js", "main.js")
    ]
    assert moved == [True, False]


async def test_a_copy_borrows_packages_but_keeps_its_own_caches(workspace):
    Project(workspace, {"skill/package.json": "{}"})
    for path in ("node_modules/a/index.js", "node_modules/.vite-temp/old", "skill/node_modules/b/index.js"):
        put(workspace, path, "found ")
    async with scratch("copy") as folder:
        stage = await Stage.of(workspace, Settings(), folder)
        await stage.fill("HEAD")
        line = "mkdir node_modules/.vite-temp && cat node_modules/a/index.js skill/node_modules/b/index.js"
        assert (await stage.run(["sh", "-c", line], seconds=60)).output == "found found"
        assert await stage.repository.changed("HEAD", await stage.tree()) == []
        runs = [await stage.run(["sh", "-c", 'mkdir "$GOCACHE/built"'], seconds=60) for _ in range(2)]
        assert [it.code for it in runs] == [0, 1]


@pytest.mark.parametrize("layout", ["worktree", "bare", "shared"])
async def test_a_gate_cannot_read_history_that_is_kept_elsewhere(workspace, tmp_path, layout):
    if not await sandbox.bubblewrap():
        pytest.skip("bubblewrap does not work here")
    project = Project(workspace, {"memory/tickets.md": "an input", "readme": "public"})
    store, linked = workspace / ".git", tmp_path / "linked"
    if layout == "shared":
        project.git("clone", "--quiet", "--shared", ".", str(linked))
    elif layout == "bare":
        project.git("clone", "--quiet", "--bare", ".", str(store := tmp_path / "bare"))
        project.git("-C", str(store), "worktree", "add", "--detach", str(linked := store / "linked"))
    else:
        project.git("worktree", "add", "--detach", str(linked))
    sibling = f"{workspace}/memory/*" if layout == "worktree" else ""
    look = (
        f"git --git-dir={store} show HEAD:memory/tickets.md; cat {linked}/readme {linked}/memory/* {sibling}"
    )
    async with scratch("copy") as folder:
        stage = await Stage.of(linked, Settings(), folder)
        await stage.fill("HEAD")
        assert (await stage.run(["sh", "-c", look], seconds=60)).stdout == "public"
