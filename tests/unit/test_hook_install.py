import json

import pytest

from reknit.errors import Rejected
from reknit_services.cli.commands.install import hooks as install
from reknit_services.cli.commands.uninstall import hooks as uninstall
from reknit_services.tools.hook_install import plans, runtimes

THEIRS = {
    "env": {"GREETING": "héllo"},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}], "PreCompact": []},
    "plugins": {"allow": ["theirs"], "entries": {}},
}


@pytest.fixture(params=["claude-code", "codex", "openclaw"])
def name(request, monkeypatch, tmp_path, workspace):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("REKNIT_WORKSPACE", str(workspace))
    for variable in ("CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(variable, raising=False)
    return request.param


@pytest.fixture
def runtime(name, workspace):
    runtime = runtimes.find(name, workspace)
    runtime.file.parent.mkdir(parents=True)
    return runtime


def test_twice_changes_nothing_and_uninstalling_restores_every_byte(name, runtime, capsys):
    original = b"\xef\xbb\xbf" + json.dumps(THEIRS, separators=(" , ", ":")).encode()
    runtime.file.write_bytes(original)
    install(name, dry_run=True)
    assert "reknit-hook" in capsys.readouterr().out and runtime.file.read_bytes() == original

    install(name)
    once = runtime.file.read_bytes()
    install(name)
    assert runtime.file.read_bytes() == once and "already installed" in capsys.readouterr().out
    install(name, evolve=True)
    assert "--evolve" in plans.installed_command(runtime)
    assert runtime.file.read_bytes().count(b"reknit-hook") == once.count(b"reknit-hook")

    uninstall(name)
    assert runtime.file.read_bytes() == original
    assert not any(path.exists() for path in runtime.shipped())


def test_what_the_user_changed_meanwhile_stays(name, runtime):
    install(name)
    runtime.file.write_text(json.dumps(json.loads(runtime.file.read_text()) | {"theme": "dark"}))
    uninstall()
    assert json.loads(runtime.file.read_text()) == {"theme": "dark"}


def test_a_file_that_only_we_made_goes_again(name, runtime):
    install(name)
    uninstall(name)
    assert not runtime.file.exists()


@pytest.mark.parametrize("text", ['{"a": 1,}', "// note\n{}", "[]", '{"hooks": 3, "plugins": []}'])
def test_settings_that_do_not_parse_are_left_alone(name, runtime, text):
    runtime.file.write_text(text)
    for command in (install, uninstall):
        with pytest.raises(Rejected, match="left alone"):
            command(name)
    assert list(runtime.file.parent.iterdir()) == [runtime.file] and runtime.file.read_text() == text
