"""The daemon's verdicts on this host, in a SQLite file of their own. It never holds text from a message's body."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import sqlite_utils

from milter_nb import files
from milter_nb.store.database import NoStoreError, StoreError

VERDICTS = ("ham", "spam", "quarantine", "reject", "untrained", "unscored")
_BUSY_SECONDS = 5


class Entry(NamedTuple):
    time: float
    queue_id: str
    verdict: str
    #: These two are None for mail that was not scored.
    score: float | None
    required: float | None
    #: The rule, or the parts of the message that weighed most.
    why: str
    #: The envelope's sender, the address in From, and the recipients with spaces between; all in lower case.
    sender: str
    author: str
    recipients: str
    #: Only for mail that was tagged, held or refused.
    subject: str | None
    #: In a trial, whether the other filter called it spam. None outside one.
    other_filter: int | None
    #: Where the two disagreed, the identity of the lesson that will tell who was right.
    identity: bytes | None


class Search(NamedTuple):
    """Each condition that is given must hold. A sender or a recipient is an address or a domain."""

    since: float | None = None
    until: float | None = None
    sender: str | None = None
    recipient: str | None = None
    verdict: str | None = None
    queue_id: str | None = None


_TYPES = {"time": float, "score": float, "required": float, "other_filter": int, "identity": bytes}
_SELECT = f"SELECT {', '.join(Entry._fields)} FROM verdicts"


def path_in(state_dir: Path) -> Path:
    return state_dir / "history" / "history.db"


@contextmanager
def opened(state_dir: Path, *, writing: bool) -> Iterator["History"]:
    path = path_in(state_dir)
    try:
        if writing:
            files.make_folder(state_dir, 0o750)
            files.make_folder(path.parent, 0o700)
            files.touch(path)
        elif not os.path.getsize(path):
            raise FileNotFoundError
        connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=_BUSY_SECONDS, uri=True)
        try:
            yield History(sqlite_utils.Database(connection, execute_plugins=False), writing)
        finally:
            connection.close()
    except FileNotFoundError:
        raise NoStoreError(
            f"there is no history at {path}; the daemon writes it while history.enabled is true"
        ) from None
    except PermissionError:
        raise StoreError(f"{path} is private; run this as root, or let the daemon's user write there") from None
    except sqlite3.Error as error:
        raise StoreError(f"{path}: {error}; check its disk, or remove it if it is damaged") from None


class History:
    def __init__(self, database: sqlite_utils.Database, writing: bool) -> None:
        self.database, self.table = database, database.table("verdicts")
        if not writing:
            database.execute("PRAGMA query_only = ON")
            return
        database.enable_wal()  # so that a search never holds up the daemon
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA secure_delete = FAST")
        self.table.create({name: _TYPES.get(name, str) for name in Entry._fields}, if_not_exists=True)
        self.table.create_index(["time", "verdict"], if_not_exists=True)

    def add(self, entries: Sequence[Entry]) -> None:
        with self.database.atomic():
            self.table.insert_all([Entry._fields, *entries])

    def expire(self, before: float) -> None:
        with self.database.atomic():
            self.table.delete_where("time < ?", [before])

    def find(self, search: Search) -> Iterator[Entry]:
        """The oldest first."""
        where, values = _conditions(search)
        # Unless the search is only by time, one pass over the table is far quicker than going by the index.
        by_time_alone = search == Search(search.since, search.until)
        sql = f"{_SELECT} {'' if by_time_alone else 'NOT INDEXED'} WHERE {where} ORDER BY time"
        return map(Entry._make, self.database.execute(sql, values))

    def counts(self, since: float, until: float) -> dict[str, int]:
        sums = ", ".join(f"TOTAL(verdict = '{name}')" for name in VERDICTS)
        row = self.database.execute(
            f"SELECT {sums} FROM verdicts WHERE time >= ? AND time < ?", [since, until]
        ).fetchone()
        return dict(zip(VERDICTS, map(int, row), strict=True))

    def first_time(self, since: float) -> float | None:
        first: float | None = self.database.execute(
            "SELECT MIN(time) FROM verdicts WHERE time >= ?", [since]
        ).fetchone()[0]
        return first

    def stopped(self, search: Search, count: int) -> list[Entry]:
        """The newest of what was really refused or held."""
        return self._top(search, "verdict IN ('reject', 'quarantine') AND other_filter IS NULL", "time DESC", count)

    def closest(self, search: Search, count: int) -> list[Entry]:
        return self._top(search, "score IS NOT NULL", "ABS(score - required)", count)

    def disagreements(self, search: Search) -> list[Entry]:
        return self._top(search, "identity IS NOT NULL", "time", -1)

    def count_in_trial(self, search: Search) -> int:
        where, values = _conditions(search)
        sql = f"SELECT COUNT(other_filter) FROM verdicts NOT INDEXED WHERE {where} AND score IS NOT NULL"
        return int(self.database.execute(sql, values).fetchone()[0])

    def _top(self, search: Search, test: str, order: str, count: int) -> list[Entry]:
        where, values = _conditions(search)
        sql = f"{_SELECT} NOT INDEXED WHERE {test} AND {where} ORDER BY {order} LIMIT {count}"
        return list(map(Entry._make, self.database.execute(sql, values)))


def _conditions(search: Search) -> tuple[str, dict[str, object]]:
    tests = {
        "since": "time >= :since",
        "until": "time < :until",
        "sender": _holds("sender || ' ' || author", "sender", search.sender),
        "recipient": _holds("recipients", "recipient", search.recipient),
        "verdict": "verdict = :verdict",
        "queue_id": "queue_id = :queue_id",
    }
    given = {name: value for name, value in search._asdict().items() if value is not None}
    return " AND ".join(["1", *(tests[name] for name in given)]), given


def _holds(addresses: str, name: str, wanted: str | None) -> str:
    before = " " if "@" in (wanted or "") else "@"
    return f"INSTR(' ' || {addresses} || ' ', '{before}' || :{name} || ' ')"
