"""`reknit import`: add call history from a file."""

import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.progress import track

from reknit import settings
from reknit.bus import Bus, api, streams
from reknit.bus.connection import START_HINT, NoResponders
from reknit.client import spool
from reknit.diagnosis import Redactor
from reknit.errors import BusUnavailable, Rejected
from reknit.model.costs import Usage
from reknit.model.ledger import Selection
from reknit.model.reliability import REPORT
from reknit.model.scrub import scrub
from reknit.util import files, paths
from reknit.util.text import plural, printable
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools.importer import call_files, history, usage

_AT_ONCE = 2000
_PROBLEMS_SHOWN = 20


async def command(file: Path, /, *, force: bool = False, options: Options = DEFAULTS) -> None:
    """Add history from a JSON Lines file of calls, OTLP JSON, or a ledger.

    What was imported before is left out.

    Args:
        force: Import a ledger that reknit wrote, as when moving to another bus.
    """
    parsed = call_files.read(files.read_text(file))
    if parsed.is_reknits_own and not force:
        raise Rejected(
            f"reknit wrote {file}, so its own bus has counted those calls. A ledger that was there before "
            "is beside it, ending in .bak. To import this one into another bus, add --force."
        )
    local, calls = settings.load(options.folder), parsed.calls
    labels = options.labels
    model_spans = [it for it in parsed.spans.values() if isinstance(it.body, Usage)]
    redactor = Redactor(local.redaction.patterns)
    async with await options.connect() as bus:
        plan = await _plan(bus, parsed, f"{paths.node()}:{file.resolve()}", local.server.replicas)
        starts = range(0, len(plan.calls), _AT_ONCE)
        for start in track(starts, "Importing", console=Console(stderr=True), disable=not plan.calls):
            batch = plan.calls[start : start + _AT_ONCE]
            for call, _ in batch:
                call.project, call.env = call.project or labels.project, call.env or labels.env
            lines = [
                spool.line(skill, scrub(call, redactor, keep_input=local.for_skill(skill).capture_inputs))
                for call, _ in batch
                if (skill := call.skill)
            ]
            if await spool.publish(bus, lines):
                raise BusUnavailable(
                    f"The bus did not take every call; it is safe to import again. {START_HINT}"
                )
            await history.remember(bus, (mark for _, mark in batch))
        await history.remember(bus, plan.marks, plan.totals)
        await usage.send(bus, model_spans)
        with suppress(NoResponders):
            await api.call(bus, REPORT, Selection(), timeout=60)  # answered once they are counted

    for problem in parsed.problems[:_PROBLEMS_SHOWN]:
        print(printable(f"{file}: {redactor.text(problem)}"), file=sys.stderr)
    totals = {
        "skills": len({call.skill for call in calls}),
        "calls": sum(call.count for call in calls),
        "failures": sum(call.count for call in calls if not call.ok),
        "rejected": len(parsed.problems),
    }
    counted = ", ".join(plural(totals[f"{noun}s"], noun) for noun in ("skill", "call", "failure"))
    new = sum(call.count for call, _ in plan.calls)
    text = f"Read {counted}. {new:,} had not been imported before." if new < totals["calls"] else ""
    text = text or f"Imported {counted}."
    if model_spans:
        totals["model_requests"] = len(model_spans)
        text += f" `reknit costs` has the tokens of {plural(len(model_spans), 'model request')}."
    options.show(totals, lambda _: say(text))
    if parsed.problems:
        advice = ". The rest is counted, so import the corrected parts from a file of their own"
        unread = f"{plural(len(parsed.problems), 'part')} of {file} could not be read"
        raise Rejected(unread + (advice if calls else ""))


async def _plan(bus: Bus, parsed: call_files.CallFile, origin: str, replicas: int) -> history.ImportPlan:
    try:
        await streams.ensure(bus, history.IMPORTS, replicas)
    except BusUnavailable as error:
        raise BusUnavailable(
            f"Importing needs JetStream, which the user `agent` may not use: {error}"
        ) from None
    return await history.plan(bus, parsed, origin)
