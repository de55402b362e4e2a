"""Captured inputs: which may be replayed, and how the skill answered them before the change."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from reknit.model.calls import Exchange
from reknit.model.ledger import Input
from reknit.settings import SkillSettings

_SHELL_SYNTAX = re.compile(r"""'[^']*'|"[^"$`]*"|([|&;<>$`*?~(\n])""")
_INTERPRETER = re.compile(r"(python)[\d.]*|(node)(?:js)?|(?:ba|da|z)?(sh)")


class Invocation(NamedTuple):
    arguments: list[str]  # those past the operator's command
    stdin: str


class Answer(msgspec.Struct, kw_only=True):
    """What came of one replay."""

    value: str | None = None  # None if it failed
    digest: str = ""  # of the whole value
    error: str = ""  # redacted, like the next two
    traceback: str = ""
    stderr: str = ""
    fingerprints: list[str] = []  # one for each way in which a publisher may have described the error
    unrecorded: bool = False  # it made a request that was not recorded, so it neither passed nor failed
    lacks: str = ""  # the arguments that a factory must supply
    typed: bool = False  # an argument was rebuilt as more than JSON
    packed: str = ""  # the whole result, for the skill's check; it is not redacted, and never stored
    accepted: bool | None = None  # by that check, if it could say
    blind: bool = False  # the check accepts anything

    @property
    def ok(self) -> bool:
        return self.value is not None


class Case(msgspec.Struct):
    """A captured input, and how the unchanged code answered it."""

    args: Any
    answer: Answer = msgspec.field(default_factory=Answer)
    steady: bool = True  # until the unchanged code is seen to answer otherwise
    objects: tuple[str, ...] = ()
    http: tuple[Exchange, ...] = ()
    expected: str | None = None  # the result that a person gave

    @classmethod
    def of(cls, given: Input) -> "Case":
        return cls(given.args, objects=given.objects, http=given.http)

    def is_for(self, given: Input) -> bool:
        return (self.args, self.http) == (given.args, given.http)


class Baseline(msgspec.Struct, kw_only=True):
    unreplayable: str | None = None  # why
    shown: list[Any] = []  # the failing inputs that the coder sees
    withheld: list[Any] = []
    error: str
    traceback: str
    flaky: bool = False
    failures: list[Case] = []  # `shown` and `withheld` in full, if they were replayed
    samples: list[Case] = []  # inputs that worked
    exchanges: list[Exchange] = []  # for the coder: the last of each input that it sees
    places: dict[str, set[str]] = {}  # the files and functions that the error passed through

    def __post_init__(self) -> None:
        if not (self.failures or self.unreplayable):  # the first release stored only the arguments
            self.failures = [Case(args, Answer(error=self.error)) for args in (*self.shown, *self.withheld)]


def obstacle(skill: SkillSettings) -> str | None:
    if not skill.replay:
        return "the skill's settings lack `replay = true`"
    return None if skill.entry or skill.command else "the skill's settings have no `entry` or `command`"


def usable(skill: SkillSettings, captured: Iterable[Input]) -> list[Case]:
    """Return the inputs that the skill's settings can run, each once however it was spelled."""
    found: dict[str, Case] = {}
    for each in captured:
        call = each.args if skill.entry else invocation(skill.command or [], each.args)
        if isinstance(call, dict if skill.entry else Invocation) and each.is_usable:
            found.setdefault(
                json.dumps([call, *(it.body for it in each.http)], sort_keys=True), Case.of(each)
            )
    return list(found.values())


def invocation(command: Sequence[str], args: Any) -> Invocation | None:
    """Return how to run an input. It supplies only arguments and stdin, to the operator's own command."""
    if isinstance(args, list):
        args = {"args": args}
    if not isinstance(args, dict):
        return None
    if args and args.keys().isdisjoint(("command", "args", "argv", "stdin")):
        return Invocation([], json.dumps(args))
    stdin, words = args.get("stdin") or "", _words(args.get("command") or args.get("argv") or command)
    more = args.get("args") or []
    if words is None or not isinstance(stdin, str) or not isinstance(more, list):
        return None
    if not all(type(word) in (str, int, float) for word in more):
        return None
    ours, theirs = list(map(_program, command)), list(map(_program, words))
    scripts = [ours[1:]] if len(ours) > 1 and ours[0] in ("python", "node", "sh") else []  # run by its #!
    for lead in (ours, *scripts):
        if theirs[: len(lead)] == lead:
            return Invocation([*words[len(lead) :], *map(str, more)], stdin)
    return None


def _words(command: Any) -> Sequence[str] | None:
    if isinstance(command, str):
        try:
            return None if any(it[1] for it in _SHELL_SYNTAX.finditer(command)) else shlex.split(command)
        except ValueError:
            return None
    return command if isinstance(command, list) and all(isinstance(it, str) for it in command) else None


def _program(word: str) -> str:
    """Return a program's plain name: `/usr/bin/python3.12` is `python`, and `bash` is `sh`."""
    name = posixpath.basename(word)
    return next(filter(None, found.groups())) if (found := _INTERPRETER.fullmatch(name)) else name


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    else:
        yield value


def split(failing: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Divide inputs into those to show the coder and those to withhold."""
    shown = (len(failing) + 1) // 2
    return list(failing[:shown]), list(failing[shown:])
