"""How many of 22 small bugs a coder fixes rightly, by hidden tests, and how far its wrong patches get.

CODER is claude, codex, aider, mini, PROVIDER:MODEL for the built-in coder, or a command line. It uses your
keys, and may spend up to a dollar on each bug. `scripted` applies the known fixes: it measures reknit's
own time, and no model.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

sys.path.insert(0, str(Path(__file__).parents[1]))

from reknit.model.jobs import JOBS
from reknit.model.repairs import SHOW_REPAIR, START_REPAIR, OfRepair, StartRepair
from reknit.settings.builder import named_coder
from reknit_services.cli import logs
from reknit_services.tools.nats_server import Server, provide
from support import hidden_tests
from support.bugs import BY_NAME
from support.fleet import Fleet
from support.projects import UNITTEST, WORKERS, Project, writes

DOLLARS_A_BUG = 1
GRADES = ("checked", "error_gone", "none")


@dataclass
class Patch:
    grade: str  # or "refused"
    is_right: bool
    source: str
    said: str
    refusal: str = ""


@dataclass
class Outcome:
    bug: str
    verdict: str  # right, WRONG, no fix, or out of time
    grade: str
    seconds: float
    cost: float
    reason: str
    patches: list[Patch]


def settings_for(bug, options):
    sections = named_coder(writes({bug.file: bug.fixed}) if options.coder == "scripted" else options.coder)
    sections["coder"] |= {"max_cost": DOLLARS_A_BUG, "iteration_minutes": options.seconds / 60 + 1}
    if "model" in sections:
        sections["model"] |= {"base_url": options.base_url, "temperature": options.temperature}
    if options.free:
        sections["coder"] |= {"input_price": 0, "output_price": 0}
    return sections | {"repair": {"max_attempts": options.attempts}}


async def attempt(bug, options, folder):
    server = Server(provide(None), folder / "server", port=0)
    await server.start()
    os.environ.update(REKNIT_URL=server.url, REKNIT_HOME=str(folder / "home"))
    (folder / "workspace").mkdir()
    project, fleet = Project(folder / "workspace", bugs=[bug]), Fleet(server, folder / "workspace")
    try:
        host = await fleet.start(
            *WORKERS, skills=project.skills, gates=UNITTEST, **settings_for(bug, options)
        )
        ticket = (await project.tickets(fleet))[bug.name]
        began = perf_counter()
        with suppress(TimeoutError):
            async with asyncio.timeout(options.seconds):
                await fleet.ask(START_REPAIR.at(project.id), StartRepair(ticket))
                while (await fleet.ask(SHOW_REPAIR.at(project.id), OfRepair(ticket))).step:
                    await asyncio.sleep(0.25)  # seldom, since a local model needs the processor
        seconds, repair = (
            perf_counter() - began,
            await fleet.ask(SHOW_REPAIR.at(project.id), OfRepair(ticket)),
        )
        await fleet.kill(host)
        return await judged(bug, repair, seconds, project, fleet)
    finally:
        await fleet.close()
        await server.stop()


async def judged(bug, repair, seconds, project, fleet):
    """Put every patch through the hidden tests, the refused ones too."""
    offered = repair.step is None and repair.commit
    jobs = [(it.job, "refused", it.refusal) for it in repair.attempts]
    patches = []
    for id, grade, refusal in jobs + ([(repair.job, repair.evidence, "")] if offered else []):
        job = await fleet.record(JOBS, id)
        if job.head and job.changed:
            is_there = project.git("ls-tree", job.head, bug.file)
            source = project.git("show", f"{job.head}:{bug.file}") if is_there else ""
            patches.append(Patch(grade, await hidden_tests.passes(bug, source), source, job.said, refusal))
    if offered:
        verdict, grade = "right" if patches[-1].is_right else "WRONG", repair.evidence
    else:
        verdict, grade = "out of time" if repair.step else "no fix", ""
    reason = "" if offered else repair.reason or next((it.refusal for it in repair.attempts[::-1]), "")
    return Outcome(bug.name, verdict, grade, seconds, repair.cost, reason, patches)


def summarise(outcomes):
    verdicts = Counter(it.verdict for it in outcomes)
    patches = Counter((patch.grade, patch.is_right) for it in outcomes for patch in it.patches)
    times = [it.seconds for it in outcomes]
    print(f"\nFixed rightly, by hidden tests: {verdicts['right']} of {len(outcomes)}.", end=" ")
    print(
        f"Wrongly: {verdicts['WRONG']}. No fix: {verdicts['no fix']}. Out of time: {verdicts['out of time']}."
    )
    print(f"{'Patches':12}{'right':>6}{'wrong':>6}")
    for grade in (*GRADES, "refused"):
        print(f"{grade:12}{patches[grade, True]:6}{patches[grade, False]:6}")
    print(f"Time: a median of {median(times):.1f} s for a bug, and {sum(times):.0f} s in all.", end=" ")
    print(f"Reported cost: ${sum(it.cost for it in outcomes):.2f}.")


async def run(options, outcomes):
    for bug in (BY_NAME[name] for name in options.bugs or BY_NAME):
        if bug.language == "node" and not shutil.which("node"):
            print(f"{bug.name:12} left out: node is not installed")
            continue
        with TemporaryDirectory() as folder:
            outcomes.append(it := await attempt(bug, options, Path(folder).resolve()))
        refused = sum(patch.grade == "refused" for patch in it.patches)
        figures = f"{it.verdict:12}{it.grade:11}{refused} refused {it.seconds:6.1f} s"
        print(f"{bug.name:12}{bug.language:7}{figures}  {it.reason[:150]}", flush=True)
        if options.log:
            with options.log.open("a") as log:
                print(json.dumps(asdict(it)), file=log)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coder", metavar="CODER")
    parser.add_argument("bugs", metavar="BUG", nargs="*", help=f"the default is all: {', '.join(BY_NAME)}")
    parser.add_argument("--base-url", help="the address of a compatible server, for PROVIDER:MODEL")
    parser.add_argument("--free", action="store_true", help="the model costs nothing, and needs no prices")
    parser.add_argument("--temperature", type=float)
    parser.add_argument("--seconds", type=float, default=600, help="the time limit for each bug")
    parser.add_argument("--attempts", type=int, default=4, help="the most patches for each bug")
    parser.add_argument("--log", type=Path, help="append each bug's outcome and patches to this JSONL file")
    options, outcomes = parser.parse_intermixed_args(), []
    if unknown := [name for name in options.bugs if name not in BY_NAME]:
        parser.error(f"there is no bug {unknown[0]!r}; they are: {', '.join(BY_NAME)}")
    os.environ["REKNIT_LOG"] = "warning"
    logs.configure()
    try:
        asyncio.run(run(options, outcomes))
    finally:  # Ctrl-C still gives the figures so far
        if outcomes:
            summarise(outcomes)


if __name__ == "__main__":
    main()
