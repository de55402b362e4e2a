"""Which scripts a shell line runs, and what its exit status says about each."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from reknit.util import shell
from reknit.util.shell import ASSIGNMENT, SHELLS, Command

_LONGEST = 32_000
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|nodejs|tsx|ts-node|bun|deno|ruby|perl|php|Rscript")
_RUNNERS = {"uv", "poetry", "pipenv", "pdm", "pipx", "go", "deno", "bun"}  # as in `uv run`
_TAKES_A_VALUE = {"--with", "--python", "--project", "--env-file", "--require", "--import", "--loader"}
_RUNS_NO_SCRIPT = {"-c", "-e", "-p", "-n", "-l", "-", "--check", "--eval", "--print", "--test"}
_HARMLESS = {"cd", "echo", "printf", "export", "set", "source", ".", "mkdir", "chmod", "true", "sleep", "pwd"}
_FILTERS = {"tail", "head", "grep", "jq", "tee", "cat", "wc", "sort", "cut", "sed", "awk"}


@dataclass
class ScriptRun:
    script: str  # absolute; a module has no suffix
    words: tuple[str, ...]
    is_literal: bool  # `words` are all of its input
    shows_success: bool = True  # the line cannot exit with 0 unless the script did
    shows_failure: bool = True  # if the line fails, the script is what failed
    shows_time: bool = True  # if the line takes long, the script is what does


def find(line: str, cwd: str, variables: dict[str, str]) -> list[ScriptRun]:
    steps = [step for step in shell.parse(line[:_LONGEST], cwd, dict(variables)) if step.words]
    found = []
    for place, step in enumerate(steps):
        later = steps[place + 1 :]
        is_final = all(each.before == "&&" for each in later)
        for run in _runs_of(step, variables):
            run.shows_success &= is_final and step.before != "||"
            run.shows_failure &= is_final and all(map(_is_harmless, [*_required(steps, place), *later]))
            run.shows_time &= all(_is_quick(it) for it in steps if it is not step)
            found.append(run)
    return found


def named_values(line: str) -> dict[str, str]:
    """Return what a line passes as `NAME=value` or `--name value`, some of which may be secrets."""
    pairs = re.findall(r"""(?<![\w-])(?:(\w++)=|--([\w-]++)[= ])['"]?([^\s'"-][^\s'"]*)""", line[:_LONGEST])
    return {variable or option: value for variable, option, value in pairs}


def _required(steps: list[Command], place: int) -> Iterator[Command]:
    """Yield the earlier steps whose failure would have kept this one from running."""
    while place and steps[place].before in ("&&", "|"):
        if steps[place].before == "&&":
            yield steps[place - 1]
        place -= 1


def _is_harmless(step: Command) -> bool:
    return all(map(ASSIGNMENT.match, step.words)) or (step.words[0] in _HARMLESS and step.before != "&")


def _is_quick(step: Command) -> bool:
    return (
        step.words[0] in _FILTERS if step.before == "|" else _is_harmless(step) and "sleep" not in step.words
    )


def _runs_of(step: Command, variables: dict[str, str]) -> list[ScriptRun]:
    step = shell.unwrap(step)
    if not (words := step.words):
        return []
    program = posixpath.basename(words[0])
    if program in SHELLS and not step.stdin and (line := shell.inline_script(step)):
        return find(line, step.cwd, variables)
    if program in _RUNNERS and words[1:2] == ["run"]:
        inner = _without_options(words[2:])
        if not inner or not posixpath.splitext(inner[0])[1] or _INTERPRETER.fullmatch(inner[0]):
            return _runs_of(replace(step, words=inner), variables)
        script: str | None = inner[0]
    elif program in SHELLS or _INTERPRETER.fullmatch(program):
        script = _script_of(words[1:], program)
    else:
        script = words[0] if "/" in words[0] else None
    return [ScriptRun(shell.absolute(script, step.cwd), tuple(words), step.is_literal)] if script else []


def _without_options(words: list[str]) -> list[str]:
    while words and words[0].startswith("-"):
        words = words[2 if words[0] in _TAKES_A_VALUE else 1 :]
    return words


def _script_of(arguments: list[str], program: str) -> str | None:
    is_shell = program in SHELLS
    while arguments and arguments[0].startswith("-"):
        option, *arguments = arguments
        if option == "-m" and arguments and not is_shell:
            return arguments[0].replace(".", "/") if "." in arguments[0] else None
        if option in (("-n", "-") if is_shell else _RUNS_NO_SCRIPT):
            return None
        arguments = arguments[option in _TAKES_A_VALUE or option in ("-W", "-X", "-r", "-o") :]
    is_subcommand = program in _RUNNERS and arguments and "." not in arguments[0]  # `deno lint`, `bun test`
    return arguments[0] if arguments and not is_subcommand else None
