"""The default store: one private SQLite file."""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from milter_nb import files
from milter_nb.errors import about
from milter_nb.store.database import (
    STREAMED_ROWS,
    Access,
    DamagedStoreError,
    Database,
    Generation,
    NoStoreError,
    RestoredError,
    Row,
    StoreError,
)
from milter_nb.store.tables import Table

if TYPE_CHECKING:
    import sqlite_utils

_PAGE_BYTES = 16384  # extracts of 1 to 3 KB would leave much of a 4 KB page empty
_BUSY_SECONDS = 60
_CACHE_KB = 16_000  # identities are random, so a large job comes back to every page of their indexes


def path_in(state_dir: Path) -> Path:
    return state_dir / "store" / "lessons.db"


def in_state_dir(state_dir: Path, access: Access) -> "SQLite":
    path = path_in(state_dir)
    try:
        if access is Access.CREATE:
            files.make_folder(state_dir, 0o750)
            files.make_folder(path.parent, 0o700)
            files.touch(path)
        path.stat()
        # Not tried by opening it: closing any descriptor drops the locks of the whole process.
        if not os.access(path, os.R_OK | os.W_OK if access.may_write else os.R_OK):
            raise PermissionError(0, "Permission denied")
    except FileNotFoundError:
        raise NoStoreError(f"there is no store at {path}; run `milter-nb train`, `learn` or `restore`") from None
    except OSError as error:
        if not isinstance(error, PermissionError):
            raise StoreError(str(about(error))) from None
        fix = "run this with sudo or as the trainer's user, or set state_dir"
        raise StoreError(f"{path}: {error.strerror}; {fix}") from None
    return SQLite.at(path, access)


class SQLite(Database):
    def __init__(self, name: str, uri: str, lock_file: Path | None = None) -> None:
        """Only a file that processes share has a lock file, and a write-ahead log."""
        self.name, self.lock_file = name, lock_file
        self._opened = _inode(name) if lock_file else None
        with self._explained():
            self.connection = sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)

    @classmethod
    def at(cls, path: Path, access: Access, *, shared: bool = True) -> "SQLite":
        database = cls(str(path), f"{path.absolute().as_uri()}?mode=rw", path.with_suffix(".lock") if shared else None)
        database.run(f"PRAGMA cache_size = -{_CACHE_KB}")
        if not access.may_write:
            # Not mode=ro, with which a reader would leave the write-ahead log's files behind.
            database.run("PRAGMA query_only = ON")
        return database

    @classmethod
    def temporary(cls) -> "SQLite":
        """Private, and gone when it is closed."""
        return cls("a temporary copy of the store", "")

    def prepare_to_write(self) -> None:
        if not self.version():
            with self.lock(), self._explained():
                self.run(f"PRAGMA page_size = {_PAGE_BYTES}")
                self.run("PRAGMA auto_vacuum = FULL")
                if self.lock_file:
                    self.tools.enable_wal()
        self.run("PRAGMA secure_delete = ON")
        self.run("PRAGMA synchronous = NORMAL")  # with a write-ahead log, this still survives a power cut whole

    @cached_property
    def tools(self) -> "sqlite_utils.Database":
        import sqlite_utils  # here, because it takes longer to import than `status` may take in all

        return sqlite_utils.Database(self.connection, execute_plugins=False)

    def run(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        with self._explained():
            return self.connection.execute(sql, values).fetchall()

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._explained():
            self.connection.executemany(sql, rows)

    def stream(self, sql: str) -> Iterator[list[Row]]:
        with self._explained():
            cursor = self.connection.execute(sql)
            while rows := cursor.fetchmany(STREAMED_ROWS):
                yield rows

    def create_table(self, name: str, table: Table) -> None:
        with self._explained():
            self.tools.create_table(name, table.columns, pk=table.key, not_null=table.key)

    def drop_column(self, table: str, column: str) -> None:
        with self._explained():
            self.tools.table(table).transform(drop=[column])

    def columns(self, table: str) -> list[str]:
        with self._explained():
            return list(self.tools.table(table).columns_dict) if table in self.tools.table_names() else []

    def add_columns(self, table: str, columns: Mapping[str, type]) -> None:
        with self._explained():
            for name, kind in columns.items():
                self.tools.table(table).add_column(name, kind)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.connection.in_transaction:
            yield
            return
        self.run("BEGIN")
        with self._explained(), self.connection:
            yield

    def scrub(self) -> None:
        # secure_delete has zeroed the pages, but their old contents are still in the log.
        if self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StoreError(f"{self.name} is still being read, so its log was not erased; run this again")

    def close(self) -> None:
        self.connection.close()

    def version(self) -> int:
        return int(self.run("PRAGMA user_version")[0][0])

    def set_version(self, version: int) -> None:
        self.run(f"PRAGMA user_version = {version}")

    def generation(self) -> Generation:
        # `restore` moves a damaged file aside, and this connection would go on writing to it.
        if self.lock_file and _inode(self.name) != self._opened:
            raise RestoredError(self.name)
        return super().generation()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        if self.lock_file is None:
            yield
            return
        files.touch(self.lock_file)
        with self.lock_file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise DamagedStoreError(f"{self.name} is damaged; run `milter-nb restore BACKUP`") from None
            full = code == sqlite3.SQLITE_FULL or files.is_disk_full(Path(self.name))
            fix = "free some space on its disk" if full else "check it and its folder"
            raise StoreError(f"{self.name}: {error}; {fix}, and run this again") from None


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None
