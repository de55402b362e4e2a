"""The docs' examples run, and their links, settings and commands exist."""

import asyncio
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest

from reknit.model.tickets import TicketRegressed
from reknit.settings import Settings
from reknit.settings.section import SettingsSection
from reknit.store.outbox import publish, to_message
from reknit_services.tools import workers
from support import reference
from support.waiting import eventually

ROOT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]
    if "node_modules" not in path.parts
}
RUN = """
    import ast, asyncio, sys
    if waiting := eval(compile(sys.argv[1], "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
        asyncio.run(waiting)
"""


def blocks(language, page):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def anchors(path):
    headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_files_that_the_architecture_names_exist():
    section = PAGES["docs/architecture.md"].partition("| To change |")[2].partition("\n\n")[0]
    paths = re.findall(r"`(.+?)`", section)
    assert paths
    for path in paths:
        assert (
            ROOT / ("shared" if path.startswith("reknit/") else "services/reknit_services") / path
        ).exists()


def test_the_reference_is_current():
    stale = [
        name for name, text in reference.pages().items() if (reference.FOLDER / name).read_text() != text
    ]
    assert stale == [], "run tests/support/reference.py"


def test_a_setting_needs_a_description():
    class Section(SettingsSection):
        beside: int = 1  # On its line.
        bare: int = 2

    class Described(SettingsSection):
        beside: int = 1  # On its line.
        # Above it.
        below: int = 2

    assert [row[-1] for _, row in reference.settings_in(Described)] == ["On its line.", "Above it."]
    with pytest.raises(AssertionError, match=r"describe Section\.bare"):
        list(reference.settings_in(Section))


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_settings_and_commands_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        linked = (ROOT / page).parent / target if target else ROOT / page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for block in blocks("toml", page):
        if "mcp_servers" not in block:
            Settings.model_validate(tomllib.loads(block))
    for command in re.findall(r"(?:`|^(?:\$ )?)reknit ([a-z]+)(?=`| [-a-zA-Z\"'\[].*`)", PAGES[page]):
        assert f"`reknit {command}" in PAGES["docs/reference/cli.md"] or command == "ready"


async def test_the_quickstart_and_the_python_examples_work(fleet, processes, workspace):
    await fleet.start(*(name for name in workers.names() if name not in ("console", "hooks")))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for step in "".join(blocks("console", "docs/quickstart.md")).split("$ ")[1:]:
        command, _, expected = step.partition("\n")
        done = await processes.spawn("sh", "-c", command, PATH=path).wait()
        assert expected.strip() in done.out + done.err, command

    node, submitter = blocks("python", "docs/orders.md")
    processes.python(node)
    pages = set(PAGES) - {"docs/orders.md", "docs/architecture.md"}
    examples = [submitter, *(block for page in sorted(pages) for block in blocks("python", page))]
    for done in await asyncio.gather(*(processes.python(RUN, example).wait() for example in examples)):
        assert done.code == 0, done.err


async def test_the_example_worker_works(fleet):
    (example,) = blocks("python", "docs/architecture.md")
    exec(example, defined := {"__name__": "example"})
    await fleet.start(defined["worker"])
    about = {
        "name": "parse",
        "skill": "parse",
        "summary": "",
        "ticket_id": "T",
        "fingerprint": "",
        "priority": "LOW",
    }
    await publish(await fleet.bus(), [to_message(TicketRegressed(**about)) for _ in range(3)])
    assert len(await eventually(lambda: fleet.events("skill.fragile"))) == 1
