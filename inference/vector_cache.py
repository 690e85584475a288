"""What a network has computed for each text, kept in a SQLite file of bounded size.

`diskcache` does not serve here: it unpickles what it finds, and a store may be shared.
"""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray
from xxhash import xxh3_64_digest, xxh3_128_digest

from .classifier import Contexts

FILE = "vectors.sqlite"
MAX_BYTES = 500_000_000  # This holds about 230,000 vectors of the default encoder.
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, used REAL, checksum BLOB, vector BLOB);
    CREATE INDEX IF NOT EXISTS by_use ON vectors (used);
"""
_USED_BYTES = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count(), pragma_freelist_count(), pragma_page_size()
"""
_EVICT_A_TENTH = """
    DELETE FROM vectors WHERE rowid IN
    (SELECT rowid FROM vectors ORDER BY used LIMIT (SELECT 1 + count(*) / 10 FROM vectors))
"""
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")

Compute = Callable[[Sequence[str], Contexts], NDArray]
Rows = dict[bytes, bytes]


@dataclass(frozen=True)
class VectorCache:
    """One network's vectors, by a hash of the text. Those that were used longest ago make room for new ones."""

    folder: Path
    network: str  # a hash of everything but the text that decides a vector

    def vectors(self, texts: Sequence[str], contexts: Contexts, compute: Compute) -> NDArray[np.float32]:
        """Return a row for each text, and compute only those that are not kept."""
        pairs = [(text, context or None) for text, context in zip(texts, contexts or [None] * len(texts), strict=True)]
        keys, found = {pair: xxh3_128_digest(orjson.dumps([self.network, *pair])) for pair in pairs}, Rows()
        self._transaction(partial(_load, keys.values(), found))
        if missing := [pair for pair, key in keys.items() if key not in found]:
            rows = compute([text for text, _ in missing], [context for _, context in missing]).astype(np.float32)
            computed = {keys[pair]: row.tobytes() for pair, row in zip(missing, rows, strict=True)}
            self._transaction(partial(_save, computed))
            found |= computed
        return np.array([np.frombuffer(found[keys[pair]], np.float32) for pair in pairs])

    def _transaction(self, work: Callable[[sqlite3.Connection], None]) -> None:
        """Do some work on the file. One that is busy or read-only is passed over, and a damaged one is begun again."""
        path = self.folder / FILE
        with suppress(OSError):
            if not path.exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                path.touch()  # SQLite's own file would not let the rest of a group write.
            try:
                with closing(sqlite3.connect(path)) as database, database:
                    work(database.executescript(_SCHEMA).connection)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(_DAMAGE):
                    path.unlink()


def _load(keys: Iterable[bytes], found: Rows, database: sqlite3.Connection) -> None:
    for key in keys:
        match database.execute("SELECT vector, checksum FROM vectors WHERE key = ?", [key]).fetchone():
            case bytes(vector), checksum if checksum == xxh3_64_digest(key + vector):
                found[key] = vector
    database.executemany("UPDATE vectors SET used = ? WHERE key = ?", ((time.time(), key) for key in found))


def _save(vectors: Rows, database: sqlite3.Connection) -> None:
    rows = ((key, time.time(), xxh3_64_digest(key + vector), vector) for key, vector in vectors.items())
    database.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)
    while database.execute(_USED_BYTES).fetchone()[0] > MAX_BYTES and database.execute(_EVICT_A_TENTH).rowcount:
        pass
