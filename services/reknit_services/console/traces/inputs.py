"""Redacting the calls of an export, and choosing the successes whose arguments are worth that work.

As in the Python client, those are the first ones, then one a second, and any that says something of a
failure: the next by the same caller, or one with the same arguments.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from reknit.diagnosis import Redactor
from reknit.model.calls import Call
from reknit.model.scrub import scrub
from reknit.settings import Settings
from reknit.util import codec, times
from reknit_services.common.otlp.reader import Reading

_FIRST_KEPT = 256
_FAILURES_AWAITED = 100
_SKILLS_REMEMBERED = 4096


@dataclass
class _Skill:
    allowance: float = _FIRST_KEPT
    topped_up: float = field(default_factory=lambda: times.now())
    callers: deque[int] = field(default_factory=lambda: deque(maxlen=_FAILURES_AWAITED))
    inputs: deque[int] = field(default_factory=lambda: deque(maxlen=_FAILURES_AWAITED))

    def wants_input(self, call: Call, now: float) -> bool:
        if call.ok and not self.callers and not self.inputs:
            return self._is_allowed(now)
        caller, arguments = hash((call.node, call.caller)), hash(codec.canonical(call.input_args))
        if not call.ok:
            self.callers.append(caller)
            self.inputs.append(arguments)
            return True
        is_evidence = _discard(self.callers, caller) | _discard(self.inputs, arguments)
        return is_evidence or self._is_allowed(now)

    def _is_allowed(self, now: float) -> bool:
        self.allowance = min(self.allowance + max(now - self.topped_up, 0), _FIRST_KEPT)
        is_allowed, self.topped_up = self.allowance >= 1, now
        self.allowance -= is_allowed
        return is_allowed


class InputKeeper:
    def __init__(self) -> None:
        self._skill = lru_cache(_SKILLS_REMEMBERED)(lambda *_key: _Skill())

    def redact(self, readings: Iterable[Reading], settings: Settings, redactor: Redactor) -> None:
        """Make each call fit to be stored, in place."""
        now = times.now()
        for reading in readings:
            if not isinstance(call := reading.body, Call) or (call.ok and call.input_args is None):
                continue
            if self._skill(reading.name, call.project, call.env).wants_input(call, now):
                scrub(call, redactor, keep_input=settings.for_skill(reading.name).capture_inputs)
            else:
                call.input_args, call.replayable = None, True


def _discard(items: deque[int], item: int) -> bool:
    if is_there := item in items:
        items.remove(item)
    return is_there
