"""The store that several hosts share.

Nothing here depends on a server session outlasting a transaction, so it is safe
behind a pooler such as PgBouncer in transaction mode.
"""

import os
import ssl
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from milter_nb.store.database import STREAMED_ROWS, Access, Database, Row, StoreError
from milter_nb.store.tables import TABLES, Table

_TYPES = {bytes: "bytea", int: "bigint", float: "double precision", str: "text"}
_LOCK = int.from_bytes(b"milterNB")
# A server that vanishes without a word is noticed within 30 s: by keepalives, or by the timeout if data is unanswered.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}


class Postgres(Database):
    name = "the PostgreSQL store"

    def __init__(self, url: str, access: Access) -> None:
        self._options = _options(url)
        #: It holds the writers' lock in one long transaction, while `connection` commits as it goes.
        self._lock_holder: psycopg.Connection[Row] | None = None
        with self._explained():
            self.connection = psycopg.connect(self._options, autocommit=True, prepare_threshold=None)
            self.connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            self.connection.read_only = not access.may_write
            # A pooler gives out a process id of its own, and may lose prepared statements.
            if self.run("SELECT pg_backend_pid()") == [(self.connection.info.backend_pid,)]:
                self.connection.prepare_threshold = 5

    def prepare_to_write(self) -> None:
        pass

    def run(self, sql: str, values: Sequence[object] = ()) -> list[Row]:
        # `read_only` binds only a transaction that is begun explicitly.
        with self._explained(), self.transaction() if self.connection.read_only else nullcontext():
            cursor = self.connection.execute(sql.replace("?", "%s"), values, binary=True)
            return cursor.fetchall() if cursor.description else []

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._explained(), self.transaction():
            self.connection.cursor().executemany(sql.replace("?", "%s"), rows)

    def stream(self, sql: str) -> Iterator[list[Row]]:
        with self._explained(), self.connection.cursor("stream", binary=True) as cursor:
            cursor.execute(sql)
            while rows := cursor.fetchmany(STREAMED_ROWS):
                yield rows

    def create_table(self, name: str, table: Table) -> None:
        columns = ", ".join(f"{column} {_TYPES[kind]}" for column, kind in table.columns.items())
        self.run(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({', '.join(table.key)}))")
        if "data" in table.columns:  # it is compressed already
            self.run(f"ALTER TABLE {name} ALTER data SET STORAGE EXTERNAL")

    def add_columns(self, table: str, columns: Mapping[str, type]) -> None:
        for name, kind in columns.items():
            self.run(f"ALTER TABLE {table} ADD COLUMN {name} {_TYPES[kind]}")

    def drop_column(self, table: str, column: str) -> None:
        self.run(f"ALTER TABLE {table} DROP COLUMN {column}")

    def columns(self, table: str) -> list[str]:
        sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?) AND attnum > 0 AND NOT attisdropped"
        return [name for (name,) in self.run(sql, [table])]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            yield
            return
        with self._explained(), self.connection.transaction():
            yield
            if self._lock_depth and self._lock_holder:
                self._lock_holder.execute("SELECT 1")  # if the lock was lost with its connection, do not commit

    def scrub(self) -> None:
        # Not the models, which hold no names or text, and which daemons must be able to read meanwhile.
        self.run(f"VACUUM FULL {', '.join(name for name in TABLES if name not in ('models', 'personal'))}")

    def close(self) -> None:
        self.connection.close()
        if self._lock_holder:
            self._lock_holder.close()

    def version(self) -> int:
        return int(self.run("SELECT version FROM format")[0][0]) if self.columns("format") else 0

    def set_version(self, version: int) -> None:
        self.run("CREATE TABLE IF NOT EXISTS format (version bigint)")
        self.run("DELETE FROM format")
        self.run("INSERT INTO format VALUES (?)", [version])

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._explained():
            holder = self._lock_holder = self._lock_holder or psycopg.connect(self._options, prepare_threshold=None)
            holder.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            holder.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
        try:
            yield
        finally:
            with suppress(psycopg.Error):  # a lost connection has lost its lock too
                holder.rollback()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            # Only the first line: the details can quote a row.
            cause = error.diag.message_primary or str(error).partition("\n")[0]
            raise StoreError(f"{self.name}: {cause}; check store.url, the server and the role's rights") from None


def _options(url: str) -> str:
    try:
        options = _DEFAULTS | conninfo_to_dict(url)
    except psycopg.Error:  # its text would quote the password
        raise StoreError("store.url is not a valid URL; write it as postgresql://USER@HOST/DATABASE") from None
    has_own_authority = "PGSSLROOTCERT" in os.environ or os.path.exists(os.path.expanduser("~/.postgresql/root.crt"))
    if options.get("sslmode") == "verify-full" and not has_own_authority:
        options.setdefault("sslrootcert", ssl.get_default_verify_paths().cafile)  # libpq would look nowhere else
    return make_conninfo("", **options)
