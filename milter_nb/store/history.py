"""The daemon's verdicts on this host, in a SQLite file of their own. It never holds text from a message's body."""

import os
import re
import sqlite3
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import sqlite_utils

from milter_nb import files
from milter_nb.mail.domains import in_ascii, in_unicode
from milter_nb.store.database import NoStoreError, StoreError

VERDICTS = ("ham", "spam", "quarantine", "reject", "untrained", "unscored")
SPAM_VERDICTS = ("spam", "quarantine", "reject")
WEEK_SECONDS = 7 * 86400
_BUSY_SECONDS = 5


class Entry(NamedTuple):
    time: float
    queue_id: str
    verdict: str
    #: These two are None for mail that was not scored.
    score: float | None
    required: float | None
    #: The rule, or the evidence that weighed most.
    why: str
    #: The envelope's sender, the address in From, and the recipients with spaces between; all in lower case.
    sender: str
    author: str
    recipients: str
    #: Only for mail that was tagged, held or refused.
    subject: str | None
    #: Whether the other filter called it spam. None if there is none.
    other_filter: int | None
    #: That of the lesson which will tell what users made of it. None if the message was not read.
    identity: bytes | None
    #: The daemon's `milter.mode`. None in the rows of release 0.2.0, which have an identity only for a disagreement.
    mode: str | None

    @property
    def is_trial(self) -> bool:
        return self.other_filter is not None and self.mode != "beside"

    @property
    def was_filed_as_spam(self) -> bool:
        return bool(self.other_filter) or (self.verdict in SPAM_VERDICTS and not self.is_trial)


class Search(NamedTuple):
    """Each condition that is given must hold. A sender or a recipient is an address or a domain."""

    since: float | None = None
    until: float | None = None
    sender: str | None = None
    recipient: str | None = None
    verdict: str | None = None
    queue_id: str | None = None
    #: Words that the Subject must all have.
    subject: str | None = None


_TYPES = {"time": float, "score": float, "required": float, "other_filter": int, "identity": bytes}
_COLUMNS = ", ".join(Entry._fields)
_TESTS = {
    "since": "time >= :since",
    "until": "time < :until",
    "verdict": "verdict = :verdict",
    "queue_id": "queue_id = :queue_id",
    "subject": "subject IS NOT NULL AND has_words(:subject, subject)",
}
_CAN_BE_FOLLOWED = "score IS NOT NULL AND mode IS NOT NULL"
_IS_SPAM = f"(verdict IN {SPAM_VERDICTS})"
_REALLY_DONE = "(other_filter IS NULL OR mode = 'beside')"


def path_in(state_dir: Path) -> Path:
    return state_dir / "history" / "history.db"


@contextmanager
def opened(state_dir: Path, *, writing: bool, delimiters: str = "+") -> Iterator["History"]:
    """Each of the `delimiters` starts an extension in an address."""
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
            yield History(sqlite_utils.Database(connection, execute_plugins=False), writing, delimiters)
        finally:
            connection.close()
    except FileNotFoundError:
        raise NoStoreError(
            f"there is no history at {path}; the daemon writes it while history.enabled is true"
        ) from None
    except PermissionError:
        raise StoreError(f"{path} is private; run this as root, or let the daemon's user write there") from None
    except sqlite3.Error as error:
        fix = "free some space on its disk" if files.is_disk_full(path) else "if it is damaged, remove it"
        raise StoreError(f"{path}: {error}; {fix}") from None


class History:
    def __init__(self, database: sqlite_utils.Database, writing: bool, delimiters: str) -> None:
        self.database, self.table, self.delimiters = database, database.table("verdicts"), delimiters
        if writing:
            self._prepare_to_write()
        else:
            database.register_function(_matches, deterministic=True, name="matches")
            database.register_function(_has_words, deterministic=True, name="has_words")
            database.execute("PRAGMA query_only = ON")
        # A reader leaves an older file as it is, since that release's daemon may still be writing to it.
        lacking = [f"NULL AS {name}" for name in Entry._fields if name not in self.table.columns_dict]
        self._rows = f"(SELECT {', '.join(['*', *lacking])} FROM verdicts {{}})"

    def _prepare_to_write(self) -> None:
        self.database.enable_wal()  # so that a search never holds up the daemon
        self.database.execute("PRAGMA synchronous = NORMAL")
        self.database.execute("PRAGMA secure_delete = FAST")
        columns = self.table.columns_dict
        if not columns:
            self.table.create({name: _TYPES.get(name, str) for name in Entry._fields}, if_not_exists=True)
            self.table.create_index(["time", "verdict"], if_not_exists=True)
        elif "mode" not in columns:
            self.table.add_column("mode", str)

    def add(self, entries: Sequence[Entry]) -> None:
        with self.database.atomic():
            sql = f"INSERT INTO verdicts ({_COLUMNS}) VALUES ({', '.join('?' * len(Entry._fields))})"
            self.database.conn.executemany(sql, entries)  # insert_all() takes five times as long

    def expire(self, before: float) -> None:
        with self.database.atomic():
            self.table.delete_where("time < ?", [before])

    def find(self, search: Search) -> Iterator[Entry]:
        """The oldest first."""
        # Unless the search is only by time, one pass over the table is far quicker than going by the index.
        by_time_alone = search == Search(search.since, search.until)
        return map(Entry._make, self._select(_COLUMNS, search, rest="ORDER BY time", by_index=by_time_alone))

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

    def really(self, verdict: str, search: Search) -> Iterator[Entry]:
        """What was refused or held, and not only in a trial. The newest comes first."""
        rows = self._select(_COLUMNS, search, f"verdict = '{verdict}' AND {_REALLY_DONE}", "ORDER BY time DESC")
        return map(Entry._make, rows)

    def closest(self, search: Search, count: int) -> list[Entry]:
        rest = f"ORDER BY ABS(score - required) LIMIT {count:d}"
        return list(map(Entry._make, self._select(_COLUMNS, search, "score IS NOT NULL", rest)))

    def disagreements(self, search: Search) -> list[Entry]:
        test = f"score IS NOT NULL AND other_filter <> {_IS_SPAM}"
        return list(map(Entry._make, self._select(_COLUMNS, search, test, "ORDER BY time")))

    def count_judged_by_both(self, search: Search) -> int:
        return int(self._select("COUNT(other_filter)", search, "score IS NOT NULL").fetchone()[0])

    def scored_by_week(self, search: Search, end: float) -> list[tuple[int, bool, int]]:
        """How many whole weeks before `end`, whether we called it spam, and how many such messages there were."""
        columns = f"CAST(({end:f} - time) / {WEEK_SECONDS} AS INTEGER), {_IS_SPAM}, COUNT(*)"
        return self._select(columns, search, _CAN_BE_FOLLOWED, "GROUP BY 1, 2").fetchall()

    def scored_among(self, identities: Container[bytes], search: Search) -> list[Entry]:
        self.database.conn.create_function("is_wanted", 1, identities.__contains__)
        return list(map(Entry._make, self._select(_COLUMNS, search, f"{_CAN_BE_FOLLOWED} AND is_wanted(identity)")))

    def _select(
        self, columns: str, search: Search, test: str = "1", rest: str = "", *, by_index: bool = False
    ) -> sqlite3.Cursor:
        tests, values = [test], search._asdict()
        tests += [sql for name, sql in _TESTS.items() if values[name] is not None]
        for name, addresses in (("sender", "sender || ' ' || author"), ("recipient", "recipients")):
            if (wanted := values[name]) is not None:
                values[name], values[f"{name}_part"] = _address_pattern(wanted, self.delimiters)
                tests.append(f"INSTR({addresses}, :{name}_part) AND matches(:{name}, {addresses})")
        rows = self._rows.format("" if by_index else "NOT INDEXED")
        return self.database.execute(f"SELECT {columns} FROM {rows} WHERE {' AND '.join(tests)} {rest}", values)


def _address_pattern(wanted: str, delimiters: str) -> tuple[str, str]:
    """A domain covers its subdomains, and an address its extensions. With it comes text that every match has."""
    user, at, domain = wanted.rpartition("@")
    spellings = {in_ascii(domain), in_unicode(domain)}
    start = rf"(?<!\S){re.escape(user)}(?:[{re.escape(delimiters)}][^\s@]*)?@" if at else r"@(?:[^\s@]*\.)?"
    return rf"{start}(?:{'|'.join(map(re.escape, spellings))})(?!\S)", domain if len(spellings) == 1 else user


def _matches(pattern: str, addresses: str) -> bool:
    return bool(re.search(pattern, addresses))


def _has_words(words: str, subject: str) -> bool:
    return all(word in subject.casefold() for word in normalize("NFKC", words).casefold().split())
