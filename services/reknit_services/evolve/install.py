"""Putting an artifact and its registration into a workspace, and taking them out. Both can be repeated."""

import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from reknit.artifacts import kinds
from reknit.diagnosis import Redactor
from reknit.errors import Rejected
from reknit.model.evolution import Evolution
from reknit.util import codec, files
from reknit_services.common.artifacts import catalog
from reknit_services.evolve.installed import stored_form
from reknit_services.evolve.rules import drafts, edits, registration, revision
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
    if evolution.request.revise:  # its evidence quotes orders, and so stays out of the repository
        files.write_atomically(workspace / kinds.DRAFTS / ".gitignore", b"*\n")
        path = (workspace / evolution.draft_path).with_name(revision.EVIDENCE_FILE)
        files.write_atomically(path, evolution.report.encode(), private=True)
    elif read(path := workspace / evolution.request.place.report) != evolution.report.encode():
        _keep_if_foreign(workspace, path, evolution.report)
        files.write_atomically(path, evolution.report.encode())


def enable(workspace: Path, evolution: Evolution) -> None:
    assert evolution.draft
    place, content = evolution.request.place, evolution.draft.encode()
    with transaction(workspace) as changes:
        for path in evolution.request.paths:
            if read(workspace / path) not in (None, content):
                raise Rejected(f"another file has appeared at {path}")
        artifacts = {workspace / path: content for path in evolution.request.paths}
        # The artifact comes last, so that not even a power cut leaves it in use but unregistered.
        changes.commit(_registers(workspace, evolution, present=True) | artifacts)
        namesakes = [it for it in catalog.scan(workspace) if it.name.casefold() == place.name]
        if others := [it.path for it in namesakes if it.path != place.path]:
            raise Rejected(f"its name has since been taken by {others[0]}")
        if not any(it.registered and not it.problem for it in namesakes):
            raise Rejected(f"{place.path} could not be discovered after it was written")
    clear_draft(workspace, evolution)


def withdraw(workspace: Path, evolution: Evolution) -> None:
    """Take out what an evolution that was undone, or aborted during Enable, has put in."""
    assert evolution.draft
    artifacts = [workspace / path for path in evolution.request.paths]
    report = workspace / evolution.request.place.report
    with transaction(workspace) as changes:
        gone = [artifact for artifact in artifacts if read(artifact) == evolution.draft.encode()]
        if evolution.undone:
            for artifact in artifacts:
                _keep_if_foreign(workspace, artifact, evolution.draft)
            _keep_if_foreign(workspace, report, evolution.report)
            gone = [*artifacts, report]
        changes.commit(dict.fromkeys(gone) | _registers(workspace, evolution, present=False))
    for artifact in artifacts:
        with suppress(OSError):
            artifact.parent.rmdir()


def revise(workspace: Path, evolution: Evolution, redactor: Redactor) -> None:
    """Make a revision's edit in each copy of its artifact, and keep the files as they were."""
    assert evolution.draft and evolution.previous is not None
    with transaction(workspace) as changes:
        contents = _rows(workspace, evolution, evolution.draft, tried=bool(evolution.trial))
        for number, path in enumerate(evolution.request.paths):
            saved = (read(workspace / path) or b"").decode(errors="replace")
            if (text := stored_form(redactor, saved)) == evolution.previous:
                files.write_atomically(_backup(workspace, evolution, number), saved.encode(), private=True)
                contents[workspace / path] = edits.applied(saved, text, evolution.draft).encode()
            elif text != evolution.draft:
                raise Rejected(f"{path} has changed since this revision began; restore it, or abort")
        changes.commit(contents)
    clear_draft(workspace, evolution)


def revert(workspace: Path, evolution: Evolution, redactor: Redactor) -> None:
    """Put back what a revision replaced, once it is undone or was aborted during Enable."""
    assert evolution.draft and evolution.previous is not None
    with transaction(workspace) as changes:
        contents: dict[Path, bytes | None] = {}
        for number, path in enumerate(workspace / it for it in evolution.request.paths):
            saved = (read(path) or b"").decode(errors="replace")
            if (text := stored_form(redactor, saved)) == evolution.draft:
                reverted = edits.applied(saved, text, evolution.previous).encode()
            elif evolution.undone and saved and text != evolution.previous:
                _keep_if_foreign(workspace, path, evolution.draft)
                reverted = evolution.previous.encode()
            else:
                continue
            contents[path] = read(_backup(workspace, evolution, number)) or reverted
        if contents:
            changes.commit(contents | _rows(workspace, evolution, evolution.previous, tried=False))


def mark_tried(workspace: Path, evolution: Evolution) -> None:
    with transaction(workspace) as changes:
        changes.commit(_rows(workspace, evolution, None, tried=True))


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


def _rows(
    workspace: Path, evolution: Evolution, text: str | None, *, tried: bool
) -> dict[Path, bytes | None]:
    registers = {workspace / file: read(workspace / file) for file in (kinds.ROUTING, kinds.CATALOG)}
    place = evolution.request.place
    return {
        path: registration.updated(old, place, text, tried=tried) for path, old in registers.items() if old
    }


def _backup(workspace: Path, evolution: Evolution, number: int) -> Path:
    return workspace / kinds.DRAFTS / "replaced" / f"{evolution.id}-{number}.md"


def _keep_if_foreign(workspace: Path, path: Path, ours: str) -> None:
    """Keep a copy of a file if someone's edits to it are about to be replaced or removed."""
    if (data := read(path)) and data != ours.encode():
        name = f"{path.parent.name}-{sha256(data).hexdigest()[:8]}-{path.name}"
        files.write_atomically(workspace / kinds.DRAFTS / "kept" / name, data)
