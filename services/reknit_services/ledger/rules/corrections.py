"""Pairing a caller's rejected call with its next success, and saying what the difference teaches."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from reknit.diagnosis import REDACTED
from reknit.model.calls import Call
from reknit.model.ledger import SkillRecord
from reknit.model.lessons import Rate
from reknit.model.usage_notes import Correction, RejectedCall, Scalar, names_argument
from reknit_services.ledger.rules import argument_forms, stated_reasons
from reknit_services.ledger.rules.occurrences import Occurrence

_WAITING = 16
_WAIT_SECONDS = 600
_ARGUMENTS = 24
_VALUE_LENGTH = 80
_MESSAGE_LENGTH = 600
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9]{0,19}(?:[_-][A-Za-z0-9]{1,16}){0,3}")


def remember(record: SkillRecord, occurrence: Occurrence, error: str, ts: float) -> None:
    """Keep a caller's mistake, in place of its last one with the same error."""
    call = occurrence.call
    if not (arguments := _flattened(call.input_args)):
        return
    new = RejectedCall(
        caller=_caller(call),
        error=error,
        message=(call.error_message or "")[:_MESSAGE_LENGTH],
        arguments=arguments,
        containers=_containers(call.input_args),
        is_malformed=occurrence.diagnosis.kind != "not_found",
        fingerprint=occurrence.fingerprint,
        ts=ts,
    )
    others = [it for it in record.rejected if (it.caller, it.error) != (new.caller, new.error)]
    record.rejected = [*others, new][-_WAITING:]


def is_awaited(record: SkillRecord, call: Call) -> bool:
    return any(it.caller == _caller(call) for it in record.rejected)


def take_success(record: SkillRecord, call: Call, ts: float) -> list[Correction]:
    """Return what a success teaches about its caller's last mistakes. The call must be redacted."""
    own = [it for it in record.rejected if it.caller == _caller(call) and it.ts <= ts]
    record.rejected = [it for it in record.rejected if it not in own]
    return [
        Correction(
            argument=argument,
            text=text,
            error=rejected.error,
            fingerprint=rejected.fingerprint,
            version=call.version,
            before=Rate(record.calls, it.count if (it := record.errors.get(rejected.fingerprint)) else 1),
        )
        for rejected in own
        if ts - rejected.ts <= _WAIT_SECONDS
        for argument, text in _notes(rejected, call.input_args)
    ]


def forget_old(record: SkillRecord) -> None:
    record.rejected = [it for it in record.rejected if record.last_call - it.ts <= _WAIT_SECONDS]


def _caller(call: Call) -> str:
    return f"caller {call.caller}" if call.caller else f"node {call.node or ''}"


def _flattened(arguments: Any) -> dict[str, Scalar]:
    return dict(islice(_leaves(arguments, ()), _ARGUMENTS)) if isinstance(arguments, dict) else {}


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Scalar]]:
    """Yield the plain values under names that are identifiers. A list stands for its first item."""
    if isinstance(value, dict):
        for name, item in value.items() if len(path) < 3 else ():
            if _NAME.fullmatch(name):
                yield from _leaves(item, (*path, name))
    elif isinstance(value, list):
        for item in value[:1]:
            yield from _leaves(item, path)
    elif value is not None:
        yield ".".join(path), value[:_VALUE_LENGTH] if isinstance(value, str) else value


def _containers(arguments: Any) -> dict[str, str]:
    kinds: dict[type, str] = {list: "a list", dict: "an object"}
    given = islice(arguments.items(), _ARGUMENTS) if isinstance(arguments, dict) else ()
    return {name: kinds[type(it)] for name, it in given if type(it) in kinds and _NAME.fullmatch(name)}


def _notes(rejected: RejectedCall, arguments: Any) -> Iterator[tuple[str, str]]:
    """Yield each argument at stake with its note. A reshaped one stands for all that it holds."""
    accepted, containers = _flattened(arguments), _containers(arguments)
    if stated_reasons.is_about_state(rejected.message, rejected.arguments):
        return
    before, after = ({path.partition(".")[0] for path in it} for it in (rejected.arguments, accepted))
    reshaped = sorted(
        name for name in before & after if rejected.containers.get(name) != containers.get(name)
    )
    for name in reshaped:
        if names_argument(rejected.message, name) or not any(
            names_argument(rejected.message, it) for it in before
        ):
            plain = "one comma-separated string" if "," in str(accepted.get(name)) else "a single value"
            was = rejected.containers.get(name, "a single value")
            yield name, f"Pass {name} as {containers.get(name, plain)}, not {was}."
    for argument in _at_stake(rejected, accepted):
        if argument.partition(".")[0] not in reshaped and (text := _note(argument, rejected, accepted)):
            yield argument, text


def _at_stake(rejected: RejectedCall, accepted: dict[str, Scalar]) -> list[str]:
    """Return the changed arguments that the error names or quotes, or else the only one that changed."""
    old, message = rejected.arguments, rejected.message
    changed = [name for name in old | accepted if repr(old.get(name)) != repr(accepted.get(name))]
    named = [name for name in changed if names_argument(message, name)]
    quoted = [name for name in changed if len(value := str(old.get(name, ""))) > 2 and value in message]
    is_about_another = any(names_argument(message, name) for name in old)
    return named or quoted or (changed if len(changed) == 1 and not is_about_another else [])


def _note(argument: str, rejected: RejectedCall, accepted: dict[str, Scalar]) -> str | None:
    old, new, message = rejected.arguments.get(argument), accepted.get(argument), rejected.message
    if REDACTED in f"{old} {new}" or not accepted:
        return None
    if not (rejected.is_malformed or argument_forms.is_the_same_value(argument, old, new, message)):
        return None
    if new is None:
        is_unwanted = re.search(
            r"(?i)unexpected|unknown (?:arg|field|param)|not (?:permit|allow|support)", message
        )
        return (
            f"Leave out {argument}." if is_unwanted and str(old) not in message.split("[type=")[0] else None
        )
    if old is None:
        return f"Always pass {argument}." if names_argument(message, argument) else None
    if listed := stated_reasons.choices(message, argument, old, new):
        return f"Pass {argument} as one of: {', '.join(listed)}."
    form = argument_forms.describe_change(argument, old, new, message)
    reason = stated_reasons.constraint(message, argument, old)
    if form:
        return f'Pass {argument} as {form} ("{reason}").' if reason else f"Pass {argument} as {form}."
    return (
        f'The tool says of {argument}: "{reason}".' if reason and names_argument(message, argument) else None
    )
