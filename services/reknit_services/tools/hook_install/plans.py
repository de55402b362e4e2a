"""The files that an install or an uninstall would change, worked out before any is touched."""

import difflib
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from reknit.errors import UNPARSABLE, Rejected
from reknit.model.lessons import identity
from reknit.util import files, paths
from reknit_services.hooks import last_seen
from reknit_services.tools.hook_install.runtimes import Json, Runtime


@dataclass
class InstallPlan:
    """New contents by path. None removes a file."""

    changes: dict[Path, bytes | None] = field(default_factory=dict)
    originals: dict[Path, bytes | None] = field(default_factory=dict)  # our copies of what was there before

    def put(self, path: Path, data: bytes | None) -> None:
        if data != _bytes(path):
            self.changes[path] = data

    def diff(self) -> str:
        """Return a diff of the changes, with no context lines, since a neighbouring setting may be a key."""
        return "\n".join(
            line
            for path, data in self.changes.items()
            for line in difflib.unified_diff(
                _lines(_bytes(path)), _lines(data), str(path), str(path), n=0, lineterm=""
            )
        )

    def apply(self) -> None:
        last_seen.folder()
        for path, data in (self.originals | self.changes).items():
            if data is None:
                path.unlink(missing_ok=True)
                if path.parent.name == "reknit":  # the plugin's own folder, unless something else is in it
                    with suppress(OSError):
                        path.parent.rmdir()
            else:
                files.write_atomically(path, data, private=path in self.originals)


def install(runtime: Runtime, command: list[str]) -> InstallPlan:
    plan = InstallPlan()
    for path, data in runtime.shipped().items():
        plan.put(path, data)
    before = read(runtime.file)
    with _rejecting_unknown_shapes(runtime):
        runtime.add(after := deepcopy(before), command)
        is_first = runtime.command(before) is None
    if after != before:
        plan.put(runtime.file, in_the_style_of(runtime.file, after))
        if is_first:
            plan.originals[original_of(runtime.file)] = _bytes(runtime.file)
    return plan


def uninstall(runtime: Runtime) -> InstallPlan:
    """Plan an uninstall. If nothing else has changed, the settings file is put back byte for byte."""
    plan, before, original = InstallPlan(), read(runtime.file), original_of(runtime.file)
    with _rejecting_unknown_shapes(runtime):
        runtime.remove(after := deepcopy(before))
        if after != before:
            runtime.add(round_trip := read(original), runtime.command(before) or [])
            runtime.remove(round_trip)
            is_ours_alone = not original.exists() and not runtime.file.is_symlink()
            is_as_it_was = after == round_trip and (original.exists() or is_ours_alone)
            plan.put(runtime.file, _bytes(original) if is_as_it_was else in_the_style_of(runtime.file, after))
            plan.originals[original] = None
    for path in runtime.shipped():
        plan.put(path, None)
    return plan


def mentions_reknit(runtime: Runtime) -> bool:
    return runtime.file.exists() and "reknit-hook" in files.read_text(runtime.file)


def installed_command(runtime: Runtime) -> list[str] | None:
    with _rejecting_unknown_shapes(runtime):
        return runtime.command(read(runtime.file))


def read(path: Path) -> Json:
    text = files.read_text(path) if path.exists() else ""
    try:
        settings = json.loads(text) if text.strip() else {}
    except UNPARSABLE as error:
        raise Rejected(f"{path} is not plain JSON ({_cause(error)}), so it was left alone") from None
    if not isinstance(settings, dict):
        raise Rejected(f"{path} does not hold a JSON object, so it was left alone")
    return settings


def _cause(error: Exception) -> str:
    """Return why text is not JSON, naming the two things that editors allow in it."""
    if isinstance(error, json.JSONDecodeError):
        before, rest = error.doc[: error.pos], error.doc[error.pos :]
        if rest.startswith(("//", "/*")):
            return f"it has a comment on line {error.lineno}"
        if before.rstrip().endswith(",") and rest.startswith(("}", "]")):
            return f"it has a trailing comma before the {rest[0]} on line {error.lineno}"
    return str(error)


@contextmanager
def _rejecting_unknown_shapes(runtime: Runtime) -> Iterator[None]:
    try:
        yield
    except (TypeError, AttributeError, ValueError):
        raise Rejected(
            f"{runtime.file} has hooks or plugins of an unknown shape, so it was left alone"
        ) from None


def original_of(file: Path) -> Path:
    """Return where a file is kept as it was before reknit changed it."""
    return paths.home() / "hooks/originals" / f"{identity(file)}.json"


def in_the_style_of(path: Path, settings: Json) -> bytes:
    """Return settings as JSON, with a file's indentation, line ends and byte order mark."""
    old = files.read_text(path) if path.exists() else ""
    indent = re.search(r'^([ \t]+)"', old, re.MULTILINE)
    text = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    encoding = "utf-8-sig" if (_bytes(path) or b"").startswith(BOM_UTF8) else "utf-8"
    return text.replace("\n", "\r\n" if "\r\n" in old else "\n").encode(encoding, "backslashreplace")


def _bytes(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _lines(data: bytes | None) -> list[str]:
    return (data or b"").decode("utf-8-sig", "replace").splitlines()
