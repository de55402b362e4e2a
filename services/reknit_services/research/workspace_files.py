"""Reading a file of the workspace that findings cite, so that its quote is checked as a page's is."""

import re
from collections.abc import Iterable
from pathlib import Path

from reknit.errors import Rejected
from reknit.util import files
from reknit_services.research.rules import page_text
from reknit_services.research.rules.page_text import Page

_OWN = (".git", ".reknit", ".claude/context", ".claude/memory")  # reknit cannot be its own source
_LINE = re.compile(r"(?::\d+(?:-\d+)?|#[\w-]*)$")


def is_a_path(cited: str) -> bool:
    return not re.match(r"[A-Za-z][\w+.-]*:/|data:", cited)


def read(workspace: Path, cited: str, private: Iterable[Path], most_bytes: int) -> Page | str:
    """Return the file, or why it may not be cited. Its quotes go into reports that are committed."""
    try:
        root = workspace.resolve()
        path = (root / _LINE.sub("", cited)).resolve()
        if not path.is_relative_to(root):
            return "it is outside the workspace"
        if any(path.is_relative_to(it.resolve()) for it in (*private, *(root / own for own in _OWN))):
            return "it is private, ignored by git, or written by reknit"
        if not path.is_file():
            return "the workspace has no such file"
        if path.stat().st_size > most_bytes:
            return f"it is larger than {most_bytes:,} bytes"
        is_html = path.suffix in (".html", ".htm")
        return page_text.read(path.relative_to(root).as_posix(), files.read_text(path), html=is_html)
    except (OSError, ValueError, Rejected) as error:
        return str(error)
