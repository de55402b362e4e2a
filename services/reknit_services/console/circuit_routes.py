"""The circuit check and the probe over HTTP, for agents that have no NATS client."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from reknit.bus import buckets
from reknit.errors import Rejected
from reknit.model.circuits import PROBE, RELEASE, Circuit, CircuitView, ProbeRequest, key_for
from reknit.model.streams import CIRCUITS
from reknit.runtime import Context
from reknit.settings.labels import Label, Labels
from reknit.util import codec, names
from reknit_services.console.web import context


class _Query(msgspec.Struct):
    skill: str
    node: str = ""
    caller: str = ""
    project: Label | None = None
    env: Label | None = None


class Verdict(Circuit, kw_only=True):
    """Whether to make a call, with the circuit that applies to it."""

    allowed: bool
    probe: bool = False  # this call tests the skill, so it is to be reported with `probe`


async def check(request: Request) -> Response:
    """Say whether a call would be refused, and claim nothing."""
    ctx, claim, view = await _look_up(request)
    circuit = _circuit(ctx, claim, view)
    return _answer(circuit, allowed=circuit is None or ctx.now() >= (circuit.retry_at or 0))


async def probe(request: Request) -> Response:
    """Say whether to make a call. After a cooldown, the one caller that is allowed holds the probe."""
    ctx, claim, view = await _look_up(request)
    circuit = _circuit(ctx, claim, view)
    if circuit is None or ctx.now() < (circuit.retry_at or 0):
        return _answer(circuit, allowed=circuit is None)
    answer = await ctx.call(PROBE, claim, timeout=5)
    circuit = _circuit(ctx, claim, answer.circuit)
    return _answer(circuit, allowed=answer.granted, probe=answer.granted and circuit is not None)


async def release(request: Request) -> Response:
    """Give up a probe that has no verdict, so that the next caller need not wait out its lease."""
    ctx, claim, _ = await _look_up(request)
    await ctx.call(RELEASE, claim, timeout=5)
    return Response(status_code=204)


async def _look_up(request: Request) -> tuple[Context, ProbeRequest, CircuitView]:
    if not request.query_params.get("skill"):
        raise Rejected("name the skill, as `?skill=`")
    ctx, query = context(request), codec.convert(dict(request.query_params), _Query)
    skill, labels = names.check(query.skill), Labels.of(query)
    stored = {
        key: codec.decode(data, CircuitView)
        for key in ({skill, labels.apart(skill)} if any(labels) else {skill})
        if (data := await buckets.get(ctx.bus, CIRCUITS, key))
    }
    key, node = key_for(skill, labels, stored), query.node and names.check(query.node)
    return ctx, ProbeRequest(key, node, query.caller), stored.get(key) or CircuitView()


def _circuit(ctx: Context, claim: ProbeRequest, view: CircuitView) -> Circuit | None:
    if ctx.settings.for_skill(claim.skill).mode != "enforce":
        return None
    return view.on(claim.node) or view.callers.get(claim.caller)


def _answer(circuit: Circuit | None, *, allowed: bool, probe: bool = False) -> Response:
    fields = {name: getattr(circuit or Circuit(), name) for name in Circuit.__struct_fields__}
    verdict = Verdict(allowed=allowed, probe=probe, **fields)
    return Response(codec.encode(verdict), media_type="application/json")


ROUTES = [
    Route("/v1/circuit", check),
    Route("/v1/probe", probe, methods=["POST"]),
    Route("/v1/probe", release, methods=["DELETE"]),
]
