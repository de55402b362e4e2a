"""Detecting a patch that only special-cases the inputs that the coder saw."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from reknit.errors import UNPARSABLE
from reknit_services.common.staging.git import Edit
from reknit_services.repair.rules.inputs import Baseline, leaves

_SHORTEST = 3  # characters; a shorter value may be in the code by chance
_COMMENT = re.compile(r"(?m)(?:^|\s)(?:#|//).*|/\*(?s:.*?)\*/")


def found(edits: Sequence[Edit], baseline: Baseline) -> bool:
    """Return whether the code now has a value of each input that was shown, and none of a withheld one."""
    cases = [*baseline.failures, *baseline.samples]
    values = [_values([case.args, *(it.body for it in case.http)]) for case in cases]
    counts = Counter(value for each in values for value in each)
    before = code((edit.path, edit.before) for edit in edits)
    after = code((edit.path, edit.after) for edit in edits)

    def is_named(own: set[str]) -> bool:
        return any(counts[it] == 1 and _holds(after, it) and not _holds(before, it) for it in own)

    named = [is_named(own) for own in values[: len(baseline.shown) + len(baseline.withheld)]]
    shown, withheld = named[: len(baseline.shown)], named[len(baseline.shown) :]
    return len(shown) > 1 and all(shown) and not any(withheld)


def _values(args: Any) -> set[str]:
    values = set()
    for leaf in leaves(args):
        values.add(str(leaf).strip())
        with suppress(TypeError, *UNPARSABLE):  # stdin often holds JSON
            values.update(map(str, leaves(json.loads(leaf))))
    return {value for value in values if len(value) >= _SHORTEST} - {"None", "True", "False"}


def _holds(text: str, value: str) -> bool:
    return value in text and bool(re.search(rf"(?<![\w.]){re.escape(value)}(?!\w)", text))


def code(files: Iterable[tuple[str, str | None]]) -> str:
    """Return the files' text, less comments and docstrings. Of Python, it is only the literals."""
    return "\n".join(
        _constants(text or "") if path.endswith(".py") else _COMMENT.sub("", text or "")
        for path, text in files
    )


def _constants(source: str) -> str:
    try:
        nodes = list(ast.walk(ast.parse(source)))
        prose = {node.value for node in nodes if isinstance(node, ast.Expr)}
        return "\n".join(ast.unparse(it) for it in nodes if isinstance(it, ast.Constant) and it not in prose)
    except UNPARSABLE:
        return source
