"""The store that several hosts share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict

from milter_nb.store.database import Access, Database, Row, StoreError
from milter_nb.store.tables import TABLES, Table

_TYPES = {bytes: "bytea", int: "bigint", float: "double precision", str: "text"}
_LOCK = int.from_bytes(b"milterNB")
# A database that vanishes without a word is noticed within half a minute.
_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}


class Postgres(Database):
    name = "the PostgreSQL store"

    def __init__(self, url: str, access: Access) -> None:
        try:
            options = psycopg.conninfo.make_conninfo("", **(_DEFAULTS | conninfo_to_dict(url)))
        except psycopg.Error:  # its text would quote the password
            raise StoreError("store.url is not a valid URL; write it as postgresql://USER@HOST/DATABASE") from None
        with self._explained():
            self.connection = psycopg.connect(options, autocommit=True)
        self.connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        if not access.may_write:
            self.connection.read_only = True
            self.run("SET default_transaction_read_only = on")

    def prepare_to_write(self) -> None:
        pass

    def run(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        with self._explained():
            cursor = self.connection.execute(sql.replace("?", "%s"), values, binary=True)
            return cursor.fetchall() if cursor.description else []

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._explained():
            self.connection.cursor().executemany(sql.replace("?", "%s"), rows)

    def stream(self, sql: str) -> Iterator[list[Row]]:
        with self._explained(), self.connection.cursor("stream", binary=True) as cursor:
            cursor.execute(sql)
            while rows := cursor.fetchmany(1000):
                yield rows

    def create_table(self, name: str, table: Table) -> None:
        columns = ", ".join(f"{column} {_TYPES[kind]}" for column, kind in table.columns.items())
        self.run(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({', '.join(table.key)}))")
        if "data" in table.columns:  # it is compressed already
            self.run(f"ALTER TABLE {name} ALTER data SET STORAGE EXTERNAL")

    def columns(self, table: str) -> list[str]:
        sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped"
        return [name for (name,) in self.run(sql, [table])]

    def add_columns(self, table: str, columns: Mapping[str, type]) -> None:
        for name, kind in columns.items():
            self.run(f"ALTER TABLE {table} ADD COLUMN {name} {_TYPES[kind]}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explained(), self.connection.transaction():
            yield

    def scrub(self) -> None:
        # Not the models, which hold no names or text, and which daemons must be able to read meanwhile.
        self.run(f"VACUUM FULL {', '.join(name for name in TABLES if name not in ('models', 'personal'))}")

    def close(self) -> None:
        self.connection.close()

    def version(self) -> int:
        if not self.run(
            "SELECT 1 FROM pg_tables WHERE tablename = 'format' AND schemaname = ANY(current_schemas(false))"
        ):
            return 0
        return int(self.run("SELECT version FROM format")[0][0])

    def set_version(self, version: int) -> None:
        self.run("CREATE TABLE IF NOT EXISTS format (version bigint)")
        self.run("DELETE FROM format")
        self.run("INSERT INTO format VALUES (?)", [version])

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        self.run("SELECT pg_advisory_lock(?)::text", [_LOCK])
        try:
            yield
        finally:
            with suppress(StoreError):  # a lost connection has lost its lock too
                self.run("SELECT pg_advisory_unlock(?)", [_LOCK])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            # Only the first line: the details can quote a row.
            cause = error.diag.message_primary or str(error).partition("\n")[0]
            raise StoreError(f"{self.name}: {cause}; check store.url, the server and the role's rights") from None
