"""Shorthand for the tests of lessons, digests and reflection."""

import json

from reknit.bus import buckets
from reknit.model.lessons import LIST_LESSONS, LessonQuery
from reknit.model.outcomes import BRIEF, BriefingRequest
from reknit.model.streams import MEMORY, SKILLS
from support.waiting import eventually


async def report(fleet, order, status="failed", *, node="a", role="coding", **fields):
    await fleet.publish(f"reknit.report.{node}", {"orderId": order, "status": status, "role": role} | fields)


async def feedback(fleet, node, text, *, role="coding", **fields):
    await fleet.publish(f"reknit.feedback.{node}", {"text": text, "role": role} | fields)


async def listed(fleet, key, when=bool):
    """A key of reknit-memory, once `when` holds of its value."""

    async def read():
        value = await fleet.value(MEMORY, tuple(key.split(".")))
        return value is not None and when(value) and [value]

    return (await eventually(read))[0]


async def lessons(fleet, **query):
    await fleet.settle()
    return await fleet.ask(LIST_LESSONS, LessonQuery(**query))


async def briefing(fleet, node, task="anything", role="coding"):
    await fleet.settle()
    return (await fleet.ask(BRIEF, BriefingRequest(orderId="o", role=role, nodeId=node, task=task))).text


async def everything_public(fleet):
    """Every public key and workspace file, as one text."""
    values = [
        value
        for bucket in (MEMORY, SKILLS)
        for value in (await buckets.scan(await fleet.bus(), bucket)).values()
    ]
    values += [path.read_bytes() for path in fleet.workspace.rglob("*") if path.suffix in (".md", ".bak")]
    return json.dumps([value.decode() for value in values])


async def gone_everywhere(fleet, text):
    async def gone():
        return text not in await everything_public(fleet)

    await eventually(gone)
