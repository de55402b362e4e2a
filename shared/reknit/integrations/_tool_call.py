"""Recording one call of a framework's tool, and what the model is told about it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from types import TracebackType
from typing import Any, Self

import msgspec
from pydantic import ValidationError

from reknit import limits
from reknit.client import capture, error_results
from reknit.client.call_outcome import ENCLOSING, CallObserver, RawArguments, is_cancellation
from reknit.client.recorder import CALLER, RecordedCall, SharedOutcome
from reknit.model.calls import Call
from reknit.util import times
from reknit.util.text import trim

_TIMER_SLACK = 0.9  # a time limit starts just before the call does

_log = logging.getLogger("reknit")


class ToolCall:
    """One call of a tool, as a context manager. Only the first outcome that it is given counts.

    An exception that leaves the block is recorded. A tool that is decorated records its own outcome first.
    """

    def __init__(
        self, observer: CallObserver, arguments: object, caller: object, time_limit: float | None = None
    ) -> None:
        self.observer = observer
        self.inputs: RawArguments = (), _by_name(arguments)
        self._caller, self._time_limit = caller, time_limit
        self._outcome = SharedOutcome()
        self._attempt = RecordedCall(False, None, shared=self._outcome)
        self._began = times.now()
        self._context = ExitStack()

    def __enter__(self) -> Self:
        caller = CALLER.get() or trim(str(self._caller or ""), limits.NAME_BYTES)
        self._context.callback(CALLER.reset, CALLER.set(caller))
        self._context.callback(ENCLOSING.reset, ENCLOSING.set(None))
        self._attempt = replace(self._attempt, caller=caller)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with self._context:
            if error:
                self.raised(error)

    @property
    def notice(self) -> str | None:
        """What to tell the model about a failure: a usage note, or that it is repeating itself."""
        return self._outcome.notice

    def begin(self) -> None:
        """Start the call, or raise `SkillQuarantined`."""
        with self._unrecorded_if_refused():
            self._start(self.observer.begin(self.inputs))

    async def begin_async(self) -> None:
        with self._unrecorded_if_refused():
            self._start(await self.observer.begin_async(self.inputs))

    @contextmanager
    def _unrecorded_if_refused(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._outcome.claim()
            raise

    def _start(self, attempt: RecordedCall) -> None:
        self._attempt, self._began = replace(attempt, shared=self._outcome), times.now()
        ENCLOSING.set((self.observer.recorder, self._attempt))

    def returned(self, result: Any) -> None:
        """Record a result. A decorator's `check` is left to the decorator, which has the real arguments."""
        judge = CallObserver(self.observer.function, self.observer.meter)
        judge.record_result(result, self._attempt, self._began, self.inputs)

    def reported_error(self, text: str) -> None:
        """Record a result that the framework marks as an error."""
        self.returned({"isError": True, "content": text[: error_results.LONGEST]})

    def raised(self, error: BaseException) -> None:
        if self._outcome.is_recorded:
            return
        limit = self._time_limit
        if is_cancellation(error) and limit and times.now() - self._began >= _TIMER_SLACK * limit:
            self.timed_out(error)
            return
        with self._from_the_tool(error):
            self.observer.record_exception(error, self._attempt, self._began, self.inputs)
        self._outcome.claim()

    def timed_out(self, cancellation: BaseException) -> None:
        with self._from_the_tool(cancellation):
            self.observer.record_timeout(cancellation, self._attempt, self._began, self.inputs)

    def rejected(self, error: Exception) -> None:
        """Record arguments that do not fit the tool's schema, as the caller's mistake."""
        with self._from_the_tool(error):
            message = _problems(error) if isinstance(error, ValidationError) else capture.message_of(error)
            call = Call(ok=False, error_type=type(error).__name__, error_message=message, expected=True)
            self.observer.record_failure(call, self._attempt, self._began, self.inputs)

    def came_from_the_tool(self, error: BaseException) -> bool:
        return self._tools_frame(error) is not None

    def with_notice(self, result: Any) -> Any:
        """Return an error result with the notice added. The tool's own object is not changed."""
        if not self.notice:
            return result
        if isinstance(result, str):
            return f"{result}\n{self.notice}"
        if isinstance(result, dict):
            return {**result, "reknit": self.notice.removeprefix(capture.NOTICE_PREFIX)}
        return [*result, self.notice] if isinstance(result, list) else [result, self.notice]

    @contextmanager
    def _from_the_tool(self, error: BaseException) -> Iterator[None]:
        """Hide the framework's frames while an error is recorded, so that it groups as a decorator's does."""
        whole = error.__traceback__
        error.__traceback__ = self._tools_frame(error) or whole
        try:
            yield
        except Exception:
            _log.debug("Could not record a failure", exc_info=True)
        finally:
            error.__traceback__ = whole

    def _tools_frame(self, error: BaseException) -> TracebackType | None:
        code, step = capture.code_of(self.observer.function), error.__traceback__
        while step and step.tb_frame.f_code is not code:
            step = step.tb_next
        return step


def refusal(tool: str) -> str:
    """Return what a model reads in place of a quarantined tool's result.

    It leaves out the error behind the quarantine, which may quote another caller's input.
    """
    return (
        f"The tool {tool} is out of service, so it did not run. Do not call it again. "
        "Use another tool, or tell the user that it is unavailable."
    )


def _by_name(arguments: object) -> dict[str, Any]:
    """Return a model's arguments by name. Text that is no JSON object is kept as `arguments`."""
    if isinstance(arguments, str):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(arguments or "{}", type=dict[str, Any])
    return dict(arguments) if isinstance(arguments, dict) else {"arguments": arguments}


def _problems(error: ValidationError) -> str:
    found = error.errors(include_url=False, include_context=False, include_input=False)
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in found)
