"""Keeps a build's records on disk, so that its memory does not grow with the manifest."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from hintfarm._build.lock import Record
from hintfarm_core.errors import RequestError

# The number is the file's format version.
JOURNAL_FILE = ".hintfarm-journal-1"

# With an exclusive lock SQLite needs no shared memory, so this also works on a network file system.
# Nothing is synced: a record is trusted only while the files that it names match their digests.
_SETUP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = OFF;
    PRAGMA cache_size = -512;
    CREATE TABLE IF NOT EXISTS outputs (folder TEXT PRIMARY KEY, record TEXT, wanted INTEGER);
    UPDATE outputs SET wanted = 0;
"""


class Journal:
    """Stores the newest record of each output, and whether the manifest still lists it.

    With a path, the file lets the next build resume an interrupted one, and its lock keeps a concurrent build
    out of the folder. With no path, the database is temporary.
    """

    def __init__(self, path: Path | None) -> None:
        self._database = sqlite3.connect(path or "", timeout=0, isolation_level=None)
        try:
            self._database.executescript(_SETUP)
        except sqlite3.Error as error:
            self._database.close()
            if path and error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise RequestError(f"another build is writing to {path.parent}") from error
            if error.sqlite_errorcode % 256 in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise RequestError(f"{path or 'the temporary folder'}: {error}; is its disk full?") from error
            raise RequestError(f"{path}: {error}; delete it and build again") from error

    def close(self) -> None:
        self._database.close()

    def start(self, locked: Iterable[Record], wanted: Iterable[str]) -> None:
        """Add a lock file's records, where there is no newer one, and mark the folders that are wanted."""
        with self._database:
            self._database.execute("BEGIN")
            rows = ((record.folder, json.dumps(record)) for record in locked)
            self._database.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?, 0)", rows)
            self._database.executemany("UPDATE outputs SET wanted = 1 WHERE folder = ?", zip(wanted))

    def get(self, folder: str) -> Record | None:
        row = self._database.execute("SELECT record FROM outputs WHERE folder = ?", (folder,)).fetchone()
        return Record(*json.loads(row[0])) if row else None

    def put(self, record: Record) -> None:
        self._database.execute("REPLACE INTO outputs VALUES (?, ?, 1)", (record.folder, json.dumps(record)))

    def records(self, *, wanted: bool | None) -> Iterator[Record]:
        """Yield the records in order. With None, all of them."""
        query = "SELECT record FROM outputs WHERE wanted = coalesce(?, wanted) ORDER BY folder"
        return (Record(*json.loads(text)) for [text] in self._database.execute(query, (wanted,)))
