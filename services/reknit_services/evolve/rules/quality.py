"""The Verify gate: whether a draft is finished, and whether it works."""

import ast
import json
import re
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import yaml

from reknit.artifacts import kinds, placeholders
from reknit.diagnosis import REDACTED
from reknit.errors import UNPARSABLE
from reknit.settings.evolve import EvolveSettings
from reknit_services.common.artifacts import validation
from reknit_services.common.artifacts.catalog import CatalogEntry
from reknit_services.common.artifacts.parser import ParsedArtifact
from reknit_services.evolve.rules import edits, revision, templates
from reknit_services.evolve.rules.drafts import section

_MOST_TRIALS = 20
_BUILT_IN_AGENTS = {"general-purpose", "Explore", "Plan"}
_CALLED = {
    "skill": re.compile(r"\bSkill\(\s*\{?\s*(?:skill\s*:\s*)?['\"]([\w-]+)['\"]"),
    "agent": re.compile(r"\bsubagent_type['\"]?\s*[:=]\s*['\"]([\w-]+)['\"]"),
}
_WHEN = re.compile(r"(?i)\b(?:when(?:ever)?|before|after)\b")
_WHY = re.compile(r"(?i)\b(?:because|so that|otherwise|prevents?|avoids?)\b")
_ALIASES = {"py": "python", "python3": "python", "sh": "bash", "shell": "bash", "yml": "yaml"}
_ALIASES |= {"javascript": "js", "node": "js", "cjs": "js", "mjs": "js"}
_PARSERS: dict[str, Callable[[str], object]] = {
    "python": ast.parse,
    "json": json.loads,
    "toml": tomllib.loads,
    "yaml": lambda text: list(yaml.compose_all(text)),
}
_CHECKERS = {"bash": ("bash", "-n"), "js": ("node", "--check")}
_RUNNERS = {"python": (sys.executable, "-I"), "bash": ("bash", "-e"), "js": ("node",)}
_EXAMPLES_FIT = """
import json, sys, jsonschema, referencing
schema = json.load(sys.stdin)
validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
sys.exit(next((error.message for each in schema["examples"] for error in validator.iter_errors(each)), 0))
"""


@dataclass(frozen=True)
class SmokeTest:
    """A command to run on a file, in the sandbox."""

    subject: str
    command: tuple[str, ...]
    file: str
    source: str
    stdin: str = ""
    executes: bool = False  # it runs the draft's own code

    def objection(self, code: int | None, stdout: str, stderr: str) -> str | None:
        if self.subject == "the hook" and code == 2 and stderr.strip():
            return None  # a refusal is an answer
        if code != 0:
            said = next(
                (line for line in stderr.splitlines() if re.match(r"[\w.]*Error\b", line)),
                stderr.strip()[-200:],
            )
            return f"{self.subject} failed{f' with exit {code}' if code else ''}: {said}"
        if self.subject == "the hook" and stdout.lstrip().startswith("{") and _parse_error("json", stdout):
            return "the hook printed broken JSON"
        return None


def problems(
    document: ParsedArtifact, entries: Sequence[CatalogEntry], settings: EvolveSettings
) -> list[str]:
    """Return the faults that can be seen without running anything."""
    name = str(document.fields.get("name"))
    found = [
        *validation.check(document, name).errors,
        *placeholders.unfinished(document.text, document.type),
        *_purpose(document),
        *_references(document, entries),
        *validation.unknown_tools(document, settings.tools),
        *(_protocols(document) if settings.house_rules and document.type in kinds.MARKDOWN else ()),
    ]
    if REDACTED in document.text:
        line = document.text.partition(REDACTED)[0].count("\n") + 1
        found.append(f"line {line} held what looks like a secret; read it from the environment instead")
    for subject, language, source, runs in _examples(document):
        if error := _parse_error(language, source):
            found.append(f"{subject} does not parse: {error}")
        if runs and language not in _RUNNERS:
            found.append(f"{subject} is marked to run, but only Python, shell and JavaScript can be")
    if len(smoke_tests(document)) > _MOST_TRIALS:
        found.append(f"it has more than {_MOST_TRIALS} examples to try")
    return list(dict.fromkeys(found))


def new_problems(
    old: ParsedArtifact, new: ParsedArtifact, entries: Sequence[CatalogEntry], settings: EvolveSettings
) -> list[str]:
    """Return the faults that a revision adds."""
    found = revision.new_only(problems(new, entries, settings), problems(old, entries, settings))
    if REDACTED in old.text and any(REDACTED in line for line in edits.changed_lines(old.text, new.text)[1]):
        found.append("a line that it adds or changes holds what looks like a secret")
    return found


def smoke_tests(document: ParsedArtifact) -> list[SmokeTest]:
    if document.type == "hook":
        return [
            SmokeTest("the hook", ("node",), "hook.cjs", document.text, _payload(document), executes=True)
        ]
    if document.type == "schema":
        check = SmokeTest("an example", (sys.executable, "-I"), "check.py", _EXAMPLES_FIT, document.text)
        return [check] if document.fields.get("examples") else []
    return [
        SmokeTest(subject, command, _file_name(language, source), source, executes=runs)
        for subject, language, source, runs in _examples(document)
        if (command := (_RUNNERS if runs else _CHECKERS).get(language))
    ]


def _purpose(document: ParsedArtifact) -> Iterator[str]:
    when = section(document, r"When\b") or _WHEN.search(document.description)
    stated = document.fields.get("why") or document.fields.get("$comment")
    if not when:
        yield "it does not say when to use it"
    if not (
        stated or section(document, r"(?:Why|Purpose|When and why)\b") or _WHY.search(document.description)
    ):
        yield "it does not say why to use it"
    if document.type in kinds.MARKDOWN:
        for title in re.findall(r"(?m)^## +(.+)\n\s*(?=^## |\Z)", document.body):
            yield f"the section {title} is empty"


def _references(document: ParsedArtifact, entries: Sequence[CatalogEntry]) -> Iterator[str]:
    for kind, called in _CALLED.items():
        known = {entry.name for entry in entries if entry.type == kind}
        known |= _BUILT_IN_AGENTS if kind == "agent" else set()
        known |= {str(document.fields.get("name"))} if kind == document.type else set()
        named = [*document.names(f"{kind}s"), *called.findall(document.body)]
        yield from (f"there is no {kind} named {name}" for name in named if name not in known)


def _protocols(document: ParsedArtifact) -> Iterator[str]:
    progress = section(document, "Task Progress Protocol") or ""
    is_stated = "TaskUpdate" in progress and "iron law" in progress.casefold()
    if templates.task_tools(document.type) and not is_stated:
        yield "the Task Progress Protocol must give its Iron Laws, and name TaskUpdate"
    if "learnings.md" not in (section(document, "Memory Protocol") or ""):
        yield f"the Memory Protocol must name {kinds.LEARNINGS}"


def _examples(document: ParsedArtifact) -> Iterator[tuple[str, str, str, bool]]:
    from markdown_it import MarkdownIt  # slow to import

    for token in MarkdownIt().parse(document.text) if document.type in kinds.MARKDOWN else ():
        has_slots = document.type == "template" and "{{" in token.content
        if token.type == "fence" and token.map and token.info.strip() and not has_slots:
            language, *flags = token.info.lower().split()
            runs = "run" in flags or token.content.startswith("#!")
            yield (
                f"the example at line {token.map[0] + 1}",
                _ALIASES.get(language, language),
                token.content,
                runs,
            )


def _parse_error(language: str, source: str) -> str | None:
    try:
        _PARSERS.get(language, str)(source)
    except (yaml.YAMLError, *UNPARSABLE) as error:
        return str(error)
    return None


def _file_name(language: str, source: str) -> str:
    is_module = (
        re.search(r"(?m)^(?:import|export) |^\S.*\bawait |^await ", source) and "require(" not in source
    )
    return f"example.{('mjs' if is_module else 'cjs') if language == 'js' else language}"


def _payload(hook: ParsedArtifact) -> str:
    tool = re.search(r"\w+", hook.fields.get("matcher", ""))
    payload = {
        "session_id": "sample",
        "transcript_path": "transcript.jsonl",
        "cwd": ".",
        "hook_event_name": hook.fields["event"],
        "prompt": "List the files",
        "tool_name": tool[0] if tool else "Bash",
        "tool_input": {"command": "ls", "file_path": "notes.txt", "content": "A note\n"},
        "tool_use_id": "sample",
        "tool_response": {"stdout": "notes.txt", "stderr": ""},
    }
    return json.dumps(payload)
