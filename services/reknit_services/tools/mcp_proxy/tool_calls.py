"""Following the tool calls in one MCP session, and recording each through the Python client."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

from reknit.client.call_outcome import CallObserver, RawArguments
from reknit.client.monitor import SkillMonitor
from reknit.client.recorder import RecordedCall
from reknit.errors import SkillQuarantined
from reknit.model.calls import Call
from reknit.util import codec, times
from reknit_services.hooks import skill_calls
from reknit_services.hooks.proxied_calls import ProxyReceipts
from reknit_services.tools.mcp_proxy import messages, outcomes
from reknit_services.tools.mcp_proxy.messages import Json, RequestId, as_object

_MOST_AWAITED = 10_000  # further calls pass unrecorded


class _RunningCall(NamedTuple):
    observer: CallObserver
    attempt: RecordedCall
    began: float
    inputs: RawArguments

    def end(self, failure: Call | None) -> str | None:
        """Record the outcome. Return a notice for the caller only if a usage note applies to the failure."""
        if failure is None:
            self.observer.record_success(self.attempt, self.began)
            return None
        failure.environment = None  # it would be the proxy's
        notice = self.observer.record_failure(failure, self.attempt, self.began, self.inputs) or ""
        return notice if any(it.text in notice for it in self.observer.recorder.usage_notes.notes) else None

    def cancel(self) -> None:
        """Record a time-out if the call had hung, and otherwise nothing."""
        self.observer.record_exception(asyncio.CancelledError(), self.attempt, self.began, self.inputs)

    def abandon(self) -> None:
        if self.attempt.probe:
            self.observer.recorder.circuits.release_probe(self.attempt.caller)


class ToolCalls:
    """Sees every line of a session, and returns what to pass on. Each direction has its own thread."""

    def __init__(self, server: str, monitor: SkillMonitor, secrets: Sequence[str] = ()) -> None:
        self._server, self._monitor, self._secrets = server, monitor, secrets
        self._receipts = ProxyReceipts(server)
        self._lock = threading.Lock()
        self._running: dict[RequestId, _RunningCall] = {}  # by the client's ids; the server has its own
        self._tasks: dict[str, _RunningCall] = {}  # until the client asks for the result
        self._listings: set[RequestId] = set()
        self._schemas: dict[str, str] = {}  # a hash for each tool

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def from_client(self, line: bytes) -> tuple[bytes, bytes]:
        """Return what goes on to the server, and what goes straight back to the client."""
        refusals = {}
        for place, message in enumerate(messages.parse(line)):
            try:
                self._on_client_message(message)
            except SkillQuarantined as quarantine:
                refusals[place] = outcomes.refusal(message, quarantine)
        if not refusals:
            return line, b""
        if messages.is_batch(line):
            return messages.edited(line, dict.fromkeys(refusals)), messages.to_line(list(refusals.values()))
        return b"", messages.to_line(refusals[0])

    def from_server(self, line: bytes) -> bytes:
        """Return what goes on to the client: the same bytes, unless there is a usage note to add."""
        noted = {}
        for place, response in enumerate(messages.parse(line) if self._running or self._listings else ()):
            if (id := messages.answered_id(response)) is None:
                continue
            if id in self._listings:
                self._listings.discard(id)
                if self._on_tool_list(as_object(response.get("result"))):
                    noted[place] = response
            elif (call := self._take(id)) and (notice := self._on_tool_result(call, response)):
                noted[place] = outcomes.with_notice(response, notice)
        return messages.edited(line, noted) if noted else line

    def close(self, crash: Callable[[float], Call] | None) -> None:
        """End the unanswered calls: as cancelled, or with the failure that `crash` gives for their start."""
        for call in filter(None, map(self._take, list(self._running))):
            if crash:
                call.end(crash(call.began))
            else:
                call.cancel()
        for call in list(self._tasks.values()):
            call.abandon()

    def _on_client_message(self, message: Json) -> None:
        method, params = message.get("method"), messages.params(message)
        if (cancelled := messages.cancelled_id(message)) is not None:
            self._listings.discard(cancelled)
            if call := self._take(cancelled):
                call.cancel()
        if (id := messages.request_id(message)) is None:
            return
        if method == "tools/call" and isinstance(tool := params.get("name"), str):
            self._await(id, self._begin(tool, as_object(params.get("arguments"))))
        elif method == "tasks/result":
            self._await(id, self._tasks.pop(str(params.get("taskId")), None))
        elif method == "tools/list" and len(self._listings) < _MOST_AWAITED:
            self._listings.add(id)

    def _begin(self, tool: str, arguments: Json) -> _RunningCall | None:
        """Begin to record a call. Raises `SkillQuarantined` if it is refused."""
        if not (skill := self._skill(tool)):
            return None
        self._receipts.add(skill, arguments)
        observer = self._monitor.observer(skill)
        if observer.meter.version is None:  # otherwise the settings name its source, which repairs compare
            observer = CallObserver(dict, observer.recorder.meter(self._schemas.get(tool)))
        attempt = replace(observer.begin(((), arguments)), secrets=self._secrets)
        return _RunningCall(observer, attempt, times.now(), ((), arguments))

    def _skill(self, tool: str) -> str | None:
        return skill if skill_calls.is_a_name(skill := f"mcp__{self._server}__{tool}") else None

    def _on_tool_list(self, result: Json) -> bool:
        """Note each tool's schema, and add its usage notes to its description. Return whether any has."""
        tools, has_notes = result.get("tools"), False
        for tool in map(as_object, tools if isinstance(tools, list) else ()):
            schemas = codec.canonical([tool.get("inputSchema"), tool.get("outputSchema")])
            self._schemas[name := str(tool.get("name"))] = sha256(schemas).hexdigest()[:12]
            if (skill := self._skill(name)) and (notes := self._monitor.usage_notes(skill)):
                tool["description"], has_notes = f"{tool.get('description') or ''}\n\n{notes}".lstrip(), True
        return has_notes

    def _on_tool_result(self, call: _RunningCall, response: Json) -> str | None:
        """Record a response, and return any notice that goes with it."""
        task = outcomes.task_id(response)
        if task and len(self._tasks) < _MOST_AWAITED:
            self._tasks[task] = call
        elif task or outcomes.is_paused(response):
            call.abandon()
        else:
            return call.end(outcomes.failure_in(response, call.inputs[1]))
        return None

    def _await(self, id: RequestId, call: _RunningCall | None) -> None:
        with self._lock:
            if call and (
                len(self._running) >= _MOST_AWAITED or self._running.setdefault(id, call) is not call
            ):
                call.abandon()

    def _take(self, id: RequestId) -> _RunningCall | None:
        with self._lock:
            return self._running.pop(id, None)
