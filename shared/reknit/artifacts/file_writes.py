"""Which files a tool call would write, and where they really are."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby, pairwise
from typing import NamedTuple

from reknit.artifacts import kinds

_EDITORS = {"write", "edit", "multiedit", "notebookedit"}
_PATCHED = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.M)
_HERE_DOCUMENT = re.compile(r"(<<-?\s*['\"]?(\w+)['\"]?[^\n]*)\n.*?\n[ \t]*\2[ \t]*(?=\n|\Z)", re.S)
_GUARDED = (*map(kinds.folder, kinds.KINDS), kinds.STATE_FILE, kinds.DRAFTS)


class Write(NamedTuple):
    path: str  # within the workspace, normalised
    exists: bool
    content: str | None = None  # if the whole of it is known


def of_tool(tool: str, arguments: Mapping[str, object], cwd: str, workspace: str) -> list[Write]:
    """The call's writes to guarded places. A shell command is read for its plain ways of writing only."""
    paths: list[str] = []
    if tool.casefold() in _EDITORS:
        named = (arguments.get(key) for key in ("file_path", "notebook_path", "path"))
        paths = [path for path in named if isinstance(path, str)]
    elif isinstance(command := arguments.get("command") or arguments.get("input"), str):
        paths = _PATCHED.findall(command)
        with suppress(ValueError):  # unbalanced quotes
            paths.extend(() if tool == "apply_patch" else _shell_targets(command, cwd))
    content = text if isinstance(text := arguments.get("content"), str) else None
    return [write._replace(content=content) for path in paths for write in locate(path, cwd, workspace)]


def locate(path: str, cwd: str, workspace: str) -> list[Write]:
    """Every guarded place that a path may mean, through `..`, symbolic links and backslashes."""
    found = {}
    for spelling in dict.fromkeys((path, path.replace("\\", "/"))):
        given = os.path.join(cwd, os.path.expanduser(spelling.replace("\0", "")))
        for meant in (os.path.normpath(given), os.path.realpath(given)):
            for guarded in _GUARDED:
                root = os.path.join(workspace, guarded)
                for start in (root, os.path.realpath(root)):
                    if f"{meant}/".casefold().startswith(f"{start}/".casefold()):
                        relative = guarded + meant[len(start) :]
                        found[relative] = Write(relative, os.path.isfile(meant))
    return list(found.values())


def _shell_targets(command: str, cwd: str) -> Iterator[str]:
    lexer = shlex.shlex(_HERE_DOCUMENT.sub(r"\1", command).replace("\n", " ; "), None, True, True)
    lexer.whitespace_split, lexer.commenters = True, ""
    for is_separator, group in groupby(lexer, lambda word: not word.strip(";&|()")):
        if is_separator:
            continue
        program, *rest = words = list(group)
        targets = [after for word, after in pairwise(words) if ">" in word and not word.strip("<>&|")]
        operands = [word for word in rest if word.strip("<>&|") and word[0] != "-" and word not in targets]
        if program == "cd" and operands:
            cwd = os.path.join(cwd, operands[0])
        elif program in ("tee", "touch") or (program == "sed" and any(w.startswith("-i") for w in rest)):
            targets += operands
        elif program in ("cp", "mv", "ln", "install") and len(operands) > 1:
            for source in operands[:-1]:
                target = operands[-1]
                if os.path.isdir(os.path.join(cwd, target)):
                    target = os.path.join(target, os.path.basename(source.rstrip("/")))
                is_skill = os.path.isfile(os.path.join(cwd, source, "SKILL.md"))
                targets.append(os.path.join(target, "SKILL.md") if is_skill else target)
        yield from (os.path.join(cwd, target) for target in targets)
