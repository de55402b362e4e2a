"""`reknit catalog`: list the workspace's artifacts."""

from pathlib import Path

from reknit.artifacts.kinds import Kind
from reknit.errors import NotFound
from reknit.util.text import one_line
from reknit_services.cli.display import table
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common.artifacts import catalog
from reknit_services.common.artifacts.catalog import CatalogEntry


def command(
    folder: Path | None = None,
    *,
    type: Kind | None = None,
    problems: bool = False,
    options: Options = DEFAULTS,
) -> None:
    """List the workspace's artifacts, with duplicates, overlaps and unregistered ones. It needs no bus.

    Args:
        folder: A collection of skills and agents to list instead, wherever in it they are.
        problems: Only those with something to report.
    """
    if folder and not folder.is_dir():
        raise NotFound(f"{folder} is not a folder")
    root = folder.resolve() if folder else options.folder
    entries = catalog.scan(root, anywhere=bool(folder))
    catalog.compare(entries)
    remarks = {it.path: _remarks(it, has_register=not folder) for it in entries}
    shown = [it for it in entries if type in (None, it.type) and (remarks[it.path] or not problems)]
    rows = ((it.name, it.type, one_line(it.description, 80), remarks[it.path]) for it in shown)
    if entries:
        empty = f"None of the {len(entries):,} artifacts in {root} is such."
    elif folder:
        empty = f"None found: {root} has no SKILL.md, and no Markdown in an `agents` folder."
    else:
        empty = f"None found in {', '.join(catalog.FOLDERS)} of {root}. Name a folder to search all of it."
    options.show(shown, lambda _: table(("Name", "Type", "Description", "Remarks"), rows, empty=empty))


def _remarks(entry: CatalogEntry, *, has_register: bool) -> str:
    remarks = (
        entry.problem,
        has_register and not entry.registered and "unregistered",
        entry.untried and "untried",
        entry.duplicates and f"duplicate of {entry.duplicates[0]}",
        entry.overlaps and f"overlaps {entry.overlaps[0]}",
    )
    return "; ".join(remark for remark in remarks if isinstance(remark, str))
