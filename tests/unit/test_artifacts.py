import subprocess
import sys
from pathlib import Path

import pytest

from reknit.artifacts import enforcement, file_writes, kinds, placeholders
from reknit.artifacts.enforcement import Current, Situation
from reknit_services.common.artifacts import catalog, parser, validation
from support.evolutions import NAMES, put

AGENT = (
    "---\nname: db-tuner\ndescription: Use when queries are slow\ntools: Read, Bash(git log:*)\n---\nTune.\n"
)


def refusal(workspace, tool="Write", situation=None, **arguments):
    found = file_writes.of_tool(tool, arguments, str(workspace), str(workspace))
    return next(filter(None, (enforcement.decide(write, situation or Situation()) for write in found)), None)


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_creating_is_refused_and_editing_is_not(workspace, kind):
    path = kinds.Place(kind, NAMES[kind]).path
    refused = refusal(workspace, file_path=path)
    assert f"reknit evolve start --type {kind} --name {NAMES[kind]} --need" in refused.reason
    assert refused.trigger["artifact"] == {"type": kind, "name": NAMES[kind], "path": path}
    put(workspace, path, "Old")
    assert refusal(workspace, file_path=path) is None


def test_no_spelling_of_a_path_gets_round_it(workspace, tmp_path):
    (workspace / ".claude/agents/deep").mkdir(parents=True)
    (tmp_path / "shared").mkdir()
    (workspace / ".claude/skills").symlink_to(tmp_path / "shared")
    (workspace / "link").symlink_to(".claude/agents/deep")
    (workspace / "dangling.md").symlink_to(".claude/agents/new.md")
    paths = [
        "src/../.claude/agents/a.md",
        ".claude\\agents\\a.md",
        "src\\..\\.claude/agents/a.md",
        "link/a.md",
    ]
    paths += ["link/../a.md", "dangling.md", f"{tmp_path}/shared/a/SKILL.md", ".Claude/Agents/a.MD"]
    for path in (*paths, "link/../../context/evolution-state.json"):
        assert refusal(workspace, file_path=path), path
    for path in (
        "src/a.md",
        ".claude/agents/README.md",
        ".claude/skills/a/notes.md",
        ".claude/agents/../a.md",
    ):
        assert not refusal(workspace, file_path=path), path


def test_patches_and_shell_commands(workspace):
    assert refusal(workspace, "apply_patch", command="*** Begin Patch\n*** Add File: .claude/agents/a.md\n+x")
    here = "cd .claude && cat > agents/a.md <<'EOF'\nIt's new\nEOF"
    for command in (here, "echo x | tee -a .claude/agents/a.md", "cp a.json .claude/schemas/a.json"):
        assert refusal(workspace, "Bash", command=command), command
    for command in ("cat .claude/agents/a.md > out.txt", "echo '> .claude/agents/a.md'", "echo 'open"):
        assert not refusal(workspace, "Bash", command=command), command
    assert enforcement.approval_guard("reknit evolve approve evo-1")
    assert not enforcement.approval_guard("reknit evolve submit lock")


def test_with_the_bus_down_only_creation_fails_closed(workspace):
    down, new = Situation(bus_is_up=False), ".claude/agents/a.md"
    assert "reknit up" in refusal(workspace, situation=down, file_path=new).reason
    assert not refusal(workspace, situation=down, file_path=kinds.STATE_FILE)
    overridden = down._replace(fail_open=enforcement.fails_open({"HOOK_FAIL_OPEN": "true"}))
    assert not refusal(workspace, situation=overridden, file_path=new)


def test_the_other_hooks(workspace):
    def hook(phase, path, content="Done"):
        situation = Situation(current=Current("evo-1", "skill", "tidy", phase), names={"pdf"})
        return (
            found := refusal(workspace, situation=situation, file_path=path, content=content)
        ) and found.hook

    staged = ".reknit/evolve/evo-1/SKILL.md"
    assert (
        hook("obtaining", staged) == hook("locking", ".claude/skills/tidy/SKILL.md") == "research-enforcement"
    )
    assert hook("locking", staged) is None
    assert hook("locking", staged, "TODO: finish") == "quality-gate"
    assert hook("locking", ".claude/templates/pdf.md") == "conflict-detector"
    assert "--name ghost-agent" in enforcement.trigger_detector("Agent type 'ghost' not found")
    assert "--type skill" in enforcement.trigger_detector("Please create a new PDF skill")
    assert enforcement.trigger_detector("Fix the skill") is None
    edit = file_writes.Write(".claude/skills/pdf/SKILL.md", True)
    assert "not registered" in enforcement.audit(edit, "| `pdf-forms` |")
    assert "not registered" not in enforcement.audit(edit, "| `pdf` |")


def test_enforcement_needs_only_the_standard_library():
    root = Path(kinds.__file__).parents[2]
    subprocess.run([sys.executable, "-S", "-c", "import reknit.artifacts.enforcement"], cwd=root, check=True)


def test_placeholders_are_told_from_prose():
    gaps = [
        "TODO",
        "- TODO: write this",
        "## TBD",
        "Owner: TBD",
        "| a | TBD |",
        "[TODO: steps]",
        "<!-- FIXME -->",
    ]
    gaps += [
        "Done. TODO: the rest",
        "[Insert steps here]",
        *("TODO write this", "**TODO**: add steps", "todo: add steps", "## Usage (TODO)", "_TBD_"),
        *("[Describe the steps here]", "Coming soon.", "- TODO\n- TODO"),
        "Hello {{name}}",
        "```py\nx = 1  # TODO: fix\n```",
    ]
    prose = [
        "Find TODO and FIXME comments.",
        "Never leave `TODO:` behind.",
        "- TODO comments must name an owner",
    ]
    prose += [
        'Flag "// TODO: later" lines',
        "Markers: TODO, FIXME",
        *("- TODO\n- DOING\n- DONE", "| TODO | Planned work |", "Flag comments like // TODO: later"),
        "- **TODO**: marks planned work",
        "Use ${{ github.ref }}",
        "[TODO list](a.md)",
    ]
    assert [text for text in gaps if not placeholders.unfinished(text, "skill")] == []
    assert [text for text in prose if placeholders.unfinished(text, "skill")] == []
    assert placeholders.unfinished("description: {{description}}", "skill", strict=False)


@pytest.mark.parametrize(
    ("text", "errors", "warnings"),
    [
        ("\ufeff" + AGENT.replace("\n", "\r\n"), 0, 0),
        (AGENT.replace("Use when", "Example: use when"), 0, 1),
        (AGENT.replace("Read, Bash(git log:*)", "\n  - Read\n  - Bash(git log:*)"), 0, 0),
        (AGENT.replace("name: db-tuner", "name: Tuner"), 0, 1),
        (AGENT + "```js\n// TODO: your code\n```\n", 0, 0),
        (AGENT.replace("description", "when"), 1, 0),
        (AGENT + "\nTODO: finish\n", 1, 0),
    ],
)
def test_real_files_are_read_leniently(text, errors, warnings):
    document = parser.read("agent", text)
    checked = validation.check(document, "db-tuner")
    assert (checked.ok, len(checked.errors), len(checked.warnings)) == (not errors, errors, warnings)
    assert document.tools == ["Read", "Bash(git log:*)"]


def test_what_would_not_load_is_an_error():
    broken = [("agent", AGENT.replace("Read, Bash(git log:*)", "All tools")), ("skill", "No front matter")]
    for kind, text in (*broken, ("schema", '{"type": "thing"}'), ("schema", "{"), ("hook", "")):
        assert not validation.check(parser.read(kind, text), "a-b").ok, text


def test_the_catalog_shows_duplicates_overlaps_and_the_unregistered(workspace):
    put(workspace, ".claude/agents/a/one.md", AGENT)
    put(
        workspace,
        ".claude/agents/b/two.md",
        AGENT.replace("queries are slow", "roses wilt").encode("utf-8-sig"),
    )
    put(workspace, ".claude/skills/speed/SKILL.md", "---\ndescription: For slow queries\n---\n")
    put(workspace, ".claude/templates/odd.md", b"\xff\xff\xfa")
    put(workspace, kinds.ROUTING, "Ask db-tuner about speed-ups.")
    (workspace / ".claude/agents/loop").symlink_to(".")
    one, two, speed, odd = entries = catalog.scan(workspace)
    catalog.compare(entries)
    assert (one.duplicates, one.overlaps, two.overlaps) == ([two.path], [speed.path], [])
    assert (one.registered, speed.registered) == (True, False)
    assert "UTF-8" in odd.problem
