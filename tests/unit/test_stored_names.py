"""Subscriptions, tables and events are stored under their names, so a name that was released is final."""

import ast
from importlib.resources import files
from pathlib import Path

from support import stored_names

PINS = Path(__file__).parents[1] / "data/stored-names.txt"
PINNED = {line for line in PINS.read_text().splitlines() if not line.startswith("#")}


def test_every_pinned_name_still_exists():
    gone = PINNED - stored_names.today()
    assert not gone, "under another name, its records are lost and its messages count twice; put it back"


def test_every_name_is_pinned():
    new = sorted(stored_names.today() - PINNED)
    assert not new, f"add these lines to tests/data/{PINS.name}:\n" + "\n".join(new)


def test_no_subscription_takes_its_name_from_its_handler():
    calls = [
        (path, node)
        for path in Path(str(files("reknit_services"))).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("worker.on", "worker.on_batches")
    ]
    assert len(calls) == len(stored_names.SUBSCRIPTIONS)
    assert [f"{path}:{it.lineno}" for path, it in calls if "name" not in [k.arg for k in it.keywords]] == []
