"""The built-in coder's tools, which reach only the staged copy. A model reads their docstrings."""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import ParamSpec

from reknit import limits
from reknit.client import skill_files
from reknit.errors import UNPARSABLE
from reknit.util.text import trim

P = ParamSpec("P")

_ANSWER_BYTES = 64 * limits.KIB


@dataclass
class FileTools:
    root: Path
    has_changed: bool = False

    def all(self) -> list[Callable[..., str]]:
        tools: list[Callable[..., str]] = [
            *(self.edit_file, self.write_file),
            *(self.read_file, self.list_files, self.delete_file),
        ]
        return list(map(_answering, tools))

    def list_files(self, folder: str = ".") -> str:
        """List the files under a folder."""
        return "\n".join(name for name, _ in skill_files.files(self._inside(folder)))

    def read_file(self, path: str, first_line: int = 1) -> str:
        """Read a file."""
        return "".join(self._inside(path).read_text().splitlines(keepends=True)[max(first_line, 1) - 1 :])

    def write_file(self, path: str, text: str) -> str:
        """Create a file, or replace all of its text."""
        file = self._inside(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        self.has_changed = True
        return "Written." + (_syntax_error(text) if file.suffix == ".py" else "")

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace the text `old`, which occurs once in the file, with `new`."""
        text = self._inside(path).read_bytes().decode()
        if old == new:
            raise ValueError("`new` is the same as `old`, so nothing has changed")
        if "\r\n" in text and old.replace("\n", "\r\n") in text:  # `read_file` shows every break as \n
            old, new = old.replace("\n", "\r\n"), new.replace("\r\n", "\n").replace("\n", "\r\n")
        if (count := text.count(old)) != 1:
            remedy = "add the text around it" if count else "copy one line exactly, or use write_file"
            raise ValueError(f"`old` occurs {count} times; {remedy}")
        return self.write_file(path, text.replace(old, new))

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        self._inside(path).unlink()
        self.has_changed = True
        return "Deleted."

    def _inside(self, path: str) -> Path:
        resolved = (self.root / path).resolve()
        if not resolved.is_relative_to(self.root) or ".git" in resolved.relative_to(self.root).parts:
            raise ValueError(f"{path} is outside the project")
        return resolved


def _syntax_error(source: str) -> str:
    """Return a warning if Python source does not parse. It is no refusal, as the project's may be newer."""
    with suppress(*UNPARSABLE):
        try:
            ast.parse(source.removeprefix("\ufeff"))
        except SyntaxError as error:
            return f" But line {error.lineno} is now invalid ({error.msg}):\n{error.text or ''}"
    return ""


def _answering(tool: Callable[P, str]) -> Callable[P, str]:
    """Wrap a tool so that the model is told of its mistakes, and carries on."""

    @wraps(tool)
    def answer(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return trim(tool(*args, **kwargs), _ANSWER_BYTES)
        except OSError as error:
            return f"Error: {error.strerror}"
        except (ValueError, RuntimeError) as error:
            return f"Error: {error}"

    return answer
