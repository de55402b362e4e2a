"""The scripts and files in deploy/, as far as they can be run with no Docker, systemd or network."""

import hashlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from reknit.diagnosis import Redactor
from reknit.errors import ReknitError
from reknit.settings import Settings
from reknit_services.common import sandbox
from reknit_services.common.staging import gates
from reknit_services.common.staging.git import Repository
from reknit_services.common.staging.stage import Stage, scratch
from reknit_services.tools.doctor import machine
from support.projects import Project

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def wheel(folder, name, tag="py3-none-any"):
    """Write a wheel whose module prints its name, and return the line that pins it."""
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-1-{tag}.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"print({name!r})")
        archive.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        archive.writestr(
            f"{name}-1.dist-info/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
        )
        archive.writestr(f"{name}-1.dist-info/RECORD", "")
    return f"{name}==1 --hash=sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}\n"


def run(*command, wheels, **env):
    offline = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    return subprocess.run(command, env=os.environ | offline | env, capture_output=True, text=True)


async def gate(workspace, command):
    settings = Settings.model_validate({"gates": {"lint": command}})
    async with scratch("test") as folder:
        stage = await Stage.of(workspace, settings, folder)
        await stage.fill("HEAD")
        (result,) = await gates.run(stage, settings.gates, Redactor())
    return result


def test_an_extra_that_lacks_a_wheel_is_left_out_and_named(tmp_path):
    wheels, checkout = tmp_path / "wheels", tmp_path / "checkout"
    (checkout / "deploy/extras").mkdir(parents=True)
    for name in ("run", "environment"):
        shutil.copy(DEPLOY / name, checkout / "deploy")
    (checkout / "deploy/requirements.txt").write_text(wheel(wheels, "core"))
    elsewhere = wheel(wheels, "runtime", "cp311-cp311-macosx_14_0_ppc")
    (checkout / "deploy/extras/embeddings.txt").write_text(wheel(wheels, "arrays") + elsewhere)
    (checkout / "deploy/extras/notify.txt").write_text(wheel(wheels, "sender"))
    # In reknit's place, a project whose build needs nothing.
    (checkout / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "build"\nbackend-path = ["."]'
    )
    wheel(wheels, "project")
    with zipfile.ZipFile(built := wheels / "project-1-py3-none-any.whl", "a") as archive:
        archive.writestr("project-1.dist-info/entry_points.txt", "[console_scripts]\nreknit = program:main\n")
        archive.writestr("program.py", "def main(): import core, sender")
    (checkout / "build.py").write_text(
        f"import shutil\ndef build_editable(to, *_, **__):\n"
        f"    shutil.copy({str(built)!r}, to); return {built.name!r}"
    )
    for name in ("shared", "services"):
        (checkout / name).mkdir()

    done = run(checkout / "deploy/run", wheels=wheels, PYTHON=sys.executable)
    assert (done.returncode, done.stdout.split()) == (0, ["core", "sender"]), done.stderr
    assert "runtime" in done.stderr and "goes without its embeddings extra" in done.stderr
    assert not list(checkout.glob(".venv/lib/*/site-packages/arrays.py"))


async def test_a_gate_runs_with_a_tool_that_the_images_script_installed(workspace, tmp_path, monkeypatch):
    Project(workspace, {"readme": "A project"})
    assert not (await gate(workspace, "python -m checker")).passed
    wheel(tmp_path / "wheels", "checker")
    done = run(
        DEPLOY / "install-tools", tmp_path / "tools", wheels=tmp_path / "wheels", PIP_PACKAGES="checker"
    )
    assert done.returncode == 0, done.stderr
    monkeypatch.setenv("PATH", f"{tmp_path}/tools/bin:{os.environ['PATH']}")
    assert (await gate(workspace, "python -m checker")).output == "checker"


async def test_the_images_git_takes_a_repository_of_another_user(workspace, tmp_path, monkeypatch):
    Project(workspace, {"readme": "A project"})
    (config := tmp_path / "gitconfig").touch()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(config))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    with pytest.raises(ReknitError):
        await Repository.of(workspace)
    config.write_text((DEPLOY / "gitconfig").read_text().replace("/workspace", str(workspace)))
    assert (await gate(workspace, "cat readme")).output == "A project"


def test_the_image_gets_each_file_that_it_copies_and_workers_get_keys_but_no_other_password():
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    copied = {name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]}
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] == "!"}
    assert copied == allowed and all((ROOT / name).exists() for name in copied)
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert "env_file" not in services.pop("nats")
    for service in services.values():
        own = service["environment"]
        assert (service["env_file"], own["REKNIT_WORKSPACE"]) == (".env", "/workspace")
        assert own["REKNIT_OPERATOR_PASSWORD"] == own["REKNIT_AGENT_PASSWORD"] == ""


async def test_a_workspace_in_the_home_keeps_its_dependencies_and_nothing_else_shows(home):
    if not await sandbox.bubblewrap():
        pytest.skip("bubblewrap does not work here")
    (workspace := home / "workspace").mkdir(parents=True)  # as under the systemd unit
    Project(workspace, {"web/package.json": "{}"})
    for name in (".venv/bin/tool", "web/node_modules/left/index.js", ".env", "../operator.url"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(f"#!/bin/sh\necho {name}\n")
        (workspace / name).chmod(0o755)
    (workspace / "venv").symlink_to(home)
    command = (
        f"tool; web/node_modules/left/index.js; cat {workspace}/.env venv/operator.url 2>/dev/null; true"
    )
    assert (await gate(workspace, command)).output.split() == [
        ".venv/bin/tool",
        "web/node_modules/left/index.js",
    ]


def test_doctor_looks_for_a_module_in_the_projects_own_environment(workspace):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", workspace / ".venv"], check=True)
    (next(workspace.glob(".venv/lib/*/site-packages")) / "only_here.py").touch()
    commands = {"a": "python -m only_here", "b": ".venv/bin/python -m only_here", "c": "python -m pytest"}
    found = machine.gates(workspace, Settings.model_validate({"gates": commands}))
    assert [it.status for it in found] == ["ok", "ok", "failed"]


@pytest.mark.parametrize("restricted", ["0", "1"])
async def test_doctor_names_apparmor_where_it_bars_the_sandbox(tmp_path, monkeypatch, restricted):
    (tmp_path / "bwrap").symlink_to(shutil.which("false"))
    (tmp_path / "limit").write_text(f"{restricted}\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(machine, "_APPARMOR_LIMIT", tmp_path / "limit")
    assert ("AppArmor" in (await machine.bubblewrap()).remedy) == (restricted == "1")
