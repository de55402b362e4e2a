"""Loading a skill's entry, factory and check, and calling them as the monitor does."""

from __future__ import annotations

import asyncio
import copy
import dis
import importlib
import inspect
from functools import cached_property, reduce
from typing import Any

from . import arguments
from .http_replies import Replies


class NeedsFactory(Exception):
    """An argument is a live object, which nothing supplies."""


def load(name: str) -> Any:
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), importlib.import_module(module))


class Skill:
    def __init__(self, entry: str, factory: str | None = None, check: str | None = None) -> None:
        self._entry, self._factory, self._check = entry, factory, check
        self._loop = asyncio.new_event_loop()
        self.replies = Replies()
        self.given: dict[str, Any] = {}  # the last call's captured arguments, as it left them

    @cached_property
    def function(self) -> Any:
        found = load(self._entry)
        function = getattr(found, "__func__", found)
        while getattr(getattr(function, "__code__", None), "co_name", "") == "monitored":
            function = function.__wrapped__  # or its breaker would trip on the replays
        return function.__get__(found.__self__) if inspect.ismethod(found) else function

    @cached_property
    def check(self) -> Any:
        if self._check:
            return load(self._check)
        return getattr(getattr(load(self._entry), "__reknit_observer__", None), "check", None)

    def rebuilt(self, case: dict[str, Any]) -> dict[str, Any]:
        data = {name: it for name, it in case["args"].items() if name not in case.get("objects", ())}
        return arguments.rebuilt(self.function, copy.deepcopy(data))

    def call(self, case: dict[str, Any]) -> Any:
        with self.replies.serving(case.get("http", [])):
            self.given = self.rebuilt(case)
            result = self._invoke(self.given | self._supplied(case))
            return list(result) if inspect.isgenerator(result) else self._settled(result)

    def verdict(self, result: Any, given: dict[str, Any], case: dict[str, Any]) -> Any:
        """Return what the check says of a result, or the exception that it raises."""
        parameters = inspect.signature(self.function).parameters.values()
        given = {it.name: it.default for it in parameters if it.default is not it.empty} | given
        given |= self._supplied(case)
        first, *others = inspect.signature(self.check).parameters.values()
        takes_all = any(it.kind is it.VAR_KEYWORD for it in others)
        taken = given.keys() - {"self", "cls", first.name} if takes_all else {it.name for it in others}
        try:
            said = self._settled(self.check(result, **{name: given[name] for name in taken if name in given}))
            return said if said is None else bool(said)
        except Exception as error:
            return error

    @property
    def check_only_asserts(self) -> bool:
        """Whether the check's code returns nothing but None, so that None from it is a yes."""
        steps = list(dis.get_instructions(self.check)) if hasattr(self.check, "__code__") else []
        returned = (
            step if step.opname == "RETURN_CONST" else steps[number - 1]
            for number, step in enumerate(steps)
            if step.opname in ("RETURN_VALUE", "RETURN_CONST")
        )
        return bool(steps) and all("CONST" in it.opname and it.argval is None for it in returned)

    def _supplied(self, case: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments that the factory makes. A lone object is for the first that is missing."""
        names = list(inspect.signature(self.function).parameters)
        missing = [*(it for it in names[:1] if it == "self"), *case.get("objects", ())]
        made = self._settled(self._in_the_loop(load(self._factory))) if self._factory else {}
        supplied = made if type(made) is dict else {next(iter([*missing, *names])): made}
        if lacking := [name for name in missing if name not in supplied]:
            raise NeedsFactory(", ".join(lacking))
        return {name: it for name, it in supplied.items() if name in names or name in missing}

    def _in_the_loop(self, factory: Any) -> Any:
        """Call a factory. For an async skill the loop is running, since a session may need it."""

        async def make() -> Any:
            made = factory()
            return await made if inspect.iscoroutine(made) else made

        return make() if inspect.iscoroutinefunction(self.function) else factory()

    def _invoke(self, given: dict[str, Any]) -> Any:
        parameters = inspect.signature(self.function).parameters.values()
        leading = [it.name for it in parameters if it.kind is it.POSITIONAL_ONLY or it.name == "self"]
        return self.function(*[given.pop(name) for name in leading if name in given], **given)

    def _settled(self, result: Any) -> Any:
        async def items() -> list[Any]:
            return [item async for item in result]

        if inspect.iscoroutine(result) or inspect.isasyncgen(result):
            return self._loop.run_until_complete(result if inspect.iscoroutine(result) else items())
        return result
