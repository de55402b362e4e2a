import pytest

from reknit.artifacts import kinds
from reknit_services.evolve.rules import permissions
from support.evolutions import draft


def with_(kind, front="", body=""):
    return permissions.of(kind, draft(kind).replace("\n---\n", f"\n{front}\n---\n{body}\n", 1))


@pytest.mark.parametrize(
    ("kind", "front", "body"),
    [
        ("agent", "mcpServers: {db: {command: npx}}", ""),
        ("agent", "permissionMode: bypassPermissions", ""),
        ("agent", '"hook\\x73": {}', ""),
        ("agent", "<<: {hooks: {}}", ""),
        ("agent", "memory: user", ""),
        ("agent", "allowed-tools: [Read, 'Bash(git *)']", ""),
        ("workflow", "somethingNew: true", ""),
        ("skill", "allowed-tools: Read", ""),
        ("skill", "", "```!\ndate\n```"),
        ("skill", "", "```text\n!`date`\n```"),
        ("skill", "", "Now: !$ARGUMENTS`date`"),
        ("skill", "", "Sign in with @~/.netrc"),
        ("template", "", "- Branch: !`git branch`"),
    ],
)
def test_these_wait_for_a_person(kind, front, body):
    assert len(with_(kind, front, body)) == 1


@pytest.mark.parametrize("kind", kinds.MARKDOWN)
def test_plain_instructions_do_not(kind):
    body = (
        "Take care! Use `println!` or `dbg!`, install @types/node, and write to ops@example.com.\n@property"
    )
    assert with_(kind, "model: sonnet\nmetadata:\n  hooks: none", body) == []


def test_a_skill_grants_its_tools_and_an_agent_only_narrows_them():
    found = [permissions.of(kind, draft(kind).replace("Read", "Bash", 1)) for kind in ("skill", "agent")]
    assert found == [["It may use Bash without asking"], []]
