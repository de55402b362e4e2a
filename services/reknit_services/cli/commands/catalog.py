"""`reknit catalog`: list the workspace's artifacts."""

from reknit.artifacts.kinds import Kind
from reknit.util.text import one_line
from reknit_services.cli.display import table
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common.artifacts import catalog
from reknit_services.common.artifacts.catalog import CatalogEntry


def command(*, type: Kind | None = None, problems: bool = False, options: Options = DEFAULTS) -> None:
    """List the artifacts under .claude/, with duplicates, overlaps and unregistered ones. It needs no bus.

    Args:
        problems: Only those with something to report.
    """
    entries = catalog.scan(options.folder)
    catalog.compare(entries)
    shown = [it for it in entries if type in (None, it.type) and (_remarks(it) or not problems)]
    rows = ((it.name, it.type, one_line(it.description, 80), _remarks(it)) for it in shown)
    options.show(
        shown, lambda _: table(("Name", "Type", "Description", "Remarks"), rows, empty="None found.")
    )


def _remarks(entry: CatalogEntry) -> str:
    remarks = (
        entry.problem,
        None if entry.registered else "unregistered",
        entry.duplicates and f"duplicate of {entry.duplicates[0]}",
        entry.overlaps and f"overlaps {entry.overlaps[0]}",
    )
    return "; ".join(remark for remark in remarks if isinstance(remark, str))
