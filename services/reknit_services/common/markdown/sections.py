"""Writing a marked section of a file that belongs to a person.

Everything outside the marks stays byte for byte, whatever the encoding, line ending or byte order mark.
"""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reknit.errors import Rejected
from reknit.util import files

_BREAK = r"\r\n|\n|\r"
_LINE = re.compile(rf"([^\r\n]*)(?:{_BREAK}|\Z)")
_HEADING = re.compile(r"(#{1,6})[ \t]+(.*?)[ \t]*")
_ROOM_FOR_THE_COUNT = 60


@dataclass(frozen=True)
class Section:
    """A marked section. It goes at the end of the text under `heading`, which is added if missing."""

    name: str
    heading: str
    limit: int  # bytes of UTF-8 between the marks
    preface: str = ""

    def write(self, path: Path, entries: Sequence[str], *, private: bool = False) -> bool:
        """Write the first entries that fit; with none, remove the section. Return whether it changed."""
        try:
            old = path.read_bytes()
        except FileNotFoundError:
            old = b""
        try:
            new = self.spliced(old, entries)
        except Rejected as error:
            raise Rejected(f"{path}: {error}") from None
        if new != old:
            files.write_atomically(path, new, private=private)
        return new != old

    def has_heading_in(self, path: Path) -> bool:
        return path.is_file() and self._end_of_heading(_text(path.read_bytes())) is not None

    def lines_in(self, data: bytes) -> list[str]:
        """Return the lines between the marks."""
        text = _text(data)
        before, after = self._around(text)
        return re.split(_BREAK, text[len(before) : len(text) - len(after)].strip())[1:-1]

    def spliced(self, data: bytes, entries: Sequence[str]) -> bytes:
        if "\0" in (text := _text(data)):
            raise Rejected("it is not UTF-8; save the file as UTF-8")
        newline = found[0] if (found := re.search(_BREAK, text)) else "\n"
        before, after = self._around(text)
        if entries:
            lines = [self._begin, *self._body(entries, before + newline + after), self._end]
            gap = "\r" if before.endswith("\r") else newline  # or a lone CR would join an LF
            block = (gap if before else "") + newline.join(lines) + newline
        else:  # a last line that had no break keeps one only if text follows it
            block = newline if after and before and before[-1] not in "\r\n" else ""
        bom = codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8)
        return bom + (before + block + after).encode("utf-8", "surrogateescape")

    @property
    def _begin(self) -> str:
        return f"<!-- reknit:{self.name}:begin (rewritten by reknit; put your own text outside) -->"

    @property
    def _end(self) -> str:
        return f"<!-- reknit:{self.name}:end -->"

    def _around(self, text: str) -> tuple[str, str]:
        """Return the text before and after the section, which owns the line break on each side."""
        mark = rf"<!-- reknit:{re.escape(self.name)}:"
        begins = list(re.finditer(rf"(?:\A|{_BREAK}){mark}begin[^\r\n]*", text))
        ends = list(re.finditer(rf"(?<=[\r\n]){mark}end -->[ \t]*(?:{_BREAK})?", text))
        if not begins and not ends:
            at = self._end_of_heading(text) or len(text)
            return text[:at], text[at:]
        if len(begins) != 1 or len(ends) != 1 or ends[0].start() < begins[0].end():
            raise Rejected(
                f"the marks of reknit's section {self.name!r} are damaged; remove what is left of them"
            )
        return text[: begins[0].start()], text[ends[0].end() :]

    def _end_of_heading(self, text: str) -> int | None:
        """Return the offset at which the last non-blank line under the heading ends."""
        level, _, title = self.heading.partition(" ")
        end, in_code, in_ours = None, False, False
        for line in _LINE.finditer(text):
            if line[1].startswith("<!-- reknit:"):
                if end is not None and ":begin" in line[1]:
                    break
                in_ours = ":begin" in line[1]
            in_code ^= line[1].lstrip().startswith(("```", "~~~"))
            heading = None if in_code or in_ours else _HEADING.fullmatch(line[1])
            if end is None:
                is_it = heading and (heading[1], heading[2].casefold()) == (level, title.casefold())
                end = line.end() if is_it else None
            elif heading and len(heading[1]) <= len(level):
                break
            elif line[1].strip():
                end = line.end()
        return end

    def _body(self, entries: Sequence[str], outside: str) -> list[str]:
        parts = [] if self._end_of_heading(outside) else [self.heading, ""]
        parts += [self.preface, ""] if self.preface else []
        room = self.limit - len("\n".join(parts).encode()) - _ROOM_FOR_THE_COUNT
        for written, entry in enumerate(entries):
            if (room := room - len(entry.encode()) - 1) < 0:
                parts += ["", f"{len(entries) - written:,} more did not fit."]
                break
            parts.append(entry)
        return re.split(_BREAK, "\n".join(parts).replace("\0", "").replace("<!--", "<\\!--").rstrip())


def _text(data: bytes) -> str:
    """Return text that encodes back to the same bytes, less a byte order mark."""
    return data.decode("utf-8-sig", "surrogateescape")
