"""The wheel and a git URL each install outside the checkout, and run the demo."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree, so that uncommitted changes are tested too."""
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", f"--git-dir={folder}/.git"]
    subprocess.run(["git", "init", "-q", folder], check=True)
    subprocess.run(
        [*git, "--work-tree=.", "add", "shared", "services", "pyproject.toml", "README.md"],
        cwd=ROOT,
        check=True,
    )
    subprocess.run([*git, "--work-tree=.", "commit", "-qm", "Test"], cwd=ROOT, check=True)
    return f"git+file://{folder}"


def install(source, target):
    """Dependencies are borrowed from the test environment, so that no network is needed."""
    venv.create(target)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    packages = next(target.glob("lib/*/site-packages"))
    subprocess.run([*pip, "--target", packages, source], check=True)
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return packages


@pytest.fixture
def installed(tmp_path):
    return lambda make: install(make(tmp_path / f"{make.__name__}-source"), tmp_path / make.__name__)


async def test_both_installs_hold_the_same_files_and_run_the_demo(installed, processes, tmp_path):
    from_wheel, from_git = installed(wheel), installed(git_url)

    def contents(packages):
        files = [path for name in ("reknit", "reknit_services") for path in (packages / name).rglob("*.*")]
        return {path.relative_to(packages): path.read_bytes() for path in files if path.suffix != ".pyc"}

    assert contents(from_wheel) == contents(from_git)
    python = tmp_path / "wheel/bin/python"
    where = await processes.spawn(python, "-c", "import reknit; print(reknit.__file__)").wait()
    assert where.out.startswith(str(from_wheel))
    demo = await processes.spawn(python, from_wheel / "bin/reknit", "demo").wait(170)
    assert (demo.code, "Traceback" in demo.err) == (0, False), demo.out + demo.err
    assert "is quarantined until" in demo.out and "the circuit is closed" in demo.out
