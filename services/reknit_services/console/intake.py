"""HTTP for agents that have no NATS client. A 202 means that JetStream holds the event."""

from collections import defaultdict
from hashlib import sha256
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from reknit.errors import Rejected
from reknit.lessons import briefing
from reknit.model.calls import SKILL_CALLS, named_call
from reknit.model.lessons import LESSONS
from reknit.model.outcomes import FEEDBACK, NODE_REPORTS
from reknit.model.places import Topic
from reknit.model.scrub import scrub
from reknit.settings.labels import Labels
from reknit.util import codec, names, tasks
from reknit_services.common.lessons import retrieval
from reknit_services.console.web import body, context


async def calls(request: Request) -> Response:
    """Store calls: all or none, so that a refused request can be corrected and sent again."""
    ctx, given = context(request), await _json(request)
    by_skill = defaultdict(list)
    for index, element in enumerate(given if isinstance(given, list) else [given]):
        try:
            skill, call = named_call(element)
        except Rejected as rejection:
            raise Rejected(
                f"element {index}: {rejection}" if element is not given else str(rejection)
            ) from None
        keep_input = ctx.settings.for_skill(skill, call.config).capture_inputs
        by_skill[skill].append(scrub(call, ctx.redactor, keep_input=keep_input))
    messages = {SKILL_CALLS.subject(skill): codec.encode(batch) for skill, batch in by_skill.items()}
    return await _store(request, messages, sum(map(len, by_skill.values())))


async def reports(request: Request) -> Response:
    return await _from_a_node(request, NODE_REPORTS)


async def feedback(request: Request) -> Response:
    return await _from_a_node(request, FEEDBACK)


async def lessons(request: Request) -> Response:
    """Return the lessons for a task as a JSON array, or with `Accept: text/plain`, ready for a prompt."""
    ctx, query = context(request), request.query_params
    budget = query.get("budget", str(ctx.settings.lessons.budget))
    if not (budget.isdecimal() and len(budget) < 9):
        raise Rejected("`budget` is a number of characters")
    task, role, node = query.get("task", ""), query.get("role"), query.get("node", "")
    labels = Labels(query.get("project") or None, query.get("env") or None)
    own = list(filter(labels.may_see, (await ctx.mirrored(LESSONS)).values()))
    chosen = await retrieval.for_task(ctx, task, role=role, node=node, among=own, timeout=2)
    text, included = briefing.render(chosen, int(budget))
    if request.headers.get("accept", "").startswith("text/plain"):
        return PlainTextResponse(text)
    return Response(codec.encode([lesson.entry() for lesson in included]), media_type="application/json")


async def _from_a_node(request: Request, topic: Topic[Any]) -> Response:
    given = await _json(request)
    if not isinstance(given, dict):
        raise Rejected("the body must be one JSON object")
    node = request.query_params.get("node") or given.get("nodeId") or given.get("node")
    if not isinstance(node, str):
        raise Rejected("name the node, as `nodeId` in the body or as `?node=`")
    topic.decode(data := codec.encode(given), names.check(node), lambda *_: None)
    return await _store(request, {topic.subject(node): data}, 1)


async def _json(request: Request) -> Any:
    codec.check_limits(data := (await body(request)).removeprefix(b"\xef\xbb\xbf"))
    return codec.loads(data)


async def _store(request: Request, messages: dict[str, bytes], count: int) -> Response:
    key = request.headers.get("idempotency-key") or names.new_id()
    for data in messages.values():
        codec.check_limits(data)
    bus = context(request).bus
    await tasks.each(
        bus.store(subject, data, headers={"Nats-Msg-Id": sha256(f"{key} {subject}".encode()).hexdigest()})
        for subject, data in messages.items()
    )
    return JSONResponse({"accepted": count}, 202)


ROUTES = [
    *(Route(f"/v1/{handler.__name__}", handler, methods=["POST"]) for handler in (calls, reports, feedback)),
    Route("/v1/lessons", lessons),
]
