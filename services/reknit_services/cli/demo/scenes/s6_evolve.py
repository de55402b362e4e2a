"""A gap becomes a skill. The web is three pages on loopback, and the coder is a script."""

import asyncio
import sys
from dataclasses import replace

from reknit.artifacts import kinds
from reknit.bus import api
from reknit.model import evolution
from reknit.model.evolution import Evolution, OfEvolution, Start, Suggestion
from reknit.model.orders import SUBMIT_ORDER, NewOrder
from reknit.model.places import Nothing
from reknit.runtime import Host
from reknit.util import codec, paths, tasks
from reknit_services.cli.demo.harness import Demo
from reknit_services.evolve.rules.lifecycle import GATE_NAMES

TITLE = "A gap becomes a skill"

_ROLE, _TASK = "changelog", "Write release notes from the commit log"
_PAGES = {
    "/docs": "You should group release notes by what changed for the user.",
    "/guide": "Release notes should be grouped by what changed for a user.",
    "/forum": "A common mistake is to paste the commit log as release notes, which buries breaking changes.",
}
_CODER = """
import pathlib, re
lines = iter([
    "Writes release notes from a commit log. Use it when a version is about to ship.",
    "Before a release is tagged.",
    "A pasted commit log buries breaking changes.",
    "Group the commits by what changed for the user, with breaking changes first.",
    "```bash\\ngit log --oneline v1.0..HEAD\\n```",
])
skill = pathlib.Path("SKILL.md")
skill.write_text(re.sub(r'TODO: [^"\\n]*', lambda _: next(lines), skill.read_text()))
"""


async def play(demo: Demo) -> None:
    studio = replace(demo, workspace=demo.workspace.with_name("studio"))
    studio.write(kinds.ROUTING, "# Studio\n")
    async with await asyncio.start_server(_serve, "127.0.0.1") as web:
        url = f"http://127.0.0.1:{web.sockets[0].getsockname()[1]}"
        settings = {
            "research": {"provider": "searxng", "url": url, "allow_private": ["127.0.0.1/32"]},
            "coder": {"command": [sys.executable, "-S", "-c", _CODER]},
        }
        host = studio.host(["evolve", "research", "builder"], settings)
        await tasks.race(host.run(), _evolve(studio, host))


async def _evolve(demo: Demo, host: Host) -> None:
    here = paths.workspace_id(demo.workspace)

    async def suggested() -> Suggestion | None:
        known = await api.call(demo.bus, evolution.LIST_SUGGESTIONS.at(here), Nothing())
        return next((it for it in known if _TASK in it.need), None)

    async def finished() -> Evolution | None:
        now = await api.call(demo.bus, evolution.SHOW_EVOLUTION.at(here), OfEvolution())
        return None if now.is_working else now

    await demo.until(host.ready.wait, "the workers to start")
    await api.call(demo.bus, SUBMIT_ORDER, NewOrder(role=_ROLE, task=_TASK))
    gap = await demo.until(suggested, "a suggestion")
    demo.narrate(f"An order needs the role {_ROLE}, which no node offers. That becomes suggestion {gap.id}.")
    demo.narrate("We take it up as a skill. Here the search, its pages and the coder are scripted:")
    start = Start(type="skill", name="release-notes", need=_TASK, suggestion=gap.id)
    await api.call(demo.bus, evolution.START_EVOLUTION.at(here), start)
    done = await demo.until(finished, "the evolution to end")
    for gate in done.gates:
        demo.quote(GATE_NAMES[gate.phase].ljust(8), gate.notes[0])
    demo.expect(done.success and (demo.workspace / done.request.place.path).is_file(), "a new skill")


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
    site = f"http://127.0.0.1:{writer.get_extra_info('sockname')[1]}"
    results = codec.encode({"results": [{"url": site + page} for page in _PAGES]})
    writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + (_PAGES.get(path, "").encode() or results))
    writer.close()
