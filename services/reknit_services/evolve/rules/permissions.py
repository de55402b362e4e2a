"""What in a draft can run code or widen permissions once it is enabled, and so needs a person's approval."""

import re
from collections import Counter
from collections.abc import Iterator

from reknit.artifacts import kinds
from reknit.artifacts.kinds import Kind
from reknit_services.common.artifacts import parser
from reknit_services.common.artifacts.parser import ParsedArtifact
from reknit_services.evolve.rules.templates import TASK_TOOLS

# These only describe or restrict. Runtimes keep adding keys, so any other is taken to grant something.
_HARMLESS_KEYS = {
    *("name", "description", "when_to_use", "argument-hint", "license", "compatibility", "metadata"),
    *("version", "author", "tags", "category", "color", "model", "effort", "maxTurns"),
    *("tools", "disallowedTools", "skills", "agents", "allowed-tools"),
}
_HARMLESS_TOOLS = {"Read", "Grep", "Glob", "TodoWrite", *TASK_TOOLS}
_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:""", re.MULTILINE)
_ARGUMENT = re.compile(r"\$\{\w+\}|\$\w+(?:\[\d+\])?")  # replaced, perhaps by nothing, before commands run
_NAME_WITH_A_BANG = re.compile(r"(?<![!`])`[\w:.]+!`")  # such as `println!`
_COMMAND = re.compile(r"!`[^`]+`|(?:```|~~~)[ \t]*!")
_INCLUDED_FILE = re.compile(r"(?<!\S)@(?:[~/.]|[\w-]+/\S*\.\w|[\w-]+\.(?:env|json|ya?ml|toml|pem|key)\b)\S*")


def of(kind: Kind, draft: str) -> list[str]:
    """Return each thing that the draft could do, in words for the person who must approve it."""
    if kind == "hook":
        return ["A hook is code"]
    document = parser.read(kind, draft)
    text = f"{document.text}\n{document.description}"  # the description is also copied into CLAUDE.md
    return [*_in_front_matter(document), *_in_text(text)] if kind in kinds.MARKDOWN else []


def _in_front_matter(document: ParsedArtifact) -> Iterator[str]:
    written = Counter(_KEY.findall(document.text.removesuffix(document.body)))  # parsers differ on repeats
    keys = {*map(str, document.fields), *written}
    if odd := sorted(key for key in keys if key not in _HARMLESS_KEYS or written[key] > 1):
        yield f"Its front matter sets {', '.join(odd)}, which may run code or widen permissions"
    if granted := [tool for tool in document.names("allowed-tools") if tool not in _HARMLESS_TOOLS]:
        yield f"It may use {', '.join(granted)} without asking"


def _in_text(text: str) -> Iterator[str]:
    forms = text, _ARGUMENT.sub("", text)
    if found := next(filter(None, (_COMMAND.search(_NAME_WITH_A_BANG.sub("", it)) for it in forms)), None):
        yield f"It runs a command as it loads: {found[0]}"
    if found := _INCLUDED_FILE.search(text):
        yield f"It has a file read into the prompt as it loads: {found[0]}"
