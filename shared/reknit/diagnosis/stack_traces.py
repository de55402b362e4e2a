"""An error as a chain of causes, read from what Python, Node, Java, Go, Rust or Ruby printed.

Algorithm 1 depends on this module, so what it returns never changes. `parser` prepares other layouts for it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reknit.diagnosis.regex import compiled


class Frame(NamedTuple):
    file: str
    function: str
    source: str = ""


class Cause(NamedTuple):
    """One exception. Its frames run from the outermost call to the place where it was raised."""

    type: str
    message: str
    frames: tuple[Frame, ...] = ()
    codes: str = ""  # the `code` and `status` properties that Node prints after the frames

    @property
    def name(self) -> str:
        return self.type.rpartition(".")[2]


Chain = tuple[Cause, ...]
"""From the exception that was reported to its root cause."""

_MEMBERS = 8
_CAUSE = "The above exception was the direct cause"
_CONTEXT = "During handling of the above exception"
_PYTHON_FRAME = r'\s{0,40}File "([^"]{1,500})", line \d+(?:, in (.*))?'
_PYTHON_ERROR = r"((?:[\w<>]++\.)*+[A-Za-z_]\w*+)(?::(?: |$)(.*)|$)"
_GROUP_RULE = r"(?m)^ {1,80}\+(?:-\+)?-{16}.*$"
_AT_FRAME = r"\s{1,40}at (?:async |new )?(?:([^()]{1,300}?) ?\((.*)\)|(\S+:\d+))(?: \{|,| ~?\[.*)?$"
_AT_HEADER = (
    r"\s{0,40}(?:Exception in thread \"[^\"]{0,99}\" |Uncaught |(?P<cause>Caused by: |\[?cause\]?: ))?"
    r"(?:<ref \*\d> )?\[?"
    r"(?P<type>[\w.$]{0,200}(?:Error|Exception|error|Throwable|Failure))"
    r"(?: \[(?P<tag>\w+)\])?(?::(?P<text>.*)|$)"
)
_PROPERTY = r"\s{1,8}(code|status|statusCode): '?([\w.-]{1,60})'?,?$"


def read(text: str) -> list[Chain]:
    """Return the chains in a trace: one for each member of an exception group, none if it is no trace."""
    if 'File "' in text and (chains := _python_group(text)):
        return chains
    lines = text.splitlines()
    chain = _at_style(lines) or _go(text) or _rust(text) or _ruby(text) or _pytest(lines)
    return [chain] if chain else []


def _python_group(text: str) -> list[Chain]:
    pieces = compiled(_GROUP_RULE).split(text)
    if len(pieces) == 1:
        return [chain] if (chain := _python(text)) else []
    head, *members, tail = (_python(re.sub(r"(?m)^ {1,80}[|+] ?", "", piece)) for piece in pieces)
    leaves = [chain for chain in members if chain and "ExceptionGroup" not in chain[0].type]
    return [tail + head[:1] + chain for chain in leaves[:_MEMBERS]] or ([head] if head else [])


def _python(text: str) -> Chain:
    chain: list[Cause] = []
    for joint, lines in _python_sections(text):
        link = _python_link(lines)
        if not (link.type or link.frames):
            continue
        if chain and joint != _CAUSE and not (joint == _CONTEXT and _translates(link, chain[-1])):
            chain.clear()
        chain.append(link)
    return tuple(reversed(chain))


def _python_sections(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the lines of each exception, and the sentence that joins it to the one before."""
    joint = ""
    lines: list[str] = []
    for line in text.splitlines():
        sentence = next((start for start in (_CAUSE, _CONTEXT) if line.startswith(start)), "")
        if sentence or line.strip().removeprefix("Exception Group ") == "Traceback (most recent call last):":
            if lines or sentence:
                yield joint, lines
                joint, lines = sentence, []
        elif lines or line.strip():
            lines.append(line)
    yield joint, lines


def _python_link(lines: list[str]) -> Cause:
    frames: list[Frame] = []
    has_frames = any(compiled(_PYTHON_FRAME).match(line) for line in lines)
    for number, line in enumerate(lines):
        if frame := compiled(_PYTHON_FRAME).match(line):
            frames.append(Frame(frame[1], frame[2] or ""))
        elif line.startswith("    ") and frames and not frames[-1].source:
            frames[-1] = frames[-1]._replace(source=line.strip())
        elif (frames or not has_frames) and (error := compiled(_PYTHON_ERROR).match(line)):
            message = "\n".join([error[2] or "", *lines[number + 1 :]]).strip().removesuffix('"""')
            return Cause(error[1], message.strip(), tuple(frames))
    return Cause("", "", tuple(frames))


def _translates(link: Cause, handled: Cause) -> bool:
    """Return whether a handler raised this to report what it caught, and did not itself go wrong."""
    if not link.frames or not handled.frames:
        return True
    if link.frames[-1].source and not compiled(r"\braise\b").search(link.frames[-1].source):
        return False
    handler = handled.frames[0][:2]
    looked_up = handled.name in ("KeyError", "AttributeError", "IndexError")  # often a cache miss
    return any(frame[:2] == handler for frame in link.frames[-1 if looked_up else -2 :])


def _at_style(lines: list[str]) -> Chain:
    """Parse a Node or JVM trace: a header, `at` lines from the innermost call outwards, then the cause."""
    blocks: list[tuple[re.Match[str], list[str], str]] = []
    for number, line in enumerate(lines):
        if header := compiled(_AT_HEADER).match(line):
            above = [text.strip() for text in lines[max(number - 3, 0) : number] if text.strip()]
            pointed_at = above[-2] if len(above) > 1 and not above[-1].strip("^") else ""
            blocks.append((header, [], pointed_at))
        elif blocks:
            blocks[-1][1].append(line)
    chain: list[Cause] = []
    for header, body, source in blocks:
        link = _at_link(header, body, source)
        if header["cause"] or (chain and link.frames and header[0][0].isspace()):
            chain.append(link)
        elif link.frames:
            chain = [link]
    return tuple(chain) if any(link.frames for link in chain) else ()


def _at_link(header: re.Match[str], body: list[str], source: str) -> Cause:
    message, codes = [header["text"] or ""], [header["tag"] or ""]
    frames: list[Frame] = []
    for line in body:
        if frame := compiled(_AT_FRAME).match(line):
            file = compiled(r"(?::\d{1,9}){1,2}$").sub("", frame[2] or frame[3] or "")
            frames.append(Frame(file, frame[1] or "", source if "throw" in source and not frames else ""))
        elif not frames:
            message.append(line)
        elif found := compiled(_PROPERTY).match(line):
            codes.append(f"{found[1]}={found[2]}")
    return Cause(header["type"], "\n".join(message).strip(), tuple(reversed(frames)), " ".join(codes).strip())


def _go(text: str) -> Chain:
    panic = compiled(r"(?m)^(?:panic|fatal error): (.*)").search(text)
    if not panic or "\ngoroutine " not in text:
        return ()
    stack = text.partition("\ngoroutine ")[2].partition("\n\n")[0]
    calls = compiled(r"(?m)^(\S{1,300})\([^()\n]*\)\n\t(.{1,500}):\d+").findall(stack)
    return (Cause("panic", panic[1], tuple(Frame(file, function) for function, file in reversed(calls))),)


def _rust(text: str) -> Chain:
    panic = compiled(r"(?m)^thread '.{0,99}panicked at (.{1,500}?):\d+:\d+:\n(.*)").search(text)
    return (Cause("panic", panic[2], (Frame(panic[1], ""),)),) if panic else ()


def _ruby(text: str) -> Chain:
    place = r"(.{1,500}?):\d+:in [`']([^'\n]{1,200})'"
    error = compiled(rf"(?m)^(?!\s){place}: (.*) \(([A-Z][\w:]{{1,99}})\)$").search(text)
    if not error:
        return ()
    calls = [(error[1], error[2]), *compiled(rf"(?m)^\tfrom {place}").findall(text)]
    return (Cause(error[4].replace("::", "."), error[3], tuple(Frame(*call) for call in reversed(calls))),)


def _pytest(lines: list[str]) -> Chain:
    """Parse pytest's output, which marks the exception with `E`."""
    marked = [line[1:].strip() for line in lines if line.startswith("E   ")]
    errors = [found for line in marked if (found := compiled(_AT_HEADER).match(line))]
    if not marked:
        return ()
    failed = next((line.split()[1] for line in lines if line.startswith("FAILED ") and "::" in line), "")
    file, _, test = failed.partition("::")
    frames = (Frame(file, test.partition("[")[0]),) if failed else ()
    if errors:
        return (Cause(errors[-1]["type"], (errors[-1]["text"] or "").strip(), frames),)
    return (Cause("AssertionError" if marked[0].startswith("assert") else "", marked[0], frames),)
