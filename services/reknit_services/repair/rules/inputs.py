"""Captured inputs: which may be replayed, and how the skill answered them before the change."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from reknit.settings import SkillSettings

_SHELL_SYNTAX = re.compile(r"""'[^']*'|"[^"$`]*"|([|&;<>$`*?~(\n])""")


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
    fingerprint: str | None = None

    @property
    def ok(self) -> bool:
        return self.value is not None


class Sample(msgspec.Struct):
    args: Any
    answer: Answer
    steady: bool  # it gave the same answer twice


class Baseline(msgspec.Struct, kw_only=True):
    unreplayable: str | None = None  # why
    shown: list[Any] = []  # the failing inputs that the coder sees
    withheld: list[Any] = []
    error: str
    traceback: str
    advice: str
    flaky: bool = False
    samples: list[Sample] = []


def obstacle(skill: SkillSettings) -> str | None:
    if not skill.replay:
        return "the skill's settings lack `replay = true`"
    return None if skill.entry or skill.command else "the skill's settings have no `entry` or `command`"


def is_usable(skill: SkillSettings, args: Any) -> bool:
    return isinstance(args, dict) if skill.entry else invocation(skill.command or [], args) is not None


def invocation(command: Sequence[str], args: Any) -> Invocation | None:
    """An event supplies only arguments and stdin, and only if it ran the operator's command."""
    if not isinstance(args, dict) or not isinstance(stdin := args.get("stdin") or "", str):
        return None
    words = args.get("command", command)
    if isinstance(words, str):
        if any(match[1] for match in _SHELL_SYNTAX.finditer(words)):
            return None
        try:
            words = shlex.split(words)
        except ValueError:
            return None
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        return None
    if list(map(posixpath.basename, words[: len(command)])) != list(map(posixpath.basename, command)):
        return None
    return Invocation(words[len(command) :], stdin)


def split(failing: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Those to show the coder, and those to withhold."""
    shown = (len(failing) + 1) // 2
    return list(failing[:shown]), list(failing[shown:])
