"""Embeddings on disk, so that a user's processes work each one out once. Losing them costs only time."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from reknit import locate
from reknit.model.lessons import identity

_KEPT = 100_000


class Vectors:
    def __init__(self, weights: Path) -> None:
        status = weights.stat()
        self._model = identity(weights, status.st_size, status.st_mtime_ns)

    def load(self, texts: Iterable[str]) -> dict[str, bytes]:
        found = {}
        with suppress(OSError, sqlite3.Error), _database() as database:
            for text in texts:
                for row in database.execute("SELECT vector FROM vectors WHERE key = ?", [self._key(text)]):
                    found[text] = row[0]
        return found

    def save(self, vectors: Mapping[str, bytes]) -> None:
        rows = [(self._key(text), vector) for text, vector in vectors.items()]
        with suppress(OSError, sqlite3.Error), _database() as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            database.execute(
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", [_KEPT]
            )

    def _key(self, text: str) -> str:
        return identity(self._model, text)


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = locate.private("lessons") / "vectors.db"
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
            yield database
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            path.unlink(missing_ok=True)
        raise
