"""Which files a tool call would write, and where they really are."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from reknit.artifacts import kinds
from reknit.util import shell

_EDITORS = {"write", "edit", "multiedit", "notebookedit"}
_PATCHED = re.compile(r"^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.+?)\s*$", re.M)
_IN_PLACE = re.compile(r"-[a-zA-Z]*i|--in-place")
_GUARDED = (*map(kinds.folder, kinds.KINDS), kinds.STATE_FILE, kinds.DRAFTS)


class Write(NamedTuple):
    path: str  # within the workspace, normalised
    exists: bool
    content: str | None = None  # if the whole of it is known


def of_tool(tool: str, arguments: Mapping[str, object], cwd: str, workspace: str) -> list[Write]:
    """Return a tool call's writes to guarded places. In a shell line, only common programs are known."""
    paths: list[str] = []
    if tool.casefold() in _EDITORS:
        named = (arguments.get(key) for key in ("file_path", "notebook_path", "path"))
        paths = [path for path in named if isinstance(path, str)]
    elif isinstance(command := arguments.get("command") or arguments.get("input"), str):
        paths = _PATCHED.findall(command)
        if tool != "apply_patch":
            variables = {"HOME": os.path.expanduser("~"), "CLAUDE_PROJECT_DIR": workspace}
            for each in shell.walk(command, cwd, variables):
                inner = shell.unwrap(each)
                paths += (os.path.join(each.cwd, path) for path in each.outputs)
                paths += (os.path.join(inner.cwd, path) for path in _targets(inner.words, inner.cwd))
    content = text if isinstance(text := arguments.get("content"), str) else None
    return [write._replace(content=content) for path in paths for write in locate(path, cwd, workspace)]


def locate(path: str, cwd: str, workspace: str) -> list[Write]:
    """Return every guarded place that a path may mean, through `..`, symbolic links and backslashes."""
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


def _targets(words: list[str], cwd: str) -> Iterator[str]:
    """Yield the files that a common program would write, given these arguments."""
    program, operands = os.path.basename("".join(words[:1])), [it for it in words[1:] if it[:1] != "-"]
    if program in ("tee", "touch") or (program == "sed" and any(map(_IN_PLACE.match, words))):
        yield from operands
    elif program == "dd":
        yield from (word[3:] for word in operands if word.startswith("of="))
    elif program in ("cp", "mv", "ln", "install") and len(operands) > 1:
        destination = dict(pairwise(words)).get("-t", operands[-1])
        is_folder = os.path.isdir(os.path.join(cwd, destination))
        for source in (it for it in operands if it != destination):
            name = os.path.basename(source.rstrip("/"))
            target = os.path.join(destination, name) if is_folder else destination
            is_skill = os.path.isfile(os.path.join(cwd, source, "SKILL.md"))
            yield os.path.join(target, "SKILL.md") if is_skill else target
