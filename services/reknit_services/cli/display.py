"""Output for people. Whatever came from an agent is shown as text, never as markup or escapes."""

import shlex
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reknit.model.events import AnyEvent
from reknit.settings.labels import Labelled
from reknit.util.text import one_line, printable
from reknit.util.times import iso

_WIDTH_IN_A_PIPE = 200
_COLOURS = {
    "quarantined": "red",
    "CRITICAL": "red",
    "degraded": "yellow",
    "HIGH": "yellow",
    "healthy": "green",
}


def say(text: str = "", style: str = "") -> None:
    _console().print(Text(printable(text), style), soft_wrap=True)


def exports(variables: Mapping[str, str], unset: Iterable[str] = ()) -> None:
    """Print variables for a shell to `eval`."""
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
    for name in sorted(unset):
        print(f"unset {name}")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "") -> None:
    """Print rows, or `empty` if there are none. The first column is never cut, since it holds ids."""
    grid = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    grid.columns[0].no_wrap = True
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        grid.add_row(*map(_cell, row))
    if grid.row_count:
        _console().print(grid)
    elif empty:
        say(empty)


def styled(text: str, style: str) -> Text:
    return Text(one_line(text), style)


def coloured(word: str) -> Text:
    """Return a status or priority, in its colour."""
    return Text(word, _COLOURS.get(word, ""))


def event_line(event: AnyEvent) -> None:
    parts = (
        (iso(event.ts), "dim"),
        " ",
        (one_line(event.type).ljust(20), "cyan"),
        " ",
        one_line(event.summary, 400),
    )
    _console().print(Text.assemble(*parts, (f" [{one_line(event.id)}]", "dim")), soft_wrap=True)


def _cell(value: object) -> Text:
    if isinstance(value, Text):
        return value
    return Text(f"{value:,}" if type(value) is int else "" if value is None else one_line(str(value)))


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE, highlight=False)


def labels_to_show(things: Collection[Labelled]) -> list[str]:
    """Return which of `project` and `env` deserve a column: a project that varies, and any environment."""
    return [*["project"] * (len({it.project for it in things}) > 1), *["env"] * any(it.env for it in things)]
