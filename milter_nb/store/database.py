"""What the rest of the store needs of a database. SQL is written once, with ? for values."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import Enum, auto
from typing import Any, NamedTuple, Self

from milter_nb.errors import MilterNBError
from milter_nb.store.tables import TABLES, Table

Row = Any  # a tuple
STREAMED_ROWS = 1000
_CHUNK = 500  # values in one statement, well within what any SQLite allows


class Access(Enum):
    #: The database itself refuses any change. An older store is read through an upgraded copy.
    READ = auto()
    #: The same, but an older store is read as it is.
    INSPECT = auto()
    #: An older store is upgraded.
    WRITE = auto()
    #: And a missing one is made.
    CREATE = auto()

    @property
    def may_write(self) -> bool:
        return self in (Access.WRITE, Access.CREATE)


class StoreError(MilterNBError):
    """The store cannot be used just now."""


class NoStoreError(StoreError):
    pass


class DamagedStoreError(StoreError):
    pass


class OutdatedError(StoreError):
    """Another command has removed what this one had stored or read, so its work must start again."""


class RestoredError(OutdatedError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} was restored from a backup meanwhile; run this again")


class Generation(NamedTuple):
    """Work that spans several transactions is valid only while this stays the same. Each field is a note."""

    restored: str
    account_erased: str


class Database(ABC):
    #: For messages; it never holds a password.
    name: str
    _lock_depth = 0
    _relied_on: Generation | None = None

    @abstractmethod
    def run(self, sql: str, values: Sequence[object] = ()) -> list[Row]: ...

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    @abstractmethod
    def stream(self, sql: str) -> Iterator[list[Row]]:
        """A large result in pieces, inside a transaction."""

    @abstractmethod
    def create_table(self, name: str, table: Table) -> None: ...

    @abstractmethod
    def add_columns(self, table: str, columns: Mapping[str, type]) -> None: ...

    @abstractmethod
    def drop_column(self, table: str, column: str) -> None: ...

    @abstractmethod
    def columns(self, table: str) -> list[str]:
        """Empty if there is no such table."""

    @abstractmethod
    def prepare_to_write(self) -> None:
        """Called once, when the format is known to be one that we may change."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """All or nothing, and one consistent view for reading. It may be nested."""

    @abstractmethod
    def scrub(self) -> None:
        """Leave no trace of deleted rows in the database's files."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def version(self) -> int: ...

    @abstractmethod
    def set_version(self, version: int) -> None: ...

    @abstractmethod
    def _exclusive(self) -> AbstractContextManager[object]: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only writer. The lock ends with the process, so it is never stale."""
        self._lock_depth += 1
        try:
            if self._lock_depth > 1:
                yield
            else:
                with self._exclusive():
                    self._check_generation()
                    yield
        finally:
            self._lock_depth -= 1

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.lock(), self.transaction():
            yield

    def generation(self) -> Generation:
        return Generation(*map(self.note, Generation._fields))

    def rely_on(self, generation: Generation) -> None:
        """From now on, taking the lock raises OutdatedError if the store is no longer of this generation."""
        self._relied_on = generation

    def note_restore(self) -> None:
        self.set_note("restored", os.urandom(8).hex())  # not a count, which the next backup could set back

    def note_erased_account(self) -> None:
        self.set_note("account_erased", os.urandom(8).hex())

    def _check_generation(self) -> None:
        if self._relied_on is None:
            return
        current = self.generation()
        if current.restored != self._relied_on.restored:
            raise RestoredError(self.name)
        if current != self._relied_on:
            raise OutdatedError(f"an account was erased from {self.name} meanwhile; run this again")

    def among(self, sql: str, keys: Sequence[object], before: Sequence[object] = ()) -> list[Row]:
        """Run `sql`, whose {} stands for the list of keys. `before` has the values for any ? ahead of it."""
        found, distinct = [], list(dict.fromkeys(keys))  # a key in two chunks would give its rows twice
        for start in range(0, len(distinct), _CHUNK):
            chunk = distinct[start : start + _CHUNK]
            found += self.run(sql.format(",".join("?" * len(chunk))), [*before, *chunk])
        return found

    def put(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Insert whole rows, in the place of any with the same key."""
        columns, key = TABLES[table]
        updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
        with self.transaction():
            self.run_many(
                f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))}) "
                f"ON CONFLICT ({', '.join(key)}) DO {f'UPDATE SET {updates}' if updates else 'NOTHING'}",
                rows,
            )

    def count_correspondents(self) -> int:
        """Here, so that `status` need not load what the rest of the sent mail needs."""
        return int(self.run("SELECT COUNT(DISTINCT address) FROM sent WHERE forgotten = 0")[0][0])

    def note(self, name: str) -> str:
        rows = self.run("SELECT value FROM notes WHERE name = ?", [name])
        return str(rows[0][0]) if rows else ""

    def set_note(self, name: str, value: object) -> None:
        self.put("notes", [(name, str(value))])

    def newest_model(self) -> str | None:
        """The id of the published model."""
        rows = self.run("SELECT id FROM models WHERE position >= 0 ORDER BY position DESC LIMIT 1")
        return rows[0][0] if rows else None
