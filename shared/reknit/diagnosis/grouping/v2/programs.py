"""Which program a failed command ran. One helper runs many, and each fails for reasons of its own."""

import shlex
from collections.abc import Iterator

from reknit.diagnosis.grouping.v1.masking import MASK, is_id
from reknit.diagnosis.regex import compiled, words
from reknit.diagnosis.stack_traces import Cause

_COMMAND = (
    r"(?ms)\bCommand '(.{1,1500}?)'(?= (?:returned non-zero|timed out after|died with))"
    r"|^Command failed(?: with exit code \d{1,3})?: ([^\n]{1,1500})"
)
_ITEM = r"""'((?:\\.|[^'\\])*+)'|"((?:\\.|[^"\\])*+)\""""
_DEEPEST = 3

_SHELLS = words("sh bash zsh dash")
_INTERPRETERS = _SHELLS | words("python pypy node deno bun tsx ruby perl php Rscript pwsh java npx uvx")
_WRAPPERS = words("sudo env nice nohup time timeout exec command stdbuf xargs then do if")
_PRELUDES = words("cd pushd export set source . echo printf true exit umask fi done for")
_TAKE_A_VALUE = words("-C -c -u -n -H -f -W -X -o -cp --context --namespace --profile --region --prefix")

# How many words of its subcommand say what a program does.
_SUBCOMMANDS = dict.fromkeys(
    words("""
        git hg svn docker podman kubectl helm terraform npm pnpm yarn pip pipx uv poetry conda cargo go dotnet
        make mvn gradle apt apt-get brew systemctl openssl
    """),
    1,
) | dict.fromkeys(words("gh glab aws az gcloud"), 2)


def split_off_program(link: Cause) -> tuple[Cause, str]:
    """Return the link without the command line in its message, and the program that the line ran, if any."""
    if link.frames and link.frames[-1].function == "_execute_child":  # it could not be started
        return link, _name(link.message.rpartition(": ")[2].strip("'"))
    if "Command " not in link.message or not (found := compiled(_COMMAND).search(link.message[:2000])):
        return link, ""
    start, end = found.span(found.lastindex or 0)
    command = link.message[start:end]
    if command.startswith(("[", "(")):
        programs = list(_run_by([one or other for one, other in compiled(_ITEM).findall(command)], 0))
    else:
        programs = list(_in_line(command, 0))
    message = f"{link.message[:start]}{MASK}{link.message[end:]}"
    return link._replace(message=message), " | ".join(dict.fromkeys(programs))


def _in_line(line: str, depth: int) -> Iterator[str]:
    lexer = shlex.shlex(line.replace("\n", ";"), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:  # a quote that was never closed, or was cut off
        tokens = line.split()
    argv: list[str] = []
    for token in [*tokens, ";"]:
        if token.strip(";&|()") or not token:
            argv.append(token)
        else:
            yield from _run_by(argv, depth)
            argv = []


def _run_by(argv: list[str], depth: int) -> Iterator[str]:
    if argv and argv[0].isdigit():  # what is left of `2>&1`
        return
    while argv and (_name(argv[0]) in _WRAPPERS or compiled(r"\w+=|-|[\d.]+[smh]?$").match(argv[0])):
        argv = argv[2:] if argv[0] in _TAKE_A_VALUE else argv[1:]
    if not argv or (name := _name(argv[0])) in _PRELUDES:
        return
    rest = argv[1:]
    operands = [
        it for flag, it in zip(argv, rest, strict=False) if it[:1] != "-" and flag not in _TAKE_A_VALUE
    ]
    is_inline = bool(rest) and compiled(r"-[a-z]{0,4}c|-e|--eval").fullmatch(rest[0]) and rest[1:]
    if name in _SHELLS and is_inline and rest[0] != "-e" and depth < _DEEPEST:
        yield from _in_line(rest[1], depth + 1)
    elif name in ("uv", "poetry", "pipx") and operands[:1] == ["run"] and depth < _DEEPEST:
        yield from _run_by(rest[rest.index("run") + 1 :], depth + 1)
    elif name in _INTERPRETERS:
        scripts = [] if is_inline and name not in _SHELLS else [it for it in rest if it[:1] != "-"]
        yield " ".join([name, *map(_name, scripts[:1])])
    else:
        count = _SUBCOMMANDS.get(name, 0) + (name in ("npm", "pnpm", "yarn") and operands[:1] == ["run"])
        yield " ".join([name, *filter(compiled(r"[a-z][a-z3:-]{0,40}").fullmatch, operands[:count])])


def _name(path: str) -> str:
    """Return a program's name without its folder or version. One that was made up for this run is masked."""
    name = path.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")
    name = compiled(r"(?<=python)[\d.]+$|(?<=pip)[\d.]+$").sub("", name)
    return MASK if is_id(name) or name.startswith("tmp") else name
