"""The artifacts that a workspace has, and which of them do the same thing."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from reknit.artifacts import kinds
from reknit.artifacts.kinds import Kind
from reknit.errors import Rejected
from reknit.lessons.terms import terms
from reknit.util import files
from reknit_services.common.artifacts import parser
from reknit_services.common.artifacts.parser import ParsedArtifact

FOLDERS = (*map(kinds.folder, kinds.KINDS), *kinds.SKILL_FOLDERS[1:])
OWN_SCHEMA = "urn:reknit:"  # how the `$id` of a schema that reknit wrote starts

UNTRIED = " (untried)"  # after a name in the routing file and the catalog

_OVERLAP = 0.6
_MOST_OVERLAPS = 5
_STOP_WORDS = frozenset(
    terms(
        "agent skill workflow hook schema template need want use used using new create make help able "
        "something expert specialist proactively someone user users asks asked capability"
    )
)
_SYNONYMS = {
    terms(word)[0]: terms(group)[0]
    for group in (
        "review reviewer audit auditor inspect inspector examine critique",
        "check checker validate validator verify verifier lint linter",
        "summary summarise summarize summariser summarizer digest",
        "analyse analyze analysis analyser analyzer",
        "generate generator write writer produce draft",
        "parse parser extract extractor",
        "fix repair debug debugger",
        "convert converter transform",
        "find search locate detect detector",
        "bug defect flaw",
        "kubernetes k8s",
        "database db",
        "documentation docs",
        "presentation pptx slide deck",
        "spreadsheet excel xlsx workbook",
    )
    for word in group.split()
}


class CatalogEntry(msgspec.Struct, kw_only=True):
    type: Kind
    name: str
    path: str
    description: str = ""
    sections: list[str] = []
    tools: list[str] = []
    registered: bool = False
    untried: bool = False
    problem: str | None = None  # why it could not be read
    duplicates: list[str] = []  # paths of others of its type and name
    overlaps: list[str] = []  # paths of others that do much the same
    copies: list[str] = []  # paths at which other runtimes have the same text

    @property
    def summary(self) -> str:
        return f"{self.name.replace('-', ' ')}: {self.description}"


def key_terms(text: str) -> frozenset[str]:
    """Return the stems that say what something does."""
    text = re.sub(r"(?i)\bpowerpoint\b", "pptx", text[:1024])  # or it would be read as two words
    return frozenset(_SYNONYMS.get(term, term) for term in terms(text)) - _STOP_WORDS


def scan(workspace: Path, *, anywhere: bool = False) -> list[CatalogEntry]:
    """Return the artifacts in `FOLDERS`, or with `anywhere` those in any folder of a collection."""
    registry = registry_text(workspace)
    known = set(re.findall(r"[\w-]+", registry))
    untried = set(re.findall(rf"`{re.escape(UNTRIED)} \| `([^`]+)` \|", registry))
    entries: list[CatalogEntry] = []
    first: dict[tuple[str, str], CatalogEntry] = {}
    for path, place in _collection_files(workspace) if anywhere else artifact_files(workspace):
        try:
            document = parser.read(place.type, files.read_text(workspace / path))
        except (OSError, Rejected) as error:
            document = ParsedArtifact(place.type, "", fault=str(error))
        entry = _entry(path, place.name, document, known)
        entry.untried = path in untried
        original = first.setdefault((entry.name, document.text), entry)
        if original.path.partition("/")[0] != path.partition("/")[0] and not anywhere:
            original.copies.append(path)
        elif not str(document.fields.get("$id")).startswith(OWN_SCHEMA):
            entries.append(entry)
    return entries


def registry_text(workspace: Path) -> str:
    """Return the text of the routing file and of the catalog."""
    texts = []
    for relative in (kinds.ROUTING, kinds.CATALOG):
        with suppress(OSError, Rejected):
            texts.append(files.read_text(workspace / relative))
    return "\n".join(texts)


def nearest(need: str, entries: Sequence[CatalogEntry]) -> list[tuple[CatalogEntry, float, float]]:
    """Rank entries, each with the share of the need that it covers and of itself that the need covers."""
    wanted = key_terms(need)
    term_sets = [key_terms(f"{entry.name} {entry.description}") for entry in entries]
    counts = Counter(term for words in term_sets for term in words)

    def weight(words: frozenset[str]) -> float:
        return sum(math.log(4 + len(entries) / max(counts[term], 1)) for term in words)

    whole = weight(wanted) or 1
    scored = [
        (entry, weight(words & wanted) / whole, weight(words & wanted) / (weight(words) or 1))
        for entry, words in zip(entries, term_sets, strict=True)
    ]
    return sorted(scored, key=lambda row: (-row[1], -row[2]))


def compare(entries: Sequence[CatalogEntry]) -> None:
    """Fill in `duplicates` and `overlaps`."""
    namesakes = defaultdict(list)
    for entry in entries:
        namesakes[entry.type, entry.name.casefold()].append(entry.path)
    for entry in entries:
        entry.duplicates = [
            path for path in namesakes[entry.type, entry.name.casefold()] if path != entry.path
        ]
    for one, other in _similar_pairs([key_terms(entry.description) for entry in entries]):
        for entry, rival in ((entries[one], entries[other]), (entries[other], entries[one])):
            if len(entry.overlaps) < _MOST_OVERLAPS and rival.path not in entry.duplicates:
                entry.overlaps.append(rival.path)


def _similar_pairs(term_sets: Sequence[frozenset[str]]) -> Iterator[tuple[int, int]]:
    """Yield the pairs of sets that share most of their terms. Only the rarest terms need an index."""
    counts = Counter(term for words in term_sets for term in words)
    index: dict[str, list[int]] = defaultdict(list)
    for number, words in enumerate(term_sets):
        rarest = sorted(words, key=lambda term: (counts[term], term))[: int(len(words) * (1 - _OVERLAP)) + 1]
        for other in sorted({other for term in rarest for other in index[term]}):
            shared = len(words & term_sets[other])
            if shared >= max(2, _OVERLAP * (len(words) + len(term_sets[other]) - shared)):
                yield other, number
        for term in rarest:
            index[term].append(number)


def artifact_files(workspace: Path) -> Iterator[tuple[str, kinds.Place]]:
    """Yield the path of each artifact that a runtime loads. A folder that is linked twice counts once."""
    visited: defaultdict[str, set[Path]] = defaultdict(set)
    for folder in FOLDERS:
        usual = kinds.folder("skill") if folder in kinds.SKILL_FOLDERS else folder
        for path in _files(workspace, folder, visited[usual]):
            if (place := kinds.identify(usual + path.removeprefix(folder))) and (workspace / path).is_file():
                yield path, place


def _collection_files(root: Path) -> Iterator[tuple[str, kinds.Place]]:
    """Yield what the runtimes load, any other SKILL.md, and the Markdown in any other `agents` folder."""
    loaded = dict(artifact_files(root))
    yield from loaded.items()
    for path in (it for it in _files(root, ".", set()) if it not in loaded):
        whole = root / path
        if whole.name.casefold() == "skill.md":
            yield path, kinds.Place("skill", whole.parent.name)
        elif "agents" in (root.name, *path.split("/")) and (
            place := kinds.identify(f".claude/agents/{path}")
        ):
            yield path, place


def _files(root: Path, under: str, visited: set[Path]) -> Iterator[str]:
    for folder, inner, names in os.walk(root / under, followlinks=True):
        if (real := Path(folder).resolve()) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if name != "node_modules" and not name.startswith("."))
        prefix = f"{Path(folder).relative_to(root).as_posix()}/".removeprefix("./")
        yield from (prefix + name for name in sorted(names))


def _entry(path: str, name: str, document: ParsedArtifact, known: set[str]) -> CatalogEntry:
    if document.type == "agent" and isinstance(own := document.fields.get("name"), str):
        name = own or name  # an agent goes by the name inside it
    return CatalogEntry(
        type=document.type,
        name=name,
        path=path,
        description=document.description[:1024],
        sections=re.findall(r"(?m)^## +(.+)", document.body)[:12],
        tools=document.tools,
        registered=known.issuperset(re.findall(r"[\w-]+", name)),
        problem=document.fault,
    )
