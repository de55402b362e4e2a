"""Turning the code in a model's reply into an edit, since small models often answer without a tool."""

import ast
from difflib import SequenceMatcher
from textwrap import dedent, indent

from markdown_it import MarkdownIt

from reknit import limits
from reknit.errors import UNPARSABLE

_ALIKE = 0.6  # of a whole file's characters
WHOLE_BYTES = 4 * limits.KIB


def applied(reply: str, path: str, source: str) -> str | None:
    """Return a file's text with the reply's last block that is a new version of it, or of its functions."""
    for block in reversed([it.content for it in MarkdownIt().parse(reply) if it.type == "fence"]):
        changed = _with_functions(dedent(block), source) if path.endswith(".py") else _whole(block, source)
        if changed and changed.split() != source.split():
            return changed
    return None


def _whole(block: str, source: str) -> str | None:
    if not len(source) * 0.9 <= len(block) <= WHOLE_BYTES or block.startswith(("diff ", "--- ", "@@")):
        return None
    return block if SequenceMatcher(None, source, block, autojunk=False).ratio() >= _ALIKE else None


def _with_functions(block: str, source: str) -> str | None:
    """Replace the functions that the block defines again, and add what they need. Examples are left out."""
    try:
        theirs, ours = ast.parse(block), ast.parse(source)
    except UNPARSABLE:
        return None
    if _is_a_whole_module(theirs, ours):
        return block
    known = _functions(ours)
    pairs = [
        (known[name][0], new[0]) for name, new in _functions(theirs).items() if len(known.get(name, ())) == 1
    ]
    if not pairs:
        return None
    lines, given = source.split("\n"), block.split("\n")
    for old, new in sorted(pairs, key=lambda pair: -pair[0].lineno):  # its decorators stay as they are
        text = dedent("\n".join(given[new.lineno - 1 : new.end_lineno]))
        lines[old.lineno - 1 : old.end_lineno] = indent(text, lines[old.lineno - 1][: old.col_offset]).split(
            "\n"
        )

    used = {it.id for _, new in pairs for it in ast.walk(new) if isinstance(it, ast.Name)}
    lacking = used.difference(*map(_bound, ours.body))
    needed = [f"{ast.unparse(node)}\n" for node in theirs.body if _bound(node) & lacking]
    first = min(old.lineno for old, _ in pairs)
    holder = next(node for node in ours.body if (node.end_lineno or 0) >= first)
    start = min(it.lineno for it in [holder, *getattr(holder, "decorator_list", ())]) - 1
    return "\n".join([*lines[:start], *needed, *lines[start:]])


def _is_a_whole_module(theirs: ast.Module, ours: ast.Module) -> bool:
    """Return whether a block defines all that the file does, with as much other code: so no examples."""
    named = [{name for node in it.body for name in _bound(node)} for it in (theirs, ours)]
    others = [sum(not _bound(node) for node in it.body) for it in (theirs, ours)]
    is_complete = named[0] >= named[1] and _decorated_names(theirs) >= _decorated_names(ours)
    return bool(named[1]) and is_complete and others[0] == others[1]


def _decorated_names(module: ast.Module) -> set[tuple[str, ...]]:
    """Return each function's name, with its decorators."""
    functions = (it for it in ast.walk(module) if isinstance(it, ast.FunctionDef | ast.AsyncFunctionDef))
    return {(it.name, *map(ast.unparse, it.decorator_list)) for it in functions}


def _functions(module: ast.Module) -> dict[str, list[ast.stmt]]:
    """Return a module's functions and methods by name."""
    found: dict[str, list[ast.stmt]] = {}
    for outer in module.body:
        for node in outer.body if isinstance(outer, ast.ClassDef) else [outer]:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                found.setdefault(node.name, []).append(node)
    return found


def _bound(node: ast.stmt) -> set[str]:
    """Return the names that a statement defines. Only an upper-case assignment counts, as a constant."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(it.asname or it.name).partition(".")[0] for it in node.names}
    if isinstance(node, ast.Assign):
        return {it.id for it in node.targets if isinstance(it, ast.Name) and it.id.isupper()}
    return {node.name} if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) else set()
