"""The difference between two texts of an artifact, and the version that names a text."""

from difflib import SequenceMatcher

from reknit.model.lessons import identity

_SMALL = 30  # lines


def version(text: str) -> str:
    """Return a hash of a text's words, so that spacing and line endings make no new version."""
    return identity(*text.split())[:12]


def changed_lines(old: str, new: str) -> tuple[list[str], list[str]]:
    """Return the lines that were removed, and those that were added."""
    before, after = old.splitlines(), new.splitlines()
    edits = [it for it in SequenceMatcher(None, before, after).get_opcodes() if it[0] != "equal"]
    return (
        [line for _, start, end, _, _ in edits for line in before[start:end]],
        [line for _, _, _, start, end in edits for line in after[start:end]],
    )


def objection(old: str, new: str) -> str | None:
    """Say why a draft is not a small edit."""
    if version(old) == version(new):
        return "it changes nothing"
    size, most = max(map(len, changed_lines(old, new))), max(_SMALL, old.count("\n") // 3)
    return f"it changes {size} lines, and a revision may change {most}" if size > most else None


def applied(saved: str, old: str, new: str) -> str:
    """Edit a file as it is `saved`, whose lines `old` has in redacted form.

    The lines that stay keep their bytes, and new ones get the file's line ending.
    """
    mark, ending = "\ufeff" * saved.startswith("\ufeff"), "\r\n" if "\r\n" in saved else "\n"
    own, before, after = saved.removeprefix(mark).splitlines(True), old.splitlines(True), new.splitlines(True)
    lines = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        added = [line.replace("\n", ending) for line in after[new_start:new_end]]
        lines += own[start:end] if tag == "equal" else added
    return mark + "".join(lines)
