"""Putting an artifact and its registration into a workspace, and taking them out. Both can be repeated."""

import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from reknit.artifacts import kinds
from reknit.errors import Rejected
from reknit.model.evolution import Evolution
from reknit.util import codec, files
from reknit_services.common.artifacts import catalog
from reknit_services.evolve.rules import drafts, registration
from reknit_services.evolve.transaction import read, transaction


def write_schemas(workspace: Path) -> None:
    """Write the artifacts' schemas. A file of the workspace's own with such a name is left alone."""
    for kind in kinds.KINDS:
        path, ours = (
            workspace / kinds.Place("schema", f"{kind}-schema").path,
            codec.pretty(drafts.schema(kind)),
        )
        if (old := read(path)) is None or (old != ours and catalog.OWN_SCHEMA.encode() in old):
            files.write_atomically(path, ours)


def write_report(workspace: Path, evolution: Evolution) -> None:
    path = workspace / evolution.request.place.report
    if read(path) != (report := evolution.report.encode()):
        _keep_if_foreign(workspace, path, evolution.report)
        files.write_atomically(path, report)


def enable(workspace: Path, evolution: Evolution) -> None:
    assert evolution.draft
    place, content = evolution.request.place, evolution.draft.encode()
    with transaction(workspace) as changes:
        if read(workspace / place.path) not in (None, content):
            raise Rejected(f"another file has appeared at {place.path}")
        # The artifact comes last, so that not even a power cut leaves it in use but unregistered.
        changes.commit(_registers(workspace, evolution, present=True) | {workspace / place.path: content})
        namesakes = [it for it in catalog.scan(workspace) if it.name.casefold() == place.name]
        if others := [it.path for it in namesakes if it.path != place.path]:
            raise Rejected(f"its name has since been taken by {others[0]}")
        if not any(it.registered and not it.problem for it in namesakes):
            raise Rejected(f"{place.path} could not be discovered after it was written")
    clear_draft(workspace, evolution)


def withdraw(workspace: Path, evolution: Evolution) -> None:
    """Take out what an evolution that was undone, or aborted during Enable, has put in."""
    assert evolution.draft
    place = evolution.request.place
    artifact, report = workspace / place.path, workspace / place.report
    with transaction(workspace) as changes:
        gone: dict[Path, bytes | None] = {}
        if evolution.undone:
            _keep_if_foreign(workspace, artifact, evolution.draft)
            _keep_if_foreign(workspace, report, evolution.report)
            gone = {artifact: None, report: None}
        elif read(artifact) == evolution.draft.encode():
            gone = {artifact: None}
        changes.commit(gone | _registers(workspace, evolution, present=False))
    with suppress(OSError):
        artifact.parent.rmdir()


def check_staged(workspace: Path, evolution: Evolution) -> None:
    """Refuse an approval if the draft on disk, which a person has read, is not the stored one."""
    if read(workspace / evolution.draft_path) != (evolution.draft or "").encode():
        raise Rejected(
            f"{evolution.draft_path} is no longer the text that was verified; "
            "`reknit evolve resume` puts that back, for you to read"
        )


def stage(workspace: Path, evolution: Evolution, text: str) -> None:
    _keep_if_foreign(workspace, workspace / evolution.draft_path, text)
    files.write_atomically(workspace / evolution.draft_path, text.encode())


def clear_draft(workspace: Path, evolution: Evolution) -> None:
    shutil.rmtree((workspace / evolution.draft_path).parent, ignore_errors=True)


def _registers(workspace: Path, evolution: Evolution, *, present: bool) -> dict[Path, bytes | None]:
    contents: dict[Path, bytes | None] = {}
    for listing in registration.registrations(evolution):
        path = workspace / listing.file
        try:
            old = read(path)
            new = listing.applied(old or b"", present=present)
        except Rejected as error:
            raise Rejected(f"{listing.file}: {error}") from None
        if new != (old or b""):
            contents[path] = new if new or path.is_symlink() else None
    return contents


def _keep_if_foreign(workspace: Path, path: Path, ours: str) -> None:
    """Keep a copy of a file if someone's edits to it are about to be replaced or removed."""
    if (data := read(path)) and data != ours.encode():
        name = f"{path.parent.name}-{sha256(data).hexdigest()[:8]}-{path.name}"
        files.write_atomically(workspace / kinds.DRAFTS / "kept" / name, data)
