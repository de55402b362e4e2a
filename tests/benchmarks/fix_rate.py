"""How many of twelve small bugs a coder fixes with proof, and at what cost.

    python tests/benchmarks/fix_rate.py CODER [BUG...]

CODER is claude, codex, aider, mini, PROVIDER:MODEL for the built-in coder, or a command line. It uses
your keys, and may spend up to a dollar on each bug. `scripted` applies the known fixes: it measures
reknit's own time, and no model.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

sys.path.insert(0, str(Path(__file__).parents[1]))

from reknit.settings.builder import named_coder
from reknit_services.cli import logs
from reknit_services.tools.nats_server import Server, provide
from support.bugs import BUGS
from support.fleet import Fleet
from support.projects import UNITTEST, WORKERS, Project, writes

DOLLARS_A_BUG = 1


async def attempt(bug, coder, folder):
    server = Server(provide(None), folder / "server", port=0)
    await server.start()
    os.environ.update(REKNIT_URL=server.url, REKNIT_HOME=str(folder / "home"))
    (folder / "workspace").mkdir()
    project, fleet = Project(folder / "workspace", bugs=[bug]), Fleet(server, folder / "workspace")
    sections = named_coder(writes({bug.file: bug.fixed}) if coder == "scripted" else coder)
    sections["coder"]["max_cost"] = DOLLARS_A_BUG
    try:
        await fleet.start(*WORKERS, skills=project.skills, gates=UNITTEST, **sections)
        ticket = (await project.tickets(fleet))[bug.name]
        began = perf_counter()
        return await project.repair(fleet, ticket, timeout=3600), perf_counter() - began
    finally:
        await fleet.close()
        await server.stop()


async def main(coder, *chosen):
    os.environ["REKNIT_LOG"] = "warning"
    logs.configure()
    results = []
    for bug in (bug for bug in BUGS if bug.name in chosen or not chosen):
        if bug.language == "node" and not shutil.which("node"):
            print(f"{bug.name:10} left out: node is not installed")
            continue
        with TemporaryDirectory() as folder:
            repair, seconds = await attempt(bug, coder, Path(folder).resolve())
        results.append((repair, seconds))
        outcome = f"{repair.status:12} {len(repair.attempts)} refused  ${repair.cost:.3f} {seconds:6.1f} s"
        print(f"{bug.name:10} {bug.language:7} {outcome}  {repair.reason or ''}", flush=True)
    if not results:
        sys.exit(f"no bug was tried; they are: {', '.join(bug.name for bug in BUGS)}")
    fixed, cost = sum(it.status == "proposed" for it, _ in results), sum(it.cost for it, _ in results)
    print(f"Proven: {fixed} of {len(results)}. Reported cost: ${cost:.2f}.", end=" ")
    print(f"Median time: {median(seconds for _, seconds in results):.1f} s.")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:])) if sys.argv[1:] else sys.exit(__doc__)
