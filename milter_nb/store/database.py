"""What the rest of the store needs of a database. SQL is written once, with ? for values."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self

from milter_nb.errors import MilterNBError
from milter_nb.store import schema

if TYPE_CHECKING:
    from milter_nb.config.settings import Settings

Row = Any  # a tuple
#: "read" never changes or makes a store; "write" upgrades one; "create" also makes one.
#: "inspect" is "read" that also accepts an older format.
Access = Literal["inspect", "read", "write", "create"]
_CHUNK = 500


class StoreError(MilterNBError):
    """The store cannot be used just now."""


class NoStoreError(StoreError):
    pass


class DamagedStoreError(StoreError):
    pass


class Database(ABC):
    #: For messages; it never holds a password.
    name: str
    _turns = 0

    @abstractmethod
    def run(self, sql: str, values: Sequence[object] = ()) -> list[Row]: ...

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    @abstractmethod
    def stream(self, sql: str) -> Iterator[list[Row]]:
        """A large result in pieces, inside a transaction."""

    @abstractmethod
    def create(self, name: str, table: schema.Table) -> None: ...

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
    def _set_version(self, version: int) -> None: ...

    @abstractmethod
    def _lock(self) -> AbstractContextManager[object]: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Be the only writer. The lock ends with the process, so it is never stale."""
        self._turns += 1
        try:
            if self._turns > 1:
                yield
            else:
                with self._lock():
                    yield
        finally:
            self._turns -= 1

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.turn(), self.transaction():
            yield

    def among(self, sql: str, keys: Sequence[object]) -> list[Row]:
        """Run `sql`, whose {} stands for the list of keys."""
        found = []
        for start in range(0, len(keys), _CHUNK):
            chunk = keys[start : start + _CHUNK]
            found += self.run(sql.format(",".join("?" * len(chunk))), chunk)
        return found

    def put(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Insert whole rows, in the place of any with the same key."""
        columns, key = schema.TABLES[table]
        rest = ", ".join(f"{name} = excluded.{name}" for name in columns if name not in key)
        self.run_many(
            f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))}) "
            f"ON CONFLICT ({', '.join(key)}) DO {f'UPDATE SET {rest}' if rest else 'NOTHING'}",
            rows,
        )

    def note(self, name: str) -> str:
        rows = self.run("SELECT value FROM notes WHERE name = ?", [name])
        return str(rows[0][0]) if rows else ""

    def set_note(self, name: str, value: object) -> None:
        self.put("notes", [(name, str(value))])

    def newest_model(self) -> str | None:
        """The id of the published model."""
        rows = self.run("SELECT id FROM models ORDER BY position DESC LIMIT 1")
        return rows[0][0] if rows else None

    def check_version(self, access: Access) -> None:
        version = self.version()
        if version > len(schema.MIGRATIONS):
            raise StoreError(f"{self.name} is from a newer release (format {version}); upgrade milter-nb")
        if not version and access != "create":
            raise NoStoreError(f"{self.name} holds no lessons yet; run `milter-nb train` or `learn`")
        if version < len(schema.MIGRATIONS) and access == "read":
            raise StoreError(f"{self.name} is from an older release; run `milter-nb train` to upgrade it")

    def upgrade(self) -> None:
        if self.version() < len(schema.MIGRATIONS):
            with self.writing():
                for step in schema.MIGRATIONS[self.version() :]:
                    step(self)
                self._set_version(len(schema.MIGRATIONS))


def connect(settings: "Settings", access: Access) -> Database:
    if settings.store.url is None:
        from milter_nb.store import sqlite

        return sqlite.in_state_dir(settings.state_dir, access)
    try:
        from milter_nb.store.postgres import Postgres
    except ImportError:
        raise StoreError("store.url needs psycopg; install milter-nb with its `postgres` extra") from None
    return Postgres(settings.store.url, access)
