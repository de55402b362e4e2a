"""Parsing a shell line into its commands. Nothing is executed, and any text can be parsed."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")

_MAX_DEPTH = 10
_TOKEN = re.compile(
    r"""\#[^\n]*
    | (?P<redirect> \d?(?:<<<|<<-?|>>|<>|[<>]&|>\||[<>])(?!\() | &>>? )
    | (?P<operator> && | \|\| | \|& | [;|&\n()] )
    | (?P<word> (?: '[^']*+' | "(?:\\.|[^"\\])*+" | \\. | `[^`]*+`
                   | \$\([^()]*+\) | \$\(\([^()]*+\)\) | [^\s;|&()<>'"\\] )++ )""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED_DOCUMENT = re.compile(r"""(?sm)(?<=\$\(cat) ?<<-? ?['"]?(\w+)['"]?\n.*?(?:^\t*\1$|\Z)""")
_SUBSTITUTION = re.compile(r"^[^\"'$`]*'[^']*'|\\.|\$\(([^()]*)\)|`([^`]*)`")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_KEYWORD_OR_DURATION = re.compile(r"do|then|else|if|elif|while|until|[{!]|[\d.]+[smh]?")
# Programs that run the rest of their line, each with its options that take a value.
_WRAPPERS = dict.fromkeys(("nice", "nohup", "builtin", "bunx"), "")
_WRAPPERS |= {"env": "-u --unset -C --chdir", "sudo": "-u --user -g --group -p -D --chdir", "command": "-v"}
_WRAPPERS |= {"timeout": "-s --signal -k", "time": "-f -o", "stdbuf": "-i -o -e", "exec": "-a", "npx": "-p"}


@dataclass
class Command:
    before: str  # the operator that joins it to the previous command
    cwd: str
    words: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)  # the targets of its redirections
    substitutions: list[str] = field(default_factory=list)  # the lines in its `$(...)` and backticks
    stdin: str = ""  # its here-document or here-string
    is_literal: bool = True  # `words` are all of its input


def parse(line: str, cwd: str, variables: dict[str, str]) -> Iterator[Command]:
    """Yield a line's own commands in order, and add the variables that they set to `variables`."""
    line = _QUOTED_DOCUMENT.sub("", line).replace("\\\n", "") + "\n"
    command, subshells, redirect, at = Command(";", cwd), [], "", 0
    while token := _TOKEN.search(line, at):
        at, variables["PWD"] = token.end(), cwd
        if token["redirect"]:
            redirect = token[0].lstrip("0123456789")
            command.is_literal &= "<" not in redirect
        elif token["word"]:
            word = _expand(token[0], variables)
            command.substitutions += filter(None, map("".join, _SUBSTITUTION.findall(token[0])))
            if not redirect:
                command.words.append(word)
                command.is_literal &= token[0].startswith("'") or not re.search(r"[$`*]", token[0])
            elif ">" in redirect:
                command.outputs.append(word)
            elif redirect == "<<<":
                command.stdin = word
            elif redirect.startswith("<<"):
                body = re.compile(rf"(?sm)\n(.*?)(?:^\t*{re.escape(word)}$|\Z)").search(line, at)
                if body:
                    command.stdin, line = body[1], f"{line[: body.start()]}{line[body.end() :]}\n"
            redirect = ""
        elif operator := token["operator"]:
            if command.words or command.outputs:
                yield command
                cwd = _apply(command, variables)
                command = Command(";", cwd)
            if operator == "(":
                subshells.append(cwd)
            elif operator == ")":
                command.cwd = cwd = subshells.pop() if subshells else cwd
            elif operator != "\n":
                command.before = "|" if operator == "|&" else operator
                command.is_literal = command.before != "|"
    if command.before == "&":  # the line ends without waiting for what it started
        yield Command("&", cwd, ["true"])


def walk(line: str, cwd: str, variables: dict[str, str], depth: int = 0) -> Iterator[Command]:
    """Yield every command of a line, including those of the shells and substitutions in it."""
    for command in parse(line, cwd, variables):
        yield command
        inner = unwrap(command)
        for nested in filter(None, [*command.substitutions, inline_script(inner)] * (depth < _MAX_DEPTH)):
            yield from walk(nested, inner.cwd, variables | _assignments(command), depth + 1)


def unwrap(command: Command) -> Command:
    """Strip assignments, keywords and wrappers: `FOO=1 timeout 5 python x.py` becomes `python x.py`."""
    words, cwd, options = command.words, command.cwd, None
    while words:
        if (program := posixpath.basename(words[0])) in _WRAPPERS:
            options = _WRAPPERS[program].split()
        elif options is not None and words[0].startswith("-"):
            option, has_value, value = words[0].partition("=")
            if option in options and not has_value and words[1:]:
                words, value = words[1:], words[1]
            cwd = absolute(value, cwd) if option in options and option in ("-C", "-D", "--chdir") else cwd
        elif not (ASSIGNMENT.match(words[0]) or _KEYWORD_OR_DURATION.fullmatch(words[0])):
            break
        words = words[1:]
    return replace(command, words=words, cwd=cwd)


def inline_script(command: Command) -> str:
    """Return the line that an unwrapped command gives to `eval`, `sh -c` or a shell's stdin, or ""."""
    program, *rest = command.words or [""]
    if posixpath.basename(program) not in SHELLS:
        return " ".join(rest) if program == "eval" else ""
    flags = ""
    while rest and rest[0].startswith(("-", "+")):
        flags += "" if rest[0].startswith("--") else rest[0]
        rest = rest[2 if re.fullmatch(r"[-+][a-zA-Z]*[oO]", rest[0]) else 1 :]
    return "" if "n" in flags else "".join(rest[:1]) if "c" in flags else "" if rest else command.stdin


def absolute(path: str, cwd: str) -> str:
    return posixpath.normpath(posixpath.join(cwd, path))


def _expand(word: str, variables: dict[str, str]) -> str:
    try:
        text = "".join(shlex.split(re.sub("^~/", "$HOME/", word)))
    except ValueError:
        return word
    if word.startswith("'"):
        return text
    return _VARIABLE.sub(lambda it: variables.get(it[1], it[0]), text.replace("$(pwd)", "${PWD}"))


def _assignments(command: Command) -> dict[str, str]:
    return dict(word.partition("=")[::2] for word in command.words if ASSIGNMENT.match(word))


def _apply(command: Command, variables: dict[str, str]) -> str:
    """Record the variables that a command sets, and return the folder that it leaves the shell in."""
    program, *rest = unwrap(command).words or ["export"]
    if program == "export":
        variables.update(_assignments(command))
    if program != "popd" and not (program in ("cd", "pushd") and rest):
        return command.cwd
    previous, variables["OLDPWD"] = variables.get("OLDPWD", command.cwd), command.cwd
    return previous if rest in ([], ["-"]) else absolute(rest[-1], command.cwd)
