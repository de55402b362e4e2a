"""Finding the tool spans and model spans of an export, in any of the conventions."""

from dataclasses import dataclass, field
from hashlib import blake2b

import msgspec

from reknit import limits
from reknit.errors import Rejected
from reknit.model.calls import Call
from reknit.model.costs import Usage
from reknit.settings.labels import LONGEST
from reknit.util import names
from reknit.util.text import trim
from reknit_services.common.otlp import tool_spans
from reknit_services.common.otlp.spans import Attributes, Export, Span, amount, text

_KINDS = {
    # gen_ai.operation.name. An agent's span repeats the usage of the model spans below it.
    "execute_tool": "tool",
    **dict.fromkeys(("chat", "generate_content", "text_completion", "embeddings"), "model"),
    # openinference.span.kind
    "TOOL": "tool",
    **dict.fromkeys(("LLM", "EMBEDDING"), "model"),
    # ai.operationId, of the Vercel AI SDK
    "ai.toolCall": "tool",
    **dict.fromkeys((f"ai.generate{it}.doGenerate" for it in ("Text", "Object")), "model"),
    **dict.fromkeys((f"ai.stream{it}.doStream" for it in ("Text", "Object")), "model"),
    **dict.fromkeys(("ai.embed.doEmbed", "ai.embedMany.doEmbed"), "model"),
    # mcp.method.name
    "tools/call": "tool",
}
_KIND = ("openinference.span.kind", "ai.operationId", "gen_ai.operation.name", "mcp.method.name")
_AGENT = ("gen_ai.agent.name", "agent.name", "ai.telemetry.functionId")
_INPUT_TOKENS = (
    *("gen_ai.usage.input_tokens", "llm.token_count.prompt", "ai.usage.inputTokens"),
    *("gen_ai.usage.prompt_tokens", "ai.usage.promptTokens", "ai.usage.tokens"),
)
_OUTPUT_TOKENS = (
    *("gen_ai.usage.output_tokens", "llm.token_count.completion", "ai.usage.outputTokens"),
    *("gen_ai.usage.completion_tokens", "ai.usage.completionTokens"),
)
_COST = ("llm.cost.total", "operation.cost", "gen_ai.usage.cost")


class Reading(msgspec.Struct, gc=False):
    """What one span says."""

    id: bytes  # 8 bytes, the same each time that the span is exported
    ended: float
    name: str  # of the skill, or of the agent that used a model
    body: Call | Usage  # a call is not yet redacted


@dataclass
class Readings:
    found: list[Reading] = field(default_factory=list)  # in the order in which they ended
    problems: list[str] = field(default_factory=list)  # one for each span that was rejected


@dataclass(frozen=True)
class _Source:
    """What a resource says of all its spans."""

    call: Call
    runtime: dict[str, str] | None
    agent: str
    role: str
    order: str


def read(export: Export) -> Readings:
    """Read the spans of tools and models, each once. All others are left out."""
    readings = Readings()
    found: dict[bytes, Reading] = {}
    parents: dict[bytes, bytes] = {}  # of the spans that may only repeat their parent
    for group in export.resource_spans:
        source = _source(group.resource.attributes)
        for span in (it for scope in group.scope_spans for it in scope.spans):
            attributes = span.attributes
            if (kind := _kind(attributes)) is None:
                continue
            try:
                trace = span.trace_id
                key = trace + span.span_id
                if reading := _read(kind, span, attributes, source, key):
                    found[key] = reading
                    if kind == "model" or "mcp.method.name" in attributes:
                        parents[key] = trace + span.parent_span_id
            except Rejected as rejection:
                readings.problems.append(f"span {span.name[:100]!r}: {rejection}")
    repeats = {key for key, parent in parents.items() if _repeats(found[key], found.get(parent))}
    readings.found = sorted((it for key, it in found.items() if key not in repeats), key=lambda it: it.ended)
    return readings


def _kind(attributes: Attributes) -> str | None:
    if operation := text(attributes, *_KIND):
        return _KINDS.get(operation)
    if "gen_ai.tool.name" in attributes:  # earlier instrumentations name no operation
        return "tool"
    return "model" if "gen_ai.request.model" in attributes else None


def _repeats(inner: Reading, outer: Reading | None) -> bool:
    """Return whether a span shows the same tool call or model request as its parent, from a layer below."""
    if outer is None or outer is inner or type(inner.body) is not type(outer.body):
        return False
    return isinstance(inner.body, Usage) or inner.name == outer.name


def _read(kind: str, span: Span, attributes: Attributes, source: _Source, key: bytes) -> Reading | None:
    if len(key) != 24 or not any(key[16:]):
        raise Rejected("it needs a trace id of 16 bytes and a span id of 8")
    if not 0 < (nanoseconds := span.end_time_unix_nano) < 2**64:
        raise Rejected("it needs an end time")
    id, ended = blake2b(key, digest_size=8).digest(), nanoseconds / 1e9
    if kind == "model":
        usage, agent = _usage(attributes, source, ended), _name(text(attributes, *_AGENT)) or source.agent
        return Reading(id, ended, agent, usage) if usage else None
    skill = names.check(tool_spans.name(span, attributes))
    if call := tool_spans.call(span, attributes):
        common, started = source.call, span.start_time_unix_nano
        call.node, call.version, call.project, call.env = (
            common.node,
            common.version,
            common.project,
            common.env,
        )
        call.ts, call.trace_id = ended, key[:16].hex()
        call.duration_ms = min((nanoseconds - started) / 1e6, 1e12) if 0 < started <= nanoseconds else None
        call.environment = None if call.ok else source.runtime
    return Reading(id, ended, skill, call) if call else None


def _usage(attributes: Attributes, source: _Source, ended: float) -> Usage | None:
    usage = Usage(
        ts=ended,
        role=_name(text(attributes, "reknit.role")) or source.role,
        order=_name(text(attributes, "reknit.order")) or source.order,
        input_tokens=int(amount(attributes, *_INPUT_TOKENS)),
        output_tokens=int(amount(attributes, *_OUTPUT_TOKENS)),
        cost=amount(attributes, *_COST),
    )
    return usage if usage.input_tokens or usage.output_tokens or usage.cost else None


def _source(resource: Attributes) -> _Source:
    call = Call(
        ok=True,
        node=_name(text(resource, "reknit.node", "host.name", "service.name")) or None,
        version=_name(text(resource, "service.version")) or None,
        project=text(resource, "reknit.project")[:LONGEST] or None,
        env=text(resource, "deployment.environment.name", "deployment.environment")[:LONGEST] or None,
    )
    described = ("service.name", "process.runtime.name", "process.runtime.version", "os.type")
    return _Source(
        call,
        runtime={key: value for key in described if (value := text(resource, key))} or None,
        agent=_name(text(resource, "service.name")) or "unknown_service",
        role=_name(text(resource, "reknit.role")),
        order=_name(text(resource, "reknit.order")),
    )


def _name(given: str) -> str:
    return given and trim(given, limits.NAME_BYTES)
