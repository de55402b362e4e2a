"""A trial's cases: reading them, dividing them, proposing them, and the checks that need no process."""

import re
from collections.abc import Collection, Sequence
from posixpath import split, splitext
from typing import NamedTuple

import msgspec
import yaml

from reknit.artifacts import kinds
from reknit.errors import Rejected
from reknit.model.lessons import identity
from reknit.model.trials import SkillProblem, TrialCase
from reknit.util import codec
from reknit.util.text import TRIMMED
from reknit_services.common.artifacts import parser

MOST = 200


class Division(NamedTuple):
    practice: list[TrialCase]  # whose failures the drafter is told
    deciding: list[TrialCase]  # which it never sees


def file_for(artifact: str) -> str:
    folder, file = split(artifact)
    prefix = "" if file.casefold() == "skill.md" else f"{splitext(file)[0]}."
    return f"{folder}/{prefix}{kinds.CASES}"


def id_of(case: TrialCase) -> str:
    return identity(repr(msgspec.structs.replace(case, note="", held_out=None)))


def task_id(task: str) -> str:
    return identity(*task.casefold().split())


def parse(text: str) -> list[TrialCase]:
    listed = parser.load_yaml(text) or []
    if not isinstance(listed, list) or len(listed) > MOST:
        raise Rejected(f"it must be a list of up to {MOST} cases, each with a `task` and a check")
    found: dict[str, TrialCase] = {}
    for number, item in enumerate(listed, start=1):
        try:
            case = _checked(codec.convert(item, TrialCase))
            if found.setdefault(task_id(case.task), case) is not case:
                raise Rejected("an earlier case has the same task")
        except Rejected as error:
            raise Rejected(f"case {number}: {error}") from None
    return list(found.values())


def appended(text: str, cases: Sequence[TrialCase]) -> str:
    """Return a file of cases with more at its end. Its own comments and layout stay."""
    more = yaml.safe_dump(msgspec.to_builtins(cases), sort_keys=False, allow_unicode=True, width=110)
    first = re.search(r"(?m)^( *)-(?!--)", text)
    more = re.sub(r"(?m)^(?=.)", first[1] if first else "", more)
    whole = (text.rstrip("\r\n") + "\n" if text.strip() else "") + more
    try:
        parse(whole)
    except Rejected:
        raise Rejected("cases can be added only to a YAML list whose items each start with `- `") from None
    return whole.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else whole


def divide(cases: Sequence[TrialCase], shown: Collection[str]) -> Division:
    """Divide the cases that have a check. A task that a drafter was ever shown cannot decide."""
    division = Division([], [])
    for place, case in enumerate(cases):
        if case.has_check:
            (division.deciding if is_held_out(case, place, shown) else division.practice).append(case)
    return division


def is_held_out(case: TrialCase, place: int, shown: Collection[str]) -> bool:
    wanted = bool(place % 3) if case.held_out is None else case.held_out
    return wanted and task_id(case.task) not in shown


def proposed(evidence: Sequence[SkillProblem], known: Sequence[TrialCase], *, judge: bool) -> list[TrialCase]:
    """Return a case for each failed or rejected task that has none."""
    tasks = {task_id(case.task) for case in known}
    new: dict[str, TrialCase] = {}
    for it in evidence:
        if it.task and TRIMMED not in it.task and task_id(it.task) not in tasks:
            new.setdefault(
                task_id(it.task), TrialCase(task=it.task, judge=judge, note=f"{it.ref}: {it.text}")
            )
    return list(new.values())[: MOST - len(known)]


def objection(case: TrialCase, answer: str) -> str | None:
    """Say how an answer fails the case's pattern or schema."""
    if case.pattern and not re.search(case.pattern, answer):
        return f"it does not match {case.pattern}"
    if case.schema is None:
        return None
    from jsonschema import validators  # slow to import
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        value = codec.loads(answer)
    except Rejected:
        return "it is not JSON"
    validator = validators.validator_for(case.schema)(case.schema, registry=Registry())
    try:
        return next((f"at {it.json_path}, {it.message}" for it in validator.iter_errors(value)), None)
    except Unresolvable as error:
        raise Rejected(f"a case's `schema` refers to {error.ref}, which is not within it") from None


def _checked(case: TrialCase) -> TrialCase:
    if "\b" in (case.pattern or ""):
        raise Rejected(r"in double quotes, YAML reads \b as a backspace; put `pattern` in single quotes")
    try:
        re.compile(case.pattern or "")
    except re.error as error:
        raise Rejected(f"`pattern` is not a regular expression: {error}") from None
    if case.schema is not None:
        from jsonschema import SchemaError, validators  # slow to import

        case.schema = msgspec.to_builtins(case.schema)  # YAML has dates, which JSON holds as text
        try:
            validators.validator_for(case.schema).check_schema(case.schema)
        except SchemaError as error:
            raise Rejected(f"`schema` is not a JSON Schema: {error.message}") from None
    return case
