"""Files as Windows and its editors save them are read like clean ones, and those at fault are named."""

import json
from pathlib import Path

import pytest

from reknit.errors import Rejected
from reknit.util import files
from reknit_services.builder.coders.file_tools import FileTools
from reknit_services.common.staging import gates
from reknit_services.common.staging.git import Repository
from reknit_services.repair.rules import swallowed_errors
from reknit_services.tools.hook_install import plans, runtimes
from support.processes import REKNIT
from support.projects import Project


def test_a_package_with_a_byte_order_mark_keeps_its_gates(workspace):
    (workspace / "package.json").write_text('{"scripts": {"test": "jest", "lint": "x"}}', "utf-8-sig")
    assert [gate.command for gate in gates.detect(workspace).values()] == ["npm run test", "npm run lint"]


async def test_a_swallowed_error_is_seen_behind_a_byte_order_mark(workspace):
    project = Project(workspace, {"a.py": "\ufeffrun()\n"})
    project.commit({"a.py": "\ufefftry:\n    run()\nexcept Exception:\n    pass\n"})
    [edit] = await (await Repository.of(workspace)).edits("HEAD~", "HEAD")
    assert swallowed_errors.added_handlers(edit) == {"gives up"}


def test_the_built_in_coder_keeps_line_endings(workspace):
    (workspace / "a.py").write_bytes(b"a = 1\r\nb = 2\r\nc = 3\r\n")
    tools = FileTools(workspace)
    tools.edit_file("a.py", tools.read_file("a.py", 2), "b = 4\nc = 5\n")
    tools.edit_file("a.py", "a = 1", "a = 1\nz = 0")
    assert (workspace / "a.py").read_bytes() == b"a = 1\r\nz = 0\r\nb = 4\r\nc = 5\r\n"


def test_hooks_are_found_behind_a_byte_order_mark(workspace):
    runtime = runtimes.find("claude-code", workspace)
    plans.install(runtime, ["reknit-hook", "claude-code"]).apply()
    runtime.file.write_text(runtime.file.read_text(), "utf-8-sig")
    assert plans.mentions_reknit(runtime) and plans.installed_command(runtime)


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("utf-32", 1), ("cp1252", 2)])
def test_another_encoding_is_named_as_the_cause(workspace, encoding, line):
    (workspace / "a.txt").write_text("tea\ncafé", encoding)
    with pytest.raises(Rejected, match=f"a.txt: line {line} is not UTF-8"):
        files.read_text(workspace / "a.txt")


async def test_stdin_is_read_like_a_file(processes, workspace):
    async def explain(encoding):
        (workspace / "error.txt").write_text("TimeoutError: timed out\r\n", encoding)
        return await processes.spawn("sh", "-c", '"$@" explain --json < error.txt', "sh", *REKNIT).wait()

    assert json.loads((await explain("utf-8-sig")).out)["diagnosis"]["kind"] == "timeout"
    assert "stdin: line 1 is not UTF-8" in (await explain("utf-16")).err


async def test_a_file_that_cannot_be_read_is_named(processes):
    done = await processes.spawn(*REKNIT, "import", "missing.jsonl").wait()
    assert (done.code, done.err) == (1, "reknit: missing.jsonl: No such file or directory\n")


def test_a_file_that_cannot_be_written_is_named_and_not_its_draft(workspace):
    (workspace / "taken").mkdir()
    with pytest.raises(IsADirectoryError) as refusal:
        files.write_atomically(workspace / "taken", b"")
    assert Path(refusal.value.filename).name == "taken"
    assert not list(workspace.glob(".taken*"))
