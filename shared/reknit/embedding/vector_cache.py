"""Embeddings on disk, so that a user's processes work each one out once. Losing them costs only time."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from reknit.embedding.onnx_model import Embedding, file_version
from reknit.model.lessons import identity
from reknit.util import paths

_KEPT = 30_000


class VectorCache:
    def __init__(self, weights: Path) -> None:
        self._model = file_version(weights)

    def load(self, texts: Iterable[str]) -> dict[str, Embedding]:
        found = {}
        with suppress(OSError, sqlite3.Error), _database() as database:
            for text in texts:
                for [vector] in database.execute(
                    "SELECT vector FROM vectors WHERE key = ?", [self._key(text)]
                ):
                    found[text] = vector
        return found

    def save(self, embedded: Mapping[str, Embedding]) -> None:
        rows = [(self._key(text), each) for text, each in embedded.items()]
        with suppress(OSError, sqlite3.Error), _database() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            database.execute(
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?", [_KEPT]
            )

    def _key(self, text: str) -> str:
        return identity(self._model, text)


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = paths.private("lessons") / "vectors.db"
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector)")
            yield database
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            path.unlink(missing_ok=True)
        raise
