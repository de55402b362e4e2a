"""What earlier imports have added, so that a file that has grown or overlaps another adds only what is new.

A call with a time is known by its content. Calls without one may be alike and yet distinct, so they
are known only if the file begins with all those of an earlier file. A ledger adds its increase.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from reknit.bus import Bus, buckets
from reknit.model.calls import Call
from reknit.model.places import Bucket, Key
from reknit.util import codec
from reknit_services.tools.importer.call_files import CallFile

IMPORTS = Bucket("imports")  # lists of marks under `marks`, and a `Totals` for each skill under `totals`

_SUCCESSES, _UNLISTED = "successes", "unlisted "


class Totals(msgspec.Struct):
    """One skill's counts in a ledger, as they were when it was last imported."""

    origin: str  # a hash of where the file was
    skill: str
    counts: dict[str, int]  # of the successes, each error, and the failures that are not listed

    @property
    def failures(self) -> int:
        return sum(self.counts.values()) - self.counts.get(_SUCCESSES, 0)


@dataclass
class ImportPlan:
    """What to send, and what to remember once it is sent."""

    calls: list[tuple[Call, str | None]] = field(default_factory=list)  # each with its mark, if it has one
    marks: list[str] = field(default_factory=list)  # of the file as a whole
    totals: list[Totals] = field(default_factory=list)


async def marks(bus: Bus) -> set[str]:
    stored = (await buckets.scan(bus, IMPORTS, "marks")).values()
    return {mark for data in stored for mark in msgspec.json.decode(data, type=list[str])}


async def plan(bus: Bus, file: CallFile, origin: str) -> ImportPlan:
    known = await marks(bus)
    if not file.is_totals:
        return _new_calls(file.calls, known)
    earlier = [codec.decode(data, Totals) for data in (await buckets.scan(bus, IMPORTS, "totals")).values()]
    return _increase(file.calls, known, earlier, _mark(origin))


async def remember(bus: Bus, new: Iterable[str | None], totals: Iterable[Totals] = ()) -> None:
    records: dict[Key, object] = {("totals", _mark(it.origin, it.skill)): it for it in totals}
    if listed := list(filter(None, new)):
        records["marks", _mark(listed)] = listed
    for key, record in records.items():
        await bus.store(IMPORTS.subject(key), codec.encode(record))


def _mark(*parts: object) -> str:
    """Hash some parts into a mark. Marks are stored, so this is part of the stored format."""
    return sha256(codec.canonical(parts)).hexdigest()[:16]


def _content(call: Call) -> str:
    """Return a call's mark, without the number that it was given for being in this file."""
    unnumbered = replace(call, producer=None, seq=None) if _is_numbered_by_us(call) else call
    untraced = replace(unnumbered, trace_id=None)  # which the first release did not read
    return _mark(json.loads(codec.encode(untraced), parse_int=float))  # pandas saves 3 as 3.0


def _is_numbered_by_us(call: Call) -> bool:
    return (call.producer or "").startswith("import-")


def _new_calls(calls: Sequence[Call], known: Collection[str]) -> ImportPlan:
    alike: Counter[str] = Counter()
    marked: list[tuple[Call, str | None]] = []
    so_far, known_until = "", 0
    for call in calls:
        content = _content(call)
        if call.ts is None and _is_numbered_by_us(call):
            marked.append((call, None))
            so_far = _mark(so_far, content)
            known_until = len(marked) if so_far in known else known_until
        else:
            alike[content] += _is_numbered_by_us(call)  # with a publisher's number, a repeat is one call
            marked.append((call, _mark(content, alike[content])))
    new = [
        (call, mark)
        for place, (call, mark) in enumerate(marked)
        if (mark not in known if mark else place >= known_until)
    ]
    return ImportPlan(new, [so_far])


def _increase(
    calls: Sequence[Call], known: Collection[str], earlier: Sequence[Totals], origin: str
) -> ImportPlan:
    by_skill: dict[str, dict[str, Call]] = defaultdict(dict)
    for call in calls:
        own, kind = by_skill[call.skill or ""], _kind(call)
        own[f"{kind} {len(own)}" if kind in own else kind] = call
    snapshots: dict[str, list[Totals]] = defaultdict(list)
    for totals in earlier:
        snapshots[totals.skill].append(totals)

    planned = ImportPlan(marks=[_mark("ledger", list(map(_content, calls)))])
    for skill, own in by_skill.items():
        now = Totals(origin, skill, {kind: call.count for kind, call in own.items()})
        planned.totals.append(now)
        candidates = [Totals(origin, skill, {}), *(it for it in snapshots[skill] if _has_grown(it, now))]
        before = max(candidates, key=lambda it: sum(it.counts.values()))
        failures = now.failures - before.failures  # an error that was pruned has only become unlisted
        for kind, call in own.items() if planned.marks[0] not in known else ():
            more = call.count - before.counts.get(kind, 0)
            if not call.ok:
                more = min(more, failures)
                failures -= max(more, 0)
            if more > 0:
                planned.calls.append((replace(call, count=more), None))
    return planned


def _kind(call: Call) -> str:
    if call.ok or call.unlisted:
        return _SUCCESSES if call.ok else f"{_UNLISTED}{call.unlisted}"
    if call.first_ts:
        return f"dated {_mark(call.error_type, call.first_ts)}"
    return f"error {_mark(call.error_type, call.error_message)}"


def _has_grown(before: Totals, now: Totals) -> bool:
    """Return whether these are one ledger at two times, and not the ledgers of two machines."""
    if now.failures < before.failures or now.counts.get(_SUCCESSES, 0) < before.counts.get(_SUCCESSES, 0):
        return False
    shared = {kind.partition(" ")[0] for kind in before.counts.keys() & now.counts.keys()}
    unlisted = sum(count for kind, count in now.counts.items() if kind.startswith(_UNLISTED))
    return "dated" in shared or (
        before.origin == now.origin and ("error" in shared or unlisted >= before.failures)
    )
