"""A call's input, as the names and values that an error about it would repeat."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

from reknit.diagnosis.quoted_data import as_words
from reknit.diagnosis.regex import compiled, words

READ = 1000  # characters of a message
_VALUES = 200

_INTERPRETER = r"(?:^|/)(?:python[\d.]*|node|(?:ba|z)?sh|ruby|perl|php|uv|npx|deno|bun|java)$"
_SCRIPT = r"\.(?:py|[cm]?[jt]s|sh|bash|rb|pl|php|jar)$"
_CODE_ARGUMENTS = words("sql expression expr formula code script statement")
_SQL = r"(?is)\s*(?:sele\w+ .*\bfro?m |with \w+ as \(|insert into |update \w+ set |delete from )"


class InputWords(NamedTuple):
    """The words of a call's input that an error about it would repeat."""

    names: frozenset[str] = frozenset()
    values: tuple[str, ...] = ()
    script: str = ""
    is_known: bool = False
    code: str = ""  # a query, formula or program that the skill is to run
    shell_line: Any = None

    @classmethod
    def of(cls, arguments: Any) -> "InputWords":
        if arguments is None:
            return cls()
        script = ""
        line = arguments.get("command") or arguments.get("cmd") if isinstance(arguments, dict) else None
        if isinstance(arguments, dict) and "command" in arguments and {*arguments} <= {"command", "stdin"}:
            script, rest = _command_line(arguments["command"])
            arguments = [*rest, *filter(None, [arguments.get("stdin")])]
        pairs = list(islice(_leaves(arguments, ""), _VALUES))
        names = {word for name, _ in pairs for word in words_in(name) if len(word) > 2}
        code = (value for name, value in pairs if _is_code(name, value))
        return cls(frozenset(names), tuple(value for _, value in pairs), script, True, "\n".join(code), line)

    @property
    def is_empty(self) -> bool:
        return self.is_known and not self.values

    def holds(self, text: str) -> bool:
        return any(text.lower() in value.lower() for value in self.values)

    def leads_to(self, message: str) -> bool:
        """Return whether a path or address was made from a value, as `my_note.md` is from "My Note"."""
        for place in compiled(r"'([^']+)'|(\w+://\S+)").findall(unquote(message)):
            text = "".join(place).lower()
            parts = _tokens(text.split("/", 3)[-1] if "://" in text else text.rpartition("/")[2])
            if any(
                (it := _tokens(value.lower().rpartition("/")[2])) and it <= parts for value in self.values
            ):
                return True
        return False

    def removed_from(self, message: str) -> str:
        for value in sorted(self.values, key=len, reverse=True):
            if 1 < len(value) < READ and (start := message.find(value)) >= 0:
                before, after = message[:start], message[start + len(value) :]
                if not (before[-1:].isalnum() or after[:1].isalnum() or (value.isdigit() and len(value) < 3)):
                    message = f"{before} {after}"
        return message


def _command_line(command: Any) -> tuple[str, list[Any]]:
    """Return the name of the script that a command runs, and the arguments that it is given."""
    if isinstance(command, str):
        with suppress(ValueError):
            command = shlex.split(command[:READ])
    if not isinstance(command, list) or not command:
        return "", []
    start = 0
    if compiled(_INTERPRETER).search(str(command[0])):
        scripts = (n for n, word in enumerate(command[:4]) if compiled(_SCRIPT).search(str(word)))
        start = 2 if command[1:2] in (["-c"], ["-e"], ["-m"]) else next(scripts, 1)
    return str(command[: start + 1][-1]).rpartition("/")[2], command[start + 1 :]


def _is_code(name: str, value: str) -> bool:
    is_named_so = name.strip() in _CODE_ARGUMENTS and compiled(r"[\s(*/+]").search(value)
    return bool(is_named_so or compiled(_SQL).match(value[:READ]))


def _leaves(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, f"{name} {key}")
    elif isinstance(value, list) and value:
        for inner in value:
            yield from _leaves(inner, name)
    elif name or not isinstance(value, dict | list):
        yield name, str(value) if type(value) in (str, int, float) else ""


def _tokens(text: str) -> set[str]:
    return set(compiled(r"[^\W_]+").findall(text[:READ]))


def words_in(text: str) -> list[str]:
    return [word.removesuffix("s") for word in compiled(r"[^\W\d_]+").findall(as_words(text))]
