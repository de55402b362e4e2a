"""Algorithm 1: a bug is its root cause, the place in the skill's own code, and a masked message."""

from functools import lru_cache
from typing import NamedTuple

from reknit.diagnosis.grouping.v1.masking import MASK, Masker, is_constant, is_id
from reknit.diagnosis.grouping.v1.templates import without_fields
from reknit.diagnosis.library_frames import is_library
from reknit.diagnosis.parser.v1 import chains
from reknit.diagnosis.regex import compiled, words
from reknit.diagnosis.stack_traces import Cause, Chain, Frame

_LINES = 6
_LONGEST_MESSAGE = 1500

_INLINE = words("<listcomp> <dictcomp> <setcomp> <genexpr>")

# The wording of these follows the data or the Python version; the line that raised them says it all.
_SAID_BY_THE_LINE = words("""
    ZeroDivisionError IndexError RecursionError JSONDecodeError UnicodeDecodeError UnicodeEncodeError
    UnboundLocalError OverflowError MemoryError
""")
_PARSER = r"(?:Parser?|Scanner|XMLSyntax|TOMLDecode)Error$"


Parts = tuple[tuple[str, str], ...]


class Identity(NamedTuple):
    parts: Parts  # what is hashed, each with a label for people
    masked: tuple[str, ...]


def identify(error_type: str, error_message: str, traceback: str) -> Identity:
    return _identify(chains(error_type, error_message, traceback))


@lru_cache(maxsize=64)
def _identify(found: tuple[Chain, ...]) -> Identity:
    masker = Masker()
    return combine({parts_of(chain, masker) for chain in found}, masker)


def combine(members: set[Parts], masker: Masker) -> Identity:
    """Return one identity for the members of an exception group, whatever their order and number."""
    parts = tuple(part for member in sorted(members) for part in member)
    return Identity(parts, tuple(dict.fromkeys(masker.masked)))


def parts_of(chain: Chain, masker: Masker) -> Parts:
    """Return what is hashed of one chain.

    Wrappers outside the exception that first reached the skill's code belong to its callers.
    """
    subject, frames = _first_in_own_code(chain)
    parts = [("type", subject.name), ("message", _message(subject, frames, masker))]
    if frames:
        parts += _place(subject, frames)
    if (root := chain[-1]) is not subject:
        parts += [("cause", root.name), ("cause's message", _message(root, frames, masker))]
    return tuple((label, text) for label, text in parts if text)


def _first_in_own_code(chain: Chain) -> tuple[Cause, list[Frame]]:
    for link in reversed(chain):
        if frames := [frame for frame in link.frames if not is_library(frame)]:
            return link, frames
    # A skill that was installed as a package: its trace starts in that package.
    home = next((_package(link.frames[0]) for link in chain if link.frames), "")
    for link in reversed(chain):
        if home and (frames := [frame for frame in link.frames if _package(frame) == home]):
            return link, frames
    return chain[0], []


def _package(frame: Frame) -> str:
    found = compiled(r"(?:-packages|node_modules)[/\\]([^/\\]+)").search(frame.file)
    return found[1] if found else ""


def _place(link: Cause, frames: list[Frame]) -> list[tuple[str, str]]:
    # Where in its cycle a recursion overflows is chance, and newer Pythons give comprehensions no frame.
    if link.name in ("RecursionError", "StackOverflowError"):
        repeated = [frame for frame in frames[-20:] if frames[-20:].count(frame) > 1]
        frames = [min(repeated or frames[-1:])._replace(source="")]
    named = next((frame for frame in reversed(frames) if frame.function not in _INLINE), frames[-1])
    file = named.file.replace("\\", "/").rpartition("/")[2]
    function = compiled(r"^(?:Object|Module|exports|module\.exports)\.| \[as .*|\$\d+").sub(
        "", named.function
    )
    place = [("function", f"{MASK if is_id(file) or file.startswith('tmp') else file} {function}".strip())]
    if not file.endswith(".py"):  # only Python prints the source of every frame
        return place
    return [*place, ("line", " ".join(frames[-1].source.partition("  #")[0].split()))]


def _message(link: Cause, frames: list[Frame], masker: Masker) -> str:
    source = frames[-1].source if frames else ""
    by_a_parser = source and compiled(_PARSER).search(link.name) and link.frames[-1:] != tuple(frames[-1:])
    if by_a_parser or (source and link.name in _SAID_BY_THE_LINE):
        return masker.hide(link.message)
    if link.name == "KeyError" and (key := compiled(r"'([^']{1,120})'").fullmatch(link.message)):
        return link.message if _is_fixed_key(key[1], frames) else masker.hide(key[1])
    text = link.message[:_LONGEST_MESSAGE]
    if link.frames and frames and link.frames[-1] == frames[-1]:
        text = without_fields(text, source, masker)
    if link.name == "AttributeError" and compiled(r"getattr\([^,]*, *[^ '\"]").search(source):
        text = compiled(r"(?<=has no attribute )'.*").sub(lambda name: masker.hide(name[0]), text)
    if text.startswith(("[\n", "{\n")):  # indented JSON
        text = " ".join(text.split())
    if link.name == "SyntaxError" and "JSON" in text:  # Node quotes the text that it could not parse
        return masker.hide(text) + " JSON"
    if link.type:
        text = "\n".join(text.partition("\n\n")[0].splitlines()[:_LINES])
        return f"{masker.message(text)} {link.codes}".strip()
    return " | ".join(list(dict.fromkeys(masker.message(line) for line in text.splitlines()))[-_LINES:])


def _is_fixed_key(key: str, frames: list[Frame]) -> bool:
    """Return whether the code spells out a missing key, which then names the bug, unlike one from input."""
    if not frames or not frames[-1].source:
        return not is_id(key)
    nearby = [frame.source for frame in frames[-2:] if frame.file == frames[-1].file]
    spellings = (f"'{key}'", f'"{key}"', f"{{{key}}}")
    return is_constant(key) or any(spelling in source for source in nearby for spelling in spellings)
