"""What the trainer has seen on the IMAP server: each folder, and each message in it. Writers must hold `writing()`."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from milter_nb.store.database import Database

#: How long a message that left a folder is remembered, in case it comes back out of the Trash.
_REMEMBER_SECONDS = 60 * 86400


class Next(IntEnum):
    """What would make the trainer fetch a copy again, apart from a new keyword."""

    NOTHING = 0
    #: The next run does, because something has changed its meaning.
    LOOK_AGAIN = 1
    BEING_READ = 2
    #: The server could not give it. A few such copies are tried again in each run.
    RETRY = 3


class Copy(NamedTuple):
    account: str
    folder: str
    validity: int
    uid: int
    #: Empty if it was not fetched, or cannot be a lesson.
    identity: bytes
    #: The server's INTERNALDATE, which a move keeps and a second delivery does not.
    arrived: float
    #: 1 for a junk keyword, 0 for a not-junk one.
    keyword: int | None
    spam_side: int
    waiting: int
    #: When it was found to have left the folder.
    gone: float | None = None


class FolderState(NamedTuple):
    """A folder as it was at the start of the last complete look."""

    account: str
    folder: str
    validity: int
    spam_side: int
    next_uid: int
    size: int
    #: RFC 7162's HIGHESTMODSEQ, or 0 if the server has none.
    modseq: int


_SELECT = f"SELECT {', '.join(Copy._fields)} FROM copies"
_IN_FOLDER = "account = ? AND folder = ? AND validity = ? AND gone IS NULL"
_IN_RANGE = f"{_IN_FOLDER} AND uid >= ? AND uid < ?"


class Copies:
    """One account's."""

    def __init__(self, database: Database, account: str) -> None:
        self.database, self.account = database, account

    def folders(self) -> dict[str, FolderState]:
        sql = f"SELECT {', '.join(FolderState._fields)} FROM folders WHERE account = ?"
        return {state.folder: state for state in map(FolderState._make, self.database.run(sql, [self.account]))}

    def save_folder(self, state: FolderState) -> None:
        self.database.put("folders", [state])

    def drop_folder(self, folder: str, now: float) -> None:
        """Its messages were not deleted by anyone: the folder was renamed, rebuilt, or is no longer learned."""
        place = [self.account, folder]
        self.database.run("UPDATE copies SET gone = ? WHERE account = ? AND folder = ? AND gone IS NULL", [now, *place])
        self.database.run("DELETE FROM folders WHERE account = ? AND folder = ?", place)

    def count(self, folder: FolderState, uids: range) -> int:
        values = [*_place(folder), uids.start, uids.stop]
        return int(self.database.run(f"SELECT COUNT(*) FROM copies WHERE {_IN_RANGE}", values)[0][0])

    def within(self, folder: FolderState, uids: range) -> dict[int, Copy]:
        rows = self.database.run(f"{_SELECT} WHERE {_IN_RANGE}", [*_place(folder), uids.start, uids.stop])
        return {copy.uid: copy for copy in map(Copy._make, rows)}

    def with_uids(self, folder: FolderState, uids: Sequence[int]) -> dict[int, Copy]:
        rows = self.database.among(f"{_SELECT} WHERE {_IN_FOLDER} AND uid IN ({{}})", uids, _place(folder))
        return {copy.uid: copy for copy in map(Copy._make, rows)}

    def newest_fetched(self, folder: FolderState, count: int) -> list[int]:
        """The UIDs of some messages that the server has given before."""
        sql = f"SELECT uid FROM copies WHERE {_IN_FOLDER} AND identity <> ? ORDER BY uid DESC LIMIT ?"
        return [uid for (uid,) in self.database.run(sql, [*_place(folder), b"", count])]

    def has_fetched_any(self) -> bool:
        return bool(
            self.database.run("SELECT 1 FROM copies WHERE account = ? AND identity <> ? LIMIT 1", [self.account, b""])
        )

    def due(self) -> list[Copy]:
        """Those to be fetched again although their flags are unchanged."""
        sql = f"{_SELECT} WHERE account = ? AND waiting IN ({Next.LOOK_AGAIN:d}, {Next.RETRY:d}) AND gone IS NULL"
        return list(map(Copy._make, self.database.run(sql, [self.account])))

    def of_messages(self, identities: Sequence[bytes]) -> dict[bytes, list[Copy]]:
        """All copies of each, present and gone."""
        found: dict[bytes, list[Copy]] = {}
        sql = f"{_SELECT} WHERE account = ? AND identity IN ({{}})"
        for copy in map(Copy._make, self.database.among(sql, list(filter(None, identities)), [self.account])):
            found.setdefault(copy.identity, []).append(copy)
        return found

    def save(self, copies: Sequence[Copy]) -> None:
        self.database.put("copies", [copy._replace(waiting=int(copy.waiting)) for copy in copies])

    def expire(self, now: float) -> None:
        self.database.run("DELETE FROM copies WHERE account = ? AND gone < ?", [self.account, now - _REMEMBER_SECONDS])


def stop_waiting(database: Database, account: str | None, folder: str | None) -> None:
    database.run(
        f"UPDATE copies SET waiting = {Next.NOTHING:d} WHERE waiting <> {Next.NOTHING:d} "
        "AND account = COALESCE(?, account) AND folder = COALESCE(?, folder)",
        [account, folder],
    )


def erase_account(database: Database, account: str) -> None:
    """All that is left of an account once its votes have been withdrawn."""
    for table in ("copies", "folders", "forgotten"):
        database.run(f"DELETE FROM {table} WHERE account = ?", [account])


def _place(folder: FolderState) -> list[object]:
    return [folder.account, folder.folder, folder.validity]
