"""Finding captured inputs that a coder has copied into its patch, so that they stay out of git."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from reknit.errors import UNPARSABLE
from reknit.settings import SkillSettings
from reknit_services.common.staging.git import Edit
from reknit_services.repair.rules import inputs, special_cases
from reknit_services.repair.rules.inputs import Baseline

_SHORTEST = 4  # characters; a shorter value may be in a file by chance
_PERSONAL = re.compile(
    r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"  # an email address
    r"|(?<!\d)(?!\d{1,2}0+(?!\d))\d(?:[ ()-]{0,2}\d){5,}"  # six digits or more, unless it is a round number
    r"|\b[A-Z][^\W\dA-Z_]+(?: [A-Z][^\W\dA-Z_]+)+"  # a full name
)


class Quotes:
    """The values of the inputs that a coder may have seen, less those that the skill's `source` holds."""

    def __init__(self, baseline: Baseline, skill: SkillSettings, source: str) -> None:
        seen = [*baseline.shown, *(sample.args for sample in baseline.samples)]
        given = [*(_given(args, skill) for args in seen), _PERSONAL.findall(baseline.error)]
        given += [[it.request, it.body] for it in baseline.exchanges]
        self._inputs = [{it for it in _values(each) if not _holds(source, it)} for each in given]

    def in_tests(self, edits: Iterable[Edit]) -> list[str]:
        """Return the files that hold one of an input's longer values, or all of its short ones."""

        def quotes(text: str, values: set[str]) -> bool:
            found = {value for value in values if _holds(text, value)}
            return bool(found) and (found == values or any(len(it) >= _SHORTEST for it in found))

        return [it.path for it in edits if any(quotes(it.after or "", values) for values in self._inputs)]

    def in_code(self, edits: Sequence[Edit]) -> list[str]:
        """Return the files that gain a value. A fix may need a word like "kelvin", but not in a comment."""
        values = {value for each in self._inputs for value in each if len(value) >= _SHORTEST}

        def quotes(edit: Edit) -> bool:
            code = special_cases.code([(edit.path, edit.after)])
            gained = (
                it for it in values if _holds(edit.after or "", it) and not _holds(edit.before or "", it)
            )
            return any(_PERSONAL.search(it) or not (_is_a_word(it) or _holds(code, it)) for it in gained)

        return [edit.path for edit in edits if quotes(edit)]


def _given(args: Any, skill: SkillSettings) -> Any:
    """Return an input without the operator's own command."""
    call = None if skill.entry else inputs.invocation(skill.command or [], args)
    return [call.arguments, call.stdin] if call else args


def _values(value: Any) -> Iterator[str]:
    """Yield each plain value, with the lines, the JSON and the personal data inside it."""
    if isinstance(value, dict):
        yield from (key for key in value if _PERSONAL.search(key))
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _values(inner)
    elif isinstance(value, str):
        with suppress(*UNPARSABLE):
            if isinstance(parsed := json.loads(value), dict | list):
                yield from _values(parsed)
                return
        yield from filter(None, map(str.strip, value.splitlines()))
        yield from _PERSONAL.findall(value)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _holds(text: str, value: str) -> bool:
    """Return whether text has the value as it is, or as JSON spells it."""
    spellings = {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    patterns = (rf"(?:(?<![\w.])|(?<=\\[nt])){re.escape(it)}(?!\w)" for it in spellings if it in text)
    return any(re.search(pattern, text) for pattern in patterns)


def _is_a_word(value: str) -> bool:
    """Return whether a value is a plain word, which comments and names may hold by chance."""
    return bool(re.fullmatch(r"[a-z_]+", value))
