"""Judging each call of a monitored function, and recording how it ended."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from types import UnionType
from typing import Any

from reknit import limits
from reknit.client import background, capture, error_results, http_recording
from reknit.client.connection import BUS_TIMEOUT
from reknit.client.recorder import CALLER, Arguments, Meter, RecordedCall, Recorder
from reknit.diagnosis.fault import CHECK_FAILED, CONTROL_FLOW
from reknit.errors import SkillQuarantined
from reknit.model.calls import Call
from reknit.model.scrub import shortener
from reknit.util import times
from reknit.util.bounded_json import arguments as snapshot

Function = Callable[..., Any]
RawArguments = tuple[tuple[Any, ...], dict[str, Any]]
Expected = type[BaseException] | Iterable[type[BaseException]] | Callable[[Any], object]
Check = Callable[..., object]

ENCLOSING: ContextVar[tuple[Recorder, RecordedCall] | None] = ContextVar("reknit_enclosing", default=None)
"""The call that a framework's adapter has begun around the code that is running."""

_log = logging.getLogger("reknit")


class CallObserver:
    """What happens before and after each call of one function. Only a refusal ever reaches the caller."""

    def __init__(
        self, function: Function, meter: Meter, expected: Expected = (), check: Check | None = None
    ) -> None:
        self.function = function
        self.meter = meter
        self.recorder = meter.recorder
        self.check = check
        is_a_type = isinstance(expected, type | UnionType)
        self._expected: Any = (expected,) if is_a_type or callable(expected) else tuple(expected)
        if self._expected and not all(callable(it) or type(it) is UnionType for it in self._expected):
            raise TypeError(f"expected= takes exception types or a predicate, not {expected!r}")
        if check is not None and not callable(check):
            raise TypeError(f"check= takes a function of the result, not {check!r}")

    def begin(self, inputs: RawArguments) -> RecordedCall:
        if self.recorder.records_http:
            http_recording.install(_enclosing_recording)
        if joined := self._join(inputs):
            return joined
        circuits, caller = self.recorder.circuits, CALLER.get()
        try:
            if answer := circuits.request_probe(caller):
                with circuits.start_probe(answer, caller):
                    background.finish(answer, BUS_TIMEOUT)
        except SkillQuarantined:
            self.recorder.refused()
            raise
        return self.recorder.begin(lambda: self._arguments(inputs), caller, probe=answer is not None)

    async def begin_async(self, inputs: RawArguments) -> RecordedCall:
        if not in_asyncio():
            return self.begin(inputs)
        if self.recorder.records_http:
            http_recording.install(_enclosing_recording)
        if joined := self._join(inputs):
            return joined
        circuits, caller = self.recorder.circuits, CALLER.get()
        try:
            if answer := circuits.request_probe(caller):
                with circuits.start_probe(answer, caller):
                    await asyncio.wait([asyncio.wrap_future(answer)], timeout=BUS_TIMEOUT)
        except SkillQuarantined:
            self.recorder.refused()
            raise
        return self.recorder.begin(lambda: self._arguments(inputs), caller, probe=answer is not None)

    def _join(self, inputs: RawArguments) -> RecordedCall | None:
        """Return the call that an adapter has begun for this skill, so that the two count once."""
        recorder, attempt = ENCLOSING.get() or (None, None)
        if recorder is not self.recorder or not attempt or not attempt.shared or attempt.shared.is_joined:
            return None
        attempt.shared.is_joined = True
        own = attempt.arguments and self._arguments(inputs)
        return replace(attempt, arguments=own) if own and own[1] else attempt  # else as the model wrote them

    def record_result(
        self, result: Any, attempt: RecordedCall | None, began: float, inputs: RawArguments
    ) -> None:
        """Record a call that returned: as a failure if its result fails the check, or reports an error."""
        if self.recorder.is_off:
            return
        if self.check:
            try:
                verdict = self.check(result, **self._check_arguments(inputs))
            except Exception as error:
                verdict = error
            self._record_check(verdict, attempt, began, inputs)
            return
        try:
            if failure := error_results.failure_in(result):
                failure.source = self._source()
                self.record_failure(failure, attempt, began, inputs)
                return
        except Exception:
            _log.debug("Could not judge a result", exc_info=True)
        self.record_success(attempt, began)

    async def record_result_async(
        self, result: Any, attempt: RecordedCall | None, began: float, inputs: RawArguments
    ) -> None:
        if self.recorder.is_off or not inspect.iscoroutinefunction(self.check):
            self.record_result(result, attempt, began, inputs)
            return
        try:
            verdict = await self.check(result, **self._check_arguments(inputs))
        except Exception as error:
            verdict = error
        self._record_check(verdict, attempt, began, inputs)

    def _record_check(
        self, verdict: object, attempt: RecordedCall | None, began: float, inputs: RawArguments
    ) -> None:
        """Record what a check said. None accepts the result, as long as the check has only ever asserted."""
        try:
            is_an_answer = verdict is not None and not isinstance(verdict, Exception)
            self.recorder.check_returns_values |= is_an_answer
            if verdict if is_an_answer else verdict is None and not self.recorder.check_returns_values:
                self.record_success(attempt, began)
                return
        except Exception as error:  # it is neither true nor false
            verdict = error
        try:
            message = "the result did not pass its check"
            if isinstance(verdict, Exception):
                message += f": {type(verdict).__name__}: {capture.message_of(verdict)}"
            call = Call(ok=False, error_type=CHECK_FAILED, error_message=message)
            call.source, call.environment = self._source(), capture.environment()
            self.record_failure(call, attempt, began, inputs)
        except Exception:
            _log.debug("Could not record a failure", exc_info=True)

    def _check_arguments(self, inputs: RawArguments) -> dict[str, Any]:
        """Return those of a call's arguments that the check takes, by name and with the defaults."""
        arguments = dict(inputs[1])
        with suppress(TypeError):  # a decorator may have changed what the function takes
            bound = self._signature.bind_partial(*inputs[0], **inputs[1])
            bound.apply_defaults()
            for name, value in bound.arguments.items():
                if self._signature.parameters[name].kind is not inspect.Parameter.VAR_KEYWORD:
                    arguments[name] = value
        names = [it.name for it in self._check_parameters]  # the first is the result's
        takes_all = any(it.kind is it.VAR_KEYWORD for it in self._check_parameters)
        taken = arguments.keys() - {"self", "cls", *names[:1]} if takes_all else names[1:]
        return {name: value for name, value in arguments.items() if name in taken}

    @cached_property
    def _signature(self) -> inspect.Signature:
        return _signature_of(self.function)

    @cached_property
    def _check_parameters(self) -> list[inspect.Parameter]:
        assert self.check
        return list(_signature_of(self.check).parameters.values())

    def record_success(self, attempt: RecordedCall | None, began: float) -> None:
        if attempt is None:
            self.meter.add(began, times.now())
            return
        if attempt.shared and not attempt.shared.claim():
            return
        try:
            self.recorder.succeeded(attempt, self.meter, began)
        except Exception:
            _log.debug("Could not record a call", exc_info=True)

    def record_exception(
        self,
        error: BaseException,
        attempt: RecordedCall | None,
        began: float,
        inputs: RawArguments,
        resumed: float = 0,
    ) -> None:
        """Record a call that raised. A generator gives the time at which it was last `resumed`."""
        try:
            if isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
                self.record_success(attempt, began)
            elif isinstance(error, Exception | SystemExit) and not _is_control_flow(error):
                if notice := self.record_failure(self._describe(error), attempt, began, inputs):
                    _add_note(error, notice)
            elif is_cancellation(error) and self.recorder.has_hung(times.now() - (resumed or began)):
                self.record_timeout(error, attempt, began, inputs)
            elif attempt and attempt.probe:  # paused or interrupted, which says nothing about the skill
                self.recorder.circuits.release_probe(attempt.caller)
        except Exception:
            _log.debug("Could not record a failure", exc_info=True)

    def record_timeout(
        self, cancellation: BaseException, attempt: RecordedCall | None, began: float, inputs: RawArguments
    ) -> None:
        call = capture.timeout_failure(cancellation)
        call.source = self._source()
        self.record_failure(call, attempt, began, inputs)

    def record_failure(
        self, call: Call, attempt: RecordedCall | None, began: float, inputs: RawArguments
    ) -> str | None:
        """Record a failure. Return a notice for its caller, if there is something to tell it."""
        shared = attempt.shared if attempt else None
        if shared and not shared.claim():
            return shared.notice
        ((attempt and attempt.arguments) or self._arguments(inputs)).put_in(call)
        call.version, call.probe = self.meter.version, bool(attempt and attempt.probe)
        call.caller = (attempt.caller if attempt else CALLER.get()) or None
        notice = self.recorder.failed(call, began, attempt.attach_exchanges(call) if attempt else ())
        if shared:
            shared.notice = notice
        return notice

    def _describe(self, error: BaseException) -> Call:
        try:
            call = capture.failure(error)
            call.source = self._source()
        except Exception:  # an exception that resists description still counts
            call = Call(ok=False, error_type=type(error).__name__)
        call.expected = isinstance(error, SkillQuarantined)  # a skill that it depends on is not its own bug
        for each in self._expected:
            with suppress(Exception):  # a predicate that raises has not said yes
                call.expected |= bool(
                    isinstance(error, each) if isinstance(each, type | UnionType) else each(error)
                )
        return call

    def _source(self) -> str | None:
        return capture.source_of(capture.code_of(self.function))

    def _arguments(self, inputs: RawArguments) -> Arguments:
        try:
            arguments, all_named = capture.named(self._signature, *inputs)
            copy, whole, objects = snapshot(arguments, limits.INPUT_BYTES, shortener(self.recorder.redactor))
        except Exception:  # another thread changed it meanwhile
            return Arguments(None, False)
        whole &= all_named and len(objects) <= 32
        return Arguments(copy, whole and not objects, tuple(objects) * whole, self._entry)

    @cached_property
    def _entry(self) -> str | None:
        return capture.entry_of(self.function)


def _enclosing_recording() -> http_recording.Recording | None:
    return enclosing[1].http if (enclosing := ENCLOSING.get()) else None


def _signature_of(function: Function) -> inspect.Signature:
    """Return a function's signature, or an empty one if it has none, as some built-ins do not."""
    with suppress(Exception):
        return inspect.signature(function)
    return inspect.Signature()


def _is_control_flow(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_control_flow, error.exceptions))
    return any(kind.__name__ in CONTROL_FLOW for kind in type(error).__mro__)


def is_cancellation(error: BaseException) -> bool:
    return isinstance(error, asyncio.CancelledError) or type(error).__name__ == "Cancelled"  # Trio's


def _add_note(error: BaseException, notice: str) -> None:
    """Attach a notice to an exception, in place of the one that it got when it was last raised."""
    notes = getattr(error, "__notes__", [])
    error.__notes__ = [*(note for note in notes if not note.startswith(capture.NOTICE_PREFIX)), notice]


def in_asyncio() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
