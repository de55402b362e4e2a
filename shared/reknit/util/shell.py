"""Which scripts a shell line runs, and what its exit status says about each. Nothing is executed."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

_LONGEST = 32_000
_HERE_DOCUMENT = re.compile(
    r"""((?<!<)<<-?[ \t]*\\?(['"]?)([A-Za-z_]\w*)\2[^\n]*+)\n.*?(?:^\t*\3$|\Z)""", re.DOTALL | re.MULTILINE
)
_TOKEN = re.compile(
    r"""\#[^\n]*
    | (?P<redirect> \d?(?:<<<|<<-?|>>|[<>]&|>\||[<>]) | &>>? )
    | (?P<operator> && | \|\| | \|& | [;|&\n()] )
    | (?P<word> (?: '[^']*+' | "(?:\\.|[^"\\])*+" | \\. | \$\([^()]*+\) | [^\s;|&()<>'"\\] )++ )""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")

_SHELLS = {"sh", "bash", "zsh", "dash"}
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|nodejs|tsx|ts-node|bun|deno|ruby|perl|php|Rscript")
_WRAPPERS = {"env", "time", "timeout", "nice", "nohup", "exec", "sudo", "stdbuf", "npx", "bunx"}
_KEYWORDS = {"do", "then", "else", "if", "elif", "while", "until", "{"}
_RUNNERS = {"uv", "poetry", "pipenv", "pdm", "pipx", "go", "deno", "bun"}  # as in `uv run`
_TAKES_A_VALUE = {"--with", "--python", "--project", "--env-file", "--require", "--import", "--loader"}
_RUNS_NO_SCRIPT = {"-c", "-e", "-p", "-n", "-l", "-", "--check", "--eval", "--print", "--test"}
_HARMLESS = {"cd", "echo", "printf", "export", "set", "source", ".", "mkdir", "chmod", "true", "sleep", "pwd"}
_FILTERS = {"tail", "head", "grep", "jq", "tee", "cat", "wc", "sort", "cut", "sed", "awk"}


@dataclass(frozen=True)
class ScriptRun:
    script: str  # absolute; a module has no suffix
    words: tuple[str, ...]
    shows_success: bool  # the line cannot exit with 0 unless the script did
    shows_failure: bool  # if the line fails, the script is what failed
    is_literal: bool  # `words` are all of its input
    shows_time: bool = True  # if the line takes long, the script is what does


@dataclass
class _Step:
    before: str  # the operator
    cwd: str
    words: list[str] = field(default_factory=list)
    is_literal: bool = True


def runs(line: str, cwd: str, variables: dict[str, str]) -> list[ScriptRun]:
    steps = list(_steps(line[:_LONGEST], cwd, dict(variables)))
    found = []
    for place, step in enumerate(steps):
        later = steps[place + 1 :]
        is_final = all(each.before == "&&" for each in later)
        for run in _runs_of(step, variables):
            found.append(
                replace(
                    run,
                    shows_success=run.shows_success and is_final and step.before != "||",
                    shows_failure=run.shows_failure
                    and is_final
                    and all(map(_is_harmless, [*_required(steps, place), *later])),
                    shows_time=run.shows_time and all(_is_quick(it) for it in steps if it is not step),
                )
            )
    return found


def named_values(line: str) -> dict[str, str]:
    """What a line passes as `NAME=value` or `--name value`, some of which may be secrets."""
    pairs = re.findall(r"""(?<![\w-])(?:(\w++)=|--([\w-]++)[= ])['"]?([^\s'"-][^\s'"]*)""", line[:_LONGEST])
    return {variable or option: value for variable, option, value in pairs}


def _required(steps: list[_Step], place: int) -> Iterator[_Step]:
    """The earlier steps whose failure would have kept this one from running."""
    while place and steps[place].before in ("&&", "|"):
        if steps[place].before == "&&":
            yield steps[place - 1]
        place -= 1


def _is_harmless(step: _Step) -> bool:
    return all(map(_ASSIGNMENT.match, step.words)) or (step.words[0] in _HARMLESS and step.before != "&")


def _is_quick(step: _Step) -> bool:
    return (
        step.words[0] in _FILTERS if step.before == "|" else _is_harmless(step) and "sleep" not in step.words
    )


def _steps(line: str, cwd: str, variables: dict[str, str]) -> Iterator[_Step]:
    step, outer, is_target = _Step(";", cwd), [], False
    for token in _TOKEN.finditer(_HERE_DOCUMENT.sub(r"\1", line).replace("\\\n", "") + "\n"):
        if token["redirect"]:
            is_target, step.is_literal = True, step.is_literal and "<" not in token[0]
        elif token["word"] and is_target:
            is_target = False
        elif token["word"]:
            step.words.append(_expand(token[0], variables))
            step.is_literal &= token[0].startswith("'") or not re.search(r"[$`*]", token[0])
        elif operator := token["operator"]:
            if step.words:
                yield step
                cwd = _follow(step, variables)
                step = _Step(";", cwd)
            if operator == "(":
                outer.append(cwd)
            elif operator == ")":
                step.cwd = cwd = outer.pop() if outer else cwd
            elif operator != "\n":
                step.before = "|" if operator == "|&" else operator
                step.is_literal = step.before != "|"
    if step.before == "&":  # the line ends without waiting for what it started
        yield _Step("&", cwd, ["true"])


def _expand(word: str, variables: dict[str, str]) -> str:
    try:
        text = "".join(shlex.split(re.sub("^~/", "$HOME/", word)))
    except ValueError:
        return word
    return text if word.startswith("'") else _VARIABLE.sub(lambda it: variables.get(it[1], it[0]), text)


def _follow(step: _Step, variables: dict[str, str]) -> str:
    """Take in the variables that a step sets, and return the folder that it leaves the shell in."""
    if all(map(_ASSIGNMENT.match, step.words[step.words[0] == "export" :])):
        variables.update(word.partition("=")[::2] for word in step.words if "=" in word)
    moves = step.words[0] in ("cd", "pushd") and len(step.words) > 1
    return _absolute(step.words[-1], step.cwd) if moves else step.cwd


def _runs_of(step: _Step, variables: dict[str, str]) -> list[ScriptRun]:
    words = _unwrapped(step.words)
    if not words:
        return []
    program = posixpath.basename(words[0])
    if program in _SHELLS and len(words) > 2 and re.fullmatch(r"-[a-z]*c", words[1]):
        return runs(words[2], step.cwd, variables)
    if program in _RUNNERS and words[1:2] == ["run"]:
        inner = _without_options(words[2:])
        if not inner or not posixpath.splitext(inner[0])[1] or _INTERPRETER.fullmatch(inner[0]):
            return _runs_of(replace(step, words=inner), variables)
        script: str | None = inner[0]
    elif program in _SHELLS or _INTERPRETER.fullmatch(program):
        script = _script_of(words[1:], program)
    else:
        script = words[0] if "/" in words[0] else None
    return (
        [ScriptRun(_absolute(script, step.cwd), tuple(words), True, True, step.is_literal)] if script else []
    )


def _unwrapped(words: list[str]) -> list[str]:
    """Without what only sets the scene: `FOO=1 timeout 5 python x.py` is `python x.py`."""
    while words:
        if _ASSIGNMENT.match(words[0]) or words[0] in _KEYWORDS or re.fullmatch(r"[\d.]+[smh]?", words[0]):
            words = words[1:]
        elif posixpath.basename(words[0]) in _WRAPPERS:
            words = _without_options(words[1:])
        else:
            break
    return words


def _without_options(words: list[str]) -> list[str]:
    while words and words[0].startswith("-"):
        words = words[2 if words[0] in _TAKES_A_VALUE else 1 :]
    return words


def _script_of(arguments: list[str], program: str) -> str | None:
    is_shell = program in _SHELLS
    while arguments and arguments[0].startswith("-"):
        option, *arguments = arguments
        if option == "-m" and arguments and not is_shell:
            return arguments[0].replace(".", "/") if "." in arguments[0] else None
        if option in (("-n", "-") if is_shell else _RUNS_NO_SCRIPT):
            return None
        arguments = arguments[option in _TAKES_A_VALUE or option in ("-W", "-X", "-r", "-o") :]
    is_subcommand = program in _RUNNERS and arguments and "." not in arguments[0]  # `deno lint`, `bun test`
    return arguments[0] if arguments and not is_subcommand else None


def _absolute(path: str, cwd: str) -> str:
    return posixpath.normpath(posixpath.join(cwd, path))
