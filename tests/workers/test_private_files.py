"""Files that hold inputs or error text are private, and git ignores them."""

import subprocess

import pytest

from reknit.artifacts.kinds import STATE_FILE
from reknit_services.workspace import privacy
from support.calls import MONITOR, bug, send
from support.lessons import report
from support.nodes import Mesh
from support.waiting import eventually


def git(folder, *arguments):
    return subprocess.run(
        ["git", "-C", folder, *arguments], capture_output=True, text=True, check=True
    ).stdout


def staged(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    return git(folder, "ls-files", "-z").split("\0")[:-1]


def mode(path):
    return path.stat().st_mode & 0o777


def put(path, text="old"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o644)
    return path


async def test_nothing_that_is_generated_is_staged_or_readable(fleet, workspace):
    def broken(order):
        raise ValueError("the widget is upside down")

    notes = put(workspace / "memory/notes.md", "a person's own")
    put(workspace / "memory/repair-tickets.md", "edited, and so backed up")
    await fleet.start(
        *MONITOR, "workspace", "lessons", "dispatcher", "recovery", recovery={"retry_delay_seconds": 0}
    )
    contacts = {"card": "4111 1111 1111 1111", "email": "jane.doe@corp.com", "phone": "+1 415 555 0132"}
    await send(fleet, *[bug(input_args=contacts, error_message=" or ".join(contacts.values()))] * 5)
    await report(fleet, "o1", error="KeyError: 'currency'")
    async with Mesh(fleet) as mesh:
        await mesh.node("a", broken)
        await mesh.node("b", lambda order: "done")
        await mesh.run(node="a")
    await eventually(lambda: "example.com" in (workspace / "memory/repair-tickets.md").read_text())
    for name in ("memory/lessons.md", "memory/skill-errors.json", ".claude/memory/error-patterns.yaml"):
        await eventually((workspace / name).exists)
    await eventually(lambda: len(list(workspace.glob(".claude/memory/failures/[!.]*"))) == 2)
    await fleet.close()

    written = [
        it for it in workspace.rglob("*") if it.is_file() and it.name not in (notes.name, ".gitignore")
    ]
    assert any(path.suffix == ".bak" for path in written)
    assert {mode(path) for path in written} == {0o600}
    assert (mode(notes.parent), mode(notes)) == (0o700, 0o644)
    assert not [it for it in contacts.values() for path in written if it in path.read_text()]
    assert staged(workspace) == ["memory/notes.md"]


async def test_what_an_earlier_release_wrote_becomes_private(fleet, workspace):
    names = ("memory/skill-errors.json", "memory/skill-errors.json.0a1b2c3d.bak", "memory/lessons.md")
    old = [put(workspace / name) for name in (*names, ".claude/memory/failures/forgotten.md")]
    await fleet.start("workspace")
    await eventually(lambda: {mode(path) for path in old} == {0o600})
    await fleet.close()
    assert staged(workspace) == []


@pytest.mark.parametrize("name", ["ledger.json", "logs/led ger[1].json", "deep/er/ledger.json", STATE_FILE])
def test_a_persons_gitignore_is_left_alone(tmp_path, name):
    git(tmp_path, "init", "-q")
    workspace = tmp_path / "agent"
    own = put(workspace / "logs/.gitignore", "*.log")
    for _ in range(2):
        privacy.protect(workspace / name, workspace)
    put(workspace / name)
    assert staged(tmp_path) == ["agent/logs/.gitignore"]
    assert own.read_text() == "*.log"


def test_without_a_repository_a_persons_gitignore_gains_the_names(tmp_path):
    own = put(tmp_path / ".gitignore", "*.log")
    privacy.protect(put(tmp_path / "ledger.json"), tmp_path)
    put(tmp_path / "run.log")
    assert staged(tmp_path) == [own.name]


@pytest.mark.parametrize("command", [("export", "--output"), ("backup",)])
async def test_an_export_or_backup_is_private_and_ignored(fleet, processes, workspace, command):
    git(workspace, "init", "-q")
    await fleet.start(*MONITOR)
    await processes.json(*command, str(workspace / "saved"))
    assert mode(workspace / "saved") == 0o600
    assert staged(workspace) == []
