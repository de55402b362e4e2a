"""Wrapping each kind of callable so that it behaves as before, and its calls are recorded."""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent import futures
from functools import cached_property, wraps
from time import time
from types import CoroutineType
from typing import Any

from reknit import limits
from reknit.client import capture
from reknit.client.link import PATIENCE
from reknit.client.tracker import Arguments, Attempt, Meter
from reknit.errors import SkillQuarantined
from reknit.model.calls import Call
from reknit.scrub import shortener
from reknit.snapshot import snapshot

Function = Callable[..., Any]
Given = tuple[tuple[Any, ...], dict[str, Any]]
Expected = tuple[type[BaseException], ...]

_log = logging.getLogger("reknit")


class Watch:
    """What happens before and after each call of one function. Only a refusal ever reaches the caller."""

    def __init__(self, function: Function, meter: Meter, expected: Expected = ()) -> None:
        self.function = function
        self.meter = meter
        self.tracker = meter.tracker
        self._expected = (*expected, SkillQuarantined)  # a skill that it depends on is not its own bug

    def begin(self, given: Given) -> Attempt:
        if answer := self.tracker.gate.knock():
            try:
                futures.wait([answer], PATIENCE)
            except BaseException:
                self.tracker.gate.leave_for_later(answer)
                raise
            self.tracker.gate.enter(answer)
        return self.tracker.begin(lambda: self._arguments(given), probe=answer is not None)

    async def begin_async(self, given: Given) -> Attempt:
        if not _in_asyncio():
            return self.begin(given)
        if answer := self.tracker.gate.knock():
            try:
                await asyncio.wait([asyncio.wrap_future(answer)], timeout=PATIENCE)
            except BaseException:
                self.tracker.gate.leave_for_later(answer)
                raise
            self.tracker.gate.enter(answer)
        return self.tracker.begin(lambda: self._arguments(given), probe=answer is not None)

    def returned(self, attempt: Attempt | None, began: float) -> None:
        if attempt is None:
            self.meter.add(began, time())
            return
        try:
            self.tracker.succeeded(attempt, self.meter, began)
        except Exception:
            _log.debug("Could not record a call", exc_info=True)

    def raised(self, error: BaseException, attempt: Attempt | None, began: float, given: Given) -> None:
        try:
            if isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
                self.returned(attempt, began)
            elif isinstance(error, Exception | SystemExit):
                self.failed(self._describe(error), attempt, began, given)
            elif attempt and attempt.probe:  # cancelled or interrupted, which says nothing about the skill
                self.tracker.gate.give_up_probe()
        except Exception:
            _log.debug("Could not record a failure", exc_info=True)

    def failed(self, call: Call, attempt: Attempt | None, began: float, given: Given) -> None:
        call.input_args, call.replayable = (attempt and attempt.arguments) or self._arguments(given)
        call.version, call.probe = self.meter.version, bool(attempt and attempt.probe)
        self.tracker.failed(call, began, attempt.secrets if attempt else ())

    def _describe(self, error: BaseException) -> Call:
        try:
            call = capture.failure(error)
            call.source = capture.source_of(capture.code_of(self.function))
        except Exception:  # an exception that resists description still counts
            call = Call(ok=False, error_type=type(error).__name__)
        call.expected = isinstance(error, self._expected)
        return call

    @cached_property
    def _parameters(self) -> list[str]:
        return capture.parameters_of(self.function)

    def _arguments(self, given: Given) -> Arguments:
        try:
            arguments, all_named = capture.named(self._parameters, *given)
            copy, whole = snapshot(arguments, limits.INPUT_BYTES, shortener(self.tracker.redactor))
        except Exception:  # another thread changed it meanwhile
            return None, False
        return copy, whole and all_named


def wrap(watch: Watch) -> Function:
    function = watch.function
    body = function if inspect.isroutine(function) or hasattr(function, "func") else type(function).__call__
    if inspect.iscoroutinefunction(body):
        return _coroutine(watch)
    if inspect.isasyncgenfunction(body):
        return _async_generator(watch)
    return _generator(watch) if inspect.isgeneratorfunction(body) else _plain(watch)


def wrap_in_likeness(watch: Watch) -> Function:
    return wraps(watch.function)(wrap(watch))


def _plain(watch: Watch) -> Function:
    function, tracker, add = watch.function, watch.tracker, watch.meter.add

    def monitored(*args: Any, **kwargs: Any) -> Any:
        attempt = watch.begin((args, kwargs)) if tracker.watchful else None
        began = time()
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            watch.raised(error, attempt, began, (args, kwargs))
            raise
        if type(result) is CoroutineType:  # an async function behind a plain decorator
            return _finish(watch, lambda: result, attempt, (args, kwargs))
        if attempt is None:
            add(began, time())
        else:
            watch.returned(attempt, began)
        return result

    return monitored


def _coroutine(watch: Watch) -> Function:
    async def monitored(*args: Any, **kwargs: Any) -> Any:
        attempt = await watch.begin_async((args, kwargs)) if watch.tracker.watchful else None
        return await _finish(watch, lambda: watch.function(*args, **kwargs), attempt, (args, kwargs))

    return monitored


async def _finish(
    watch: Watch, start: Callable[[], Awaitable[Any]], attempt: Attempt | None, given: Given
) -> Any:
    began = time()
    try:
        result = await start()
    except BaseException as error:
        watch.raised(error, attempt, began, given)
        raise
    watch.returned(attempt, began)
    return result


def _generator(watch: Watch) -> Function:
    def monitored(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        attempt = watch.begin((args, kwargs)) if watch.tracker.watchful else None
        began = time()
        try:
            result = yield from watch.function(*args, **kwargs)
        except BaseException as error:
            watch.raised(error, attempt, began, (args, kwargs))
            raise
        watch.returned(attempt, began)
        return result

    return monitored


def _async_generator(watch: Watch) -> Function:
    async def monitored(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        attempt = await watch.begin_async((args, kwargs)) if watch.tracker.watchful else None
        began = time()
        try:
            inner = watch.function(*args, **kwargs)
            step = inner.asend(None)
            while True:  # what `yield from` would do, if async generators had it
                item = await step
                try:
                    sent = yield item
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as thrown:
                    step = inner.athrow(thrown)
                else:
                    step = inner.asend(sent)
        except StopAsyncIteration:
            watch.returned(attempt, began)
        except BaseException as error:
            watch.raised(error, attempt, began, (args, kwargs))
            raise

    return monitored


def _in_asyncio() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
