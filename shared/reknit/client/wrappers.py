"""Wrapping each kind of callable so that it behaves as before, and its calls are recorded."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import CoroutineType
from typing import Any

from reknit.client import error_results, http_recording
from reknit.client.call_outcome import CallObserver, Function, RawArguments
from reknit.client.recorder import RecordedCall
from reknit.util import times


def wrap(observer: CallObserver) -> Function:
    function = observer.function
    body = function if inspect.isroutine(function) or hasattr(function, "func") else type(function).__call__
    if inspect.iscoroutinefunction(body):
        return _coroutine(observer)
    is_a_generator = inspect.isasyncgenfunction(body) or inspect.isgeneratorfunction(body)
    if observer.check and is_a_generator:
        raise TypeError("check= needs a function with one result, and this is a generator")
    if inspect.iscoroutinefunction(observer.check):
        raise TypeError("an async check needs an async function")
    if inspect.isasyncgenfunction(body):
        return _async_generator(observer)
    return _generator(observer) if is_a_generator else _plain(observer)


def _plain(observer: CallObserver) -> Function:
    function, recorder, add = observer.function, observer.recorder, observer.meter.add
    readers, is_checked = error_results.READERS, observer.check is not None

    def monitored(*args: Any, **kwargs: Any) -> Any:
        if recorder.inspects_calls:
            return _inspected(observer, (args, kwargs))
        began = times.now()
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            observer.record_exception(error, None, began, (args, kwargs))
            raise
        if (kind := type(result)) is CoroutineType:  # an async function behind a plain decorator
            return _finish(observer, lambda: result, None, (args, kwargs))
        try:
            is_plain = not is_checked and not ((read := readers[kind]) and read(result))
        except Exception:
            is_plain = False
        if is_plain:
            add(began, times.now())
        else:
            observer.record_result(result, None, began, (args, kwargs))
        return result

    return monitored


def _inspected(observer: CallObserver, inputs: RawArguments) -> Any:
    """Make a call that is recorded singly."""
    attempt = observer.begin(inputs)
    began = times.now()
    try:
        if attempt.http is None:
            result = observer.function(*inputs[0], **inputs[1])
        else:
            with http_recording.into(attempt.http):
                result = observer.function(*inputs[0], **inputs[1])
    except BaseException as error:
        observer.record_exception(error, attempt, began, inputs)
        raise
    if type(result) is CoroutineType:
        return _finish(observer, lambda: result, attempt, inputs)
    observer.record_result(result, attempt, began, inputs)
    return result


def _coroutine(observer: CallObserver) -> Function:
    async def monitored(*args: Any, **kwargs: Any) -> Any:
        attempt = await observer.begin_async((args, kwargs)) if observer.recorder.inspects_calls else None
        return await _finish(observer, lambda: observer.function(*args, **kwargs), attempt, (args, kwargs))

    return monitored


async def _finish(
    observer: CallObserver,
    start: Callable[[], Awaitable[Any]],
    attempt: RecordedCall | None,
    inputs: RawArguments,
) -> Any:
    began = times.now()
    try:
        if attempt is None or attempt.http is None:
            result = await start()
        else:
            with http_recording.into(attempt.http):
                result = await start()
    except BaseException as error:
        observer.record_exception(error, attempt, began, inputs)
        raise
    await observer.record_result_async(result, attempt, began, inputs)
    return result


def _generator(observer: CallObserver) -> Function:
    def monitored(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        attempt = observer.begin((args, kwargs)) if observer.recorder.inspects_calls else None
        began = times.now()
        try:
            result = yield from observer.function(*args, **kwargs)
        except BaseException as error:
            observer.record_exception(error, attempt, began, (args, kwargs))
            raise
        observer.record_success(attempt, began)
        return result

    return monitored


def _async_generator(observer: CallObserver) -> Function:
    async def monitored(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        attempt = await observer.begin_async((args, kwargs)) if observer.recorder.inspects_calls else None
        began = resumed = times.now()
        try:
            inner = observer.function(*args, **kwargs)
            step = inner.asend(None)
            while True:  # what `yield from` would do, if async generators had it
                resumed = times.now()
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
            observer.record_success(attempt, began)
        except BaseException as error:
            observer.record_exception(error, attempt, began, (args, kwargs), resumed)
            raise

    return monitored
