"""The write guard sees a new artifact exactly when a real shell would create one."""

import subprocess

import pytest

from reknit.artifacts import file_writes

NEW = ".claude/agents/a.md"
WRITES = [
    f"bash -c 'echo x > {NEW}'",
    f'sh -c "echo x | tee {NEW}"',
    f"bash -lc 'touch {NEW}'",
    f"/bin/bash --norc -euo pipefail -c 'touch {NEW}'",
    f"bash -c -- 'touch {NEW}'",
    """bash -c 'cd .claude && sh -c "cd agents; touch a.md"'""",
    "bash -c 'cd .claude && cat > agents/a.md <<EOF\nnew\nEOF'",
    f"bash <<'EOF'\ntouch {NEW}\nEOF",
    f"sh <<< 'touch {NEW}'",
    f"eval 'touch {NEW}'",
    f"FOO=1 tee {NEW}",
    f"FOO='a b' BAR=2 /usr/bin/tee -a {NEW}",
    f"env -u FOO BAR=1 touch {NEW}",
    "env -C .claude touch agents/a.md",
    "env --chdir=.claude sh -c 'touch agents/a.md'",
    f"timeout -s KILL 5 nice -n 1 nohup touch {NEW}",
    f"command touch {NEW}",
    f"F={NEW} sh -c 'touch $F'",
    'D=.claude/agents; touch "$D/a.md"',
    f'touch "$PWD/{NEW}"',
    f'touch "$(pwd)/{NEW}"',
    f"touch ~/workspace/{NEW}",
    f"> {NEW}",
    f"echo x >>{NEW}",
    f"echo x 2>{NEW}",
    f"echo x &> {NEW}",
    f"echo x >| {NEW}",
    f"exec 3<> {NEW}",
    f"(cd src; echo x) > {NEW}",
    f"{{ echo x; }} > {NEW}",
    f"bash -c 'cd src; echo x' > {NEW}",
    f"echo x | tee >(cat > {NEW}) > /dev/null; wait $!",
    f'echo "$(touch {NEW})"',
    f"echo `touch {NEW}`",
    f"if true; then touch {NEW}; fi",
    "if cd .claude; then ! touch agents/a.md; fi",
    f"(cd src); touch {NEW}",
    f"cd src; cd -; touch {NEW}",
    "pushd .claude/agents && touch a.md",
    f"touch \\\n  {NEW}",
    f"echo $((1 << n))\ntouch {NEW}",
    f"# it's a comment\ntouch {NEW}",
    f"cat > notes <<EOF\n{'long ' * 10_000}\nEOF\ntouch {NEW}",
    "cp src/a.md .claude/agents 2>/dev/null",
    "cp -t .claude/agents src/a.md",
    f"dd if=src/a.md of={NEW}",
]
HARMLESS = [
    f"bash -c 'cat {NEW} > out.txt'",
    f"echo \"bash -c 'touch {NEW}'\"",
    f"echo '$(touch {NEW})' '`touch {NEW}`'",
    f"FOO={NEW} tee out.txt",
    f"tee out.txt < {NEW}",
    f"true # > {NEW}",
    f"cat > notes <<'EOF'\ntouch {NEW}\nEOF",
    f'echo "$(cat <<\'EOF\'\nA 5" disk\ntouch {NEW}\nEOF\n)"',
    f"bash src/a.md -c 'touch {NEW}'",
    "(cd .claude/agents); touch a.md",
    "bash -c 'cd .claude/agents'; touch a.md",
    "pushd .claude/agents; popd; touch a.md",
    f"command -v touch {NEW}",
]


def is_seen(command, workspace):
    writes = file_writes.of_tool("Bash", {"command": command}, str(workspace), str(workspace))
    return NEW in [write.path for write in writes]


@pytest.mark.parametrize("command", WRITES + HARMLESS, ids=lambda command: command[:70])
def test_the_guard_agrees_with_bash(workspace, monkeypatch, command):
    monkeypatch.setenv("HOME", str(workspace.parent))
    (workspace / ".claude/agents").mkdir(parents=True)
    (workspace / "src").mkdir()
    (workspace / "src/a.md").write_text("true")
    seen = is_seen(command, workspace)
    subprocess.run(["bash", "-c", command], cwd=workspace, input=b"", capture_output=True, check=False)
    assert seen == (workspace / NEW).exists() == (command in WRITES)


@pytest.mark.parametrize(
    "command", [f"sudo tee {NEW}", f"sudo -E -u root sh -c 'touch {NEW}'", f"zsh -ic 'touch {NEW}'"]
)
def test_programs_that_may_not_be_installed(workspace, command):
    assert is_seen(command, workspace)


def test_endless_nesting_is_cut_off(workspace):
    assert is_seen("eval " * 2000 + f"true > {NEW}", workspace)
