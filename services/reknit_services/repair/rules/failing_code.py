"""The code that an error came from: to quote for the coder, and to tell whether a patch touches it."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from reknit.errors import UNPARSABLE
from reknit.model.repairs import Check
from reknit_services.common.staging.git import Edit

_FRAME = re.compile(r'File "([^"\n]+)", line \d+, in (\w+)')


def places(traceback: str, entry: str | None, files: Iterable[str]) -> dict[str, set[str]]:
    """Return those of `files` that the error passed through, innermost first, with their functions."""
    frames = _FRAME.findall(traceback)[::-1]
    module, _, name = (entry or "").partition(":")
    frames += [(f"{module.replace('.', '/')}.py", name.rpartition(".")[2])] if entry else []
    known, found = list(files), dict[str, set[str]]()
    for path, function in frames:
        alike = [it for it in known if f"/{path}".endswith(f"/{it}") or it.endswith(f"/{path}")]
        if alike:
            found.setdefault(max(alike, key=len), set()).add(function)
    return found | {it: set() for it in known if it not in found and it in traceback}


def functions(source: str, names: set[str]) -> list[str]:
    """Return the text of a Python file's functions that have these names, with their decorators."""
    with suppress(*UNPARSABLE):
        lines = source.splitlines()
        return [
            "\n".join(lines[min(it.lineno for it in [node, *node.decorator_list]) - 1 : node.end_lineno])
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name in names
        ]
    return []


def excerpt(sources: Mapping[str, str], failing: Mapping[str, set[str]], budget: int) -> dict[str, str]:
    """Return the files to quote: the failing ones first, cut to their failing functions if long."""
    quoted: dict[str, str] = {}
    for path in dict.fromkeys([*failing, *sources]):
        text = sources[path]
        if len(text) > budget:
            text = "\n\n".join(functions(text, failing.get(path, set()))) or text * (not quoted)
        if text.strip() and (len(text) <= budget or not quoted):
            quoted[path], budget = text, budget - len(text)
    return quoted


def touched(edits: Sequence[Edit], failing: Mapping[str, set[str]]) -> Check | None:
    """Say whether a patch changes the code that failed, if it is known which that is."""
    if not failing:
        return None
    for edit in (it for it in edits if it.path in failing):
        before, after = (functions(it or "", failing[edit.path]) for it in (edit.before, edit.after))
        if not before or before != after:
            return Check("failing code", True, f"it changes the code that failed, in {edit.path}")
    named = ", ".join(f"{path} ({', '.join(sorted(it))})" if it else path for path, it in failing.items())
    return Check("failing code", False, f"the code that failed is untouched: {named}")
