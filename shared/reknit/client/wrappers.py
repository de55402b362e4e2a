"""Wrapping each kind of callable so that it behaves as before, and its calls are recorded."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import wraps
from time import time
from types import CoroutineType
from typing import Any

from reknit.client import error_results
from reknit.client.call_outcome import CallObserver, Function, Given
from reknit.client.recorder import RecordedCall


def wrap(watch: CallObserver) -> Function:
    function = watch.function
    body = function if inspect.isroutine(function) or hasattr(function, "func") else type(function).__call__
    if inspect.iscoroutinefunction(body):
        return _coroutine(watch)
    is_a_generator = inspect.isasyncgenfunction(body) or inspect.isgeneratorfunction(body)
    if watch.check and is_a_generator:
        raise TypeError("check= needs a function with one result, and this is a generator")
    if inspect.iscoroutinefunction(watch.check):
        raise TypeError("an async check needs an async function")
    if inspect.isasyncgenfunction(body):
        return _async_generator(watch)
    return _generator(watch) if is_a_generator else _plain(watch)


def wrap_in_likeness(watch: CallObserver) -> Function:
    return wraps(watch.function)(wrap(watch))


def _plain(watch: CallObserver) -> Function:
    function, tracker, add = watch.function, watch.tracker, watch.meter.add
    readers, is_checked = error_results.READERS, watch.check is not None

    def monitored(*args: Any, **kwargs: Any) -> Any:
        attempt = watch.begin((args, kwargs)) if tracker.watchful else None
        began = time()
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            watch.raised(error, attempt, began, (args, kwargs))
            raise
        if (kind := type(result)) is CoroutineType:  # an async function behind a plain decorator
            return _finish(watch, lambda: result, attempt, (args, kwargs))
        try:
            is_plain = attempt is None and not is_checked and not ((read := readers[kind]) and read(result))
        except Exception:
            is_plain = False
        if is_plain:
            add(began, time())
        else:
            watch.judge(result, attempt, began, (args, kwargs))
        return result

    return monitored


def _coroutine(watch: CallObserver) -> Function:
    async def monitored(*args: Any, **kwargs: Any) -> Any:
        attempt = await watch.begin_async((args, kwargs)) if watch.tracker.watchful else None
        return await _finish(watch, lambda: watch.function(*args, **kwargs), attempt, (args, kwargs))

    return monitored


async def _finish(
    watch: CallObserver, start: Callable[[], Awaitable[Any]], attempt: RecordedCall | None, given: Given
) -> Any:
    began = time()
    try:
        result = await start()
    except BaseException as error:
        watch.raised(error, attempt, began, given)
        raise
    await watch.judge_async(result, attempt, began, given)
    return result


def _generator(watch: CallObserver) -> Function:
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


def _async_generator(watch: CallObserver) -> Function:
    async def monitored(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        attempt = await watch.begin_async((args, kwargs)) if watch.tracker.watchful else None
        began = resumed = time()
        try:
            inner = watch.function(*args, **kwargs)
            step = inner.asend(None)
            while True:  # what `yield from` would do, if async generators had it
                resumed = time()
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
            watch.raised(error, attempt, began, (args, kwargs), resumed)
            raise

    return monitored
