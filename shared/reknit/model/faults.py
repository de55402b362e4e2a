"""Revising whose fault an error is, by how the skill's other calls went. The ledger and clients share it."""

from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from reknit.diagnosis import Basis, Blame, Fault, Kind, fingerprint
from reknit.diagnosis.fault import without_values
from reknit.model.calls import Call
from reknit.model.failure_window import Failures
from reknit.util import codec

_REVISABLE = ("rejection", "conflict", "sandbox", "unclear", "doubtful", "declared")

_KEY_DIGITS = 6  # hex digits: enough to tell inputs apart, and too few to confirm a guess at a secret
_INPUTS_KEPT = 256
_REJECTIONS_KEPT = 32
_ERRORS_KEPT = 20

_LOST_INPUTS = 8  # rejections of inputs that used to work, times how many such inputs there are
_MANY_CALLERS = 3
_MANY_ATTEMPTS = 8
_REGRESSIONS = 3
_CORRECTIONS = 2
_HANGS_AGAIN = 2


def input_key(arguments: Any) -> str:
    """Return a short hash that stands for an input, or "" if the input is not known."""
    return "" if arguments is None else sha256(codec.canonical(arguments)).hexdigest()[:_KEY_DIGITS]


def rejection_key(call: Call, found: str, first: Blame) -> str:
    """Return what is the same for every rejection of one sort, whichever value it repeats.

    A fingerprint is made without the input, so it may take such a value for the name of a field.
    """
    error_type, message, _ = call.error
    rest = without_values(message, call.input_args) if first.basis in _REVISABLE else message
    return found if message.startswith(rest) else fingerprint("", error_type, rest)


def ruled(fault: Fault, first: Blame) -> Blame:
    """Return the verdict on an error whose fault an operator has stated."""
    basis: dict[Fault, Basis] = {"caller": "declared", "skill": "bug", "dependency": "outage"}
    is_denial = fault == "dependency" and first.basis == "access"
    return Blame(fault, "an operator's ruling", "access" if is_denial else basis[fault])


def assume_rejection(first: Blame) -> Blame:
    """Return the verdict on an error of a skill that works on other inputs."""
    if first.basis != "doubtful":
        return first
    return Blame("caller", "it refused this input on purpose, and works on others", "rejection")


class Origin(NamedTuple):
    """Where a call came from, and what it was given."""

    node: str
    caller: str  # empty if the call named none
    input: str  # its `input_key`
    version: str | None
    ts: float


class RejectedInput(msgspec.Struct, array_like=True):
    """One caller's failed calls with one input."""

    node: str
    caller: str
    input: str  # empty unless all of the input is known
    error: str  # its `rejection_key`
    not_found: bool
    worked: str  # the input, if it has succeeded before
    ts: float
    count: int = 0
    uncounted: int = 0  # how many of those the breaker has let pass as the caller's mistakes
    overtaken: bool = False  # the skill has since succeeded on another node
    is_turned: bool = False


class Judgement(NamedTuple):
    blame: Blame
    repeats: int = 1  # how often this caller has now made this very call
    earlier: tuple[Failures, ...] = ()  # recent ones that were put down to callers, and now count
    is_shared: bool = False  # the verdict rests on more than one caller
    is_false_elsewhere: bool = False  # the same rejection stands disproved on another node or version


class CallHistory(msgspec.Struct, omit_defaults=True):
    """What one skill's recent calls show about whose fault its errors are, in a fixed amount of room."""

    has_worked: bool = False
    version: str | None = None  # of the last success
    worked: str = ""  # the keys of inputs that succeeded on that version, oldest first
    worked_earlier: str = ""  # and on those before it
    worked_again: str = ""  # those that succeeded more than once, and so are not used up by succeeding
    rejections: list[RejectedInput] = []  # since the last success on each one's node
    corrections: dict[str, int] = {}  # by error: how often a caller then succeeded with other arguments
    regressions: dict[str, list[str]] = {}  # by error and version: inputs that only an earlier one accepted
    hung: dict[str, bool] = {}  # inputs that hit the time limit, and whether another has succeeded since
    hangs_again: int = 0

    def succeeded(self, call: Origin) -> None:
        self.has_worked = True
        if call.version and call.version != self.version:
            self.worked_earlier = _remember(self.worked_earlier, self.worked)
            self.version, self.worked = call.version, ""
        if call.input and not _holds(self.worked, call.input):
            self.worked = _remember(self.worked, call.input)
        elif call.input and not _holds(self.worked_again, call.input):
            self.worked_again = _remember(self.worked_again, call.input)
        if self.rejections:
            self._clear_rejections(call)
        if call.input in self.hung:
            self.hung, self.hangs_again = {}, 0
        elif self.hung:
            self.hung = dict.fromkeys(self.hung, True)

    def judge(
        self,
        call: Origin,
        error: str,
        first: Blame,
        kind: Kind,
        *,
        window_seconds: float,
        is_whole: bool = True,
        worked_before: bool = False,
    ) -> Judgement:
        """Take in a failure, and return whose fault it is. `first` is what the call shows by itself."""
        worked_before = worked_before or self.has_worked_on(call.input)
        if first.basis == "hang":
            return Judgement(self._judge_hang(call, first, worked_before))
        if first.basis not in _REVISABLE:
            return Judgement(first)

        is_evidence = first.basis not in ("conflict", "declared")
        not_found, worked = is_evidence and kind == "not_found", call.input * (is_evidence and worked_before)
        seen = RejectedInput(call.node, call.caller, call.input * is_whole, error, not_found, worked, call.ts)
        rejection = self._add(seen)
        if first.basis == "declared":
            return Judgement(first, rejection.count)
        runs, turned = self._runs(rejection), None
        if first.fault == "skill" and self.corrections.get(error, 0) >= _CORRECTIONS:
            first = Blame("caller", "callers that changed their arguments then succeeded", "rejection")
        elif first.basis == "doubtful" and self.has_worked and not any(it.worked for it in runs[0]):
            first = assume_rejection(first)
            if len(runs[0]) >= _MANY_ATTEMPTS:
                turned = Blame("skill", "it gives the same unexplained error for every input", "turned")
        elif first.fault == "skill":
            return Judgement(first)
        turned = turned or self._overturn(call, first, kind, rejection, runs)
        if turned is None:
            rejection.uncounted += 1
            return Judgement(first, rejection.count, is_false_elsewhere=self._is_overturned(error))
        rejection.is_turned = True
        run, oldest = max(runs, key=len), call.ts - window_seconds
        earlier = tuple((each.ts, each.uncounted) for each in run if each.uncounted and each.ts >= oldest)
        for each in run:
            each.uncounted = 0
        return Judgement(turned, earlier=earlier, is_shared=len(set(map(_who, run))) > 1)

    def _is_overturned(self, error: str) -> bool:
        """Return whether the evidence that turned the verdict on an error still stands, on any node."""
        has_regressed = len(self.regressions.get(f"{error} {self.version}", ())) >= _REGRESSIONS
        return has_regressed or any(it.error == error and it.is_turned for it in self.rejections)

    def has_worked_on(self, key: str) -> bool:
        return _holds(self.worked, key) or _holds(self.worked_earlier, key)

    def _clear_rejections(self, call: Origin) -> None:
        before = [each for each in self.rejections if each.ts <= call.ts]  # successes can arrive late
        own = [each for each in before if _who(each) == _who(call)]
        if own and call.input and own[-1].input not in ("", call.input):
            _put(self.corrections, own[-1].error, self.corrections.get(own[-1].error, 0) + 1)
        for each in before:
            each.overtaken = True
            if each.node == call.node or _who(each) == _who(call):
                self.rejections.remove(each)

    def _add(self, rejection: RejectedInput) -> RejectedInput:
        ts = rejection.ts
        for each in self.rejections if rejection.input else ():
            if (_who(each), each.input, each.error) == (_who(rejection), rejection.input, rejection.error):
                self.rejections.remove(rejection := each)
                break
        rejection.count, rejection.ts, rejection.overtaken = rejection.count + 1, ts, False
        self.rejections = [*self.rejections, rejection][-_REJECTIONS_KEPT:]
        return rejection

    def _runs(self, latest: RejectedInput) -> tuple[list[RejectedInput], list[RejectedInput]]:
        """Return the rejections like this one with no success between them: on its node, and anywhere."""
        alike = [it for it in self.rejections if it.error == latest.error or it.not_found & latest.not_found]
        return [it for it in alike if it.node == latest.node], [it for it in alike if not it.overtaken]

    def _overturn(
        self,
        call: Origin,
        first: Blame,
        kind: Kind,
        latest: RejectedInput,
        runs: tuple[list[RejectedInput], ...],
    ) -> Blame | None:
        """Return another verdict, if the evidence shows that the rejection is false."""
        if first.basis == "rejection" and kind == "bad_input" and self._has_regressed(call, latest.error):
            return Blame("skill", "this version rejects inputs that an earlier one accepted", "turned")
        is_a_likely_slip = not latest.not_found and (latest.error in self.corrections or not self.has_worked)
        if any(map(self._has_lost_inputs, runs)):
            reason = "inputs that used to work are now rejected"
        elif first.basis != "sandbox" and any(_has_many_callers(run, is_a_likely_slip) for run in runs):
            reason = "many callers get nothing but this rejection"
        else:
            return None
        is_the_same_code = self.has_worked and call.version in (None, self.version)
        return Blame("dependency" if is_the_same_code else "skill", reason, "turned")

    def _has_lost_inputs(self, run: list[RejectedInput]) -> bool:
        lost = [each for each in run if each.worked]
        if len(lost) == 1 and not _holds(self.worked_again, lost[0].worked):
            return False  # one caller is stuck on what it has already done, such as deleting a file
        return sum(each.count for each in lost) * len({each.worked for each in lost}) >= _LOST_INPUTS

    def _has_regressed(self, call: Origin, error: str) -> bool:
        is_current = call.version == self.version
        earlier, current = (self.worked_earlier, self.worked) if is_current else (self.worked, "")
        key = f"{error} {call.version}"
        inputs = self.regressions.get(key, [])
        if call.version and _holds(earlier, call.input) and not _holds(current, call.input):
            inputs = list(dict.fromkeys([*inputs, call.input]))[:_REGRESSIONS]
            _put(self.regressions, key, inputs)
        return len(inputs) >= _REGRESSIONS

    def _judge_hang(self, call: Origin, first: Blame, worked_before: bool) -> Blame:
        if call.input and not worked_before:
            self.hangs_again += self.hung.get(call.input, False)
            _put(self.hung, call.input, self.hung.get(call.input, False))
        if self.hangs_again < _HANGS_AGAIN:
            return first
        return Blame("skill", "it hangs on the same inputs each time, while others succeed", "bug")


def _has_many_callers(run: list[RejectedInput], is_a_likely_slip: bool) -> bool:
    """Return whether enough callers got a rejection. A likely slip takes twice the evidence."""
    return len(run) >= _MANY_ATTEMPTS * (1 + is_a_likely_slip) and len(set(map(_who, run))) >= _MANY_CALLERS


def _who(call: Origin | RejectedInput) -> tuple[str, str]:
    return (call.caller, "") if call.caller else ("", call.node)


def _holds(keys: str, key: str) -> bool:
    return bool(key) and f"{key} " in keys


def _remember(keys: str, more: str) -> str:
    return f"{keys}{more.strip()} ".lstrip()[-_INPUTS_KEPT * (_KEY_DIGITS + 1) :] if more else keys


def _put(entries: dict[str, Any], key: str, value: Any) -> None:
    """Set an entry as the newest, and drop the oldest if there are too many."""
    entries.pop(key, None)
    entries[key] = value
    if len(entries) > _ERRORS_KEPT:
        del entries[next(iter(entries))]
