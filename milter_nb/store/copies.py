"""What the trainer has seen on the IMAP server: each folder, and each message in it. Writers must hold `writing()`."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from milter_nb.store.database import Database

#: How long a message that left a folder is remembered, in case it comes back out of the Trash.
_REMEMBER_SECONDS = 60 * 86400
#: The values of `side`. Mail in a Sent folder is neither ham nor spam, and has no copies here.
HAM_SIDE, SPAM_SIDE, SENT_SIDE = range(3)


def side_of(*, spam: bool) -> int:
    return SPAM_SIDE if spam else HAM_SIDE


class Next(IntEnum):
    """What would make the trainer fetch a copy again, apart from a new keyword."""

    NOTHING = 0
    #: The next run does, because something has changed its meaning.
    LOOK_AGAIN = 1
    BEING_READ = 2
    #: The server could not give it. A few such copies are tried again in each run.
    RETRY = 3


class Place(NamedTuple):
    """A folder under one name and one UIDVALIDITY, and the side that its mail was on."""

    folder: str
    validity: int
    side: int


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
    #: Its folder's, unless that was renamed from spam to ham or back while it held this copy.
    side: int
    waiting: int
    #: When it was found to have left the folder.
    gone: float | None = None
    answered: int = 0
    #: When it was first fetched.
    seen: float = 0.0
    #: The folder that had the same delivery already, and kept it, when this copy appeared.
    copied_from: str | None = None

    @property
    def place(self) -> Place:
        return Place(self.folder, self.validity, self.side)


class FolderState(NamedTuple):
    """A folder as it was at the start of the last complete look."""

    account: str
    folder: str
    validity: int
    side: int
    next_uid: int
    size: int
    #: RFC 7162's HIGHESTMODSEQ, or 0 if the server has none.
    modseq: int

    @property
    def place(self) -> Place:
        return Place(self.folder, self.validity, self.side)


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

    def begin_folder(self, state: FolderState) -> None:
        """So that if the first look is cut off, the next knows which folder the copies saved so far belong to."""
        self.save_folder(state._replace(next_uid=0, size=0, modseq=0))

    def drop_folder(self, place: Place, now: float) -> None:
        """Its messages were not deleted by anyone: the folder was renamed, rebuilt, or is no longer learned."""
        key = [self.account, place.folder, place.validity]
        self.database.run(f"UPDATE copies SET gone = ? WHERE {_IN_FOLDER}", [now, *key])
        self.database.run("DELETE FROM folders WHERE account = ? AND folder = ? AND validity = ?", key)

    def origins_read_with(self, folder: str) -> str | None:
        rows = self.database.run(
            "SELECT relays FROM origins_read WHERE account = ? AND folder = ?", [self.account, folder]
        )
        return rows[0][0] if rows else None

    def note_origins_read(self, folder: str, relays: str) -> None:
        self.database.put("origins_read", [(self.account, folder, relays)])

    def lessons_by_uid(self, folder: FolderState) -> dict[int, bytes]:
        """The identities of those of its messages that are stored."""
        sql = f"SELECT uid, identity FROM copies JOIN extracts USING (identity) WHERE {_IN_FOLDER}"
        return dict(self.database.run(sql, _key(folder)))

    def places_left(self) -> set[Place]:
        """Those of all copies that are gone and still remembered."""
        sql = f"SELECT DISTINCT {', '.join(Place._fields)} FROM copies WHERE account = ? AND gone IS NOT NULL"
        return set(map(Place._make, self.database.run(sql, [self.account])))

    def mark_gone(self, folder: FolderState, uids: Sequence[int], now: float) -> set[bytes]:
        """Returns the messages that these were copies of."""
        sql = f"UPDATE copies SET gone = ? WHERE {_IN_FOLDER} AND uid IN ({{}}) RETURNING identity"
        return {identity for (identity,) in self.database.among(sql, uids, [now, *_key(folder)]) if identity}

    def count(self, folder: FolderState, uids: range) -> int:
        values = [*_key(folder), uids.start, uids.stop]
        return int(self.database.run(f"SELECT COUNT(*) FROM copies WHERE {_IN_RANGE}", values)[0][0])

    def within(self, folder: FolderState, uids: range) -> dict[int, Copy]:
        rows = self.database.run(f"{_SELECT} WHERE {_IN_RANGE}", [*_key(folder), uids.start, uids.stop])
        return {copy.uid: copy for copy in map(Copy._make, rows)}

    def with_uids(self, folder: FolderState, uids: Sequence[int]) -> dict[int, Copy]:
        rows = self.database.among(f"{_SELECT} WHERE {_IN_FOLDER} AND uid IN ({{}})", uids, _key(folder))
        return {copy.uid: copy for copy in map(Copy._make, rows)}

    def newest_fetched(self, folder: FolderState, count: int) -> list[int]:
        """The UIDs of some messages that the server has given before."""
        sql = f"SELECT uid FROM copies WHERE {_IN_FOLDER} AND identity <> ? ORDER BY uid DESC LIMIT ?"
        return [uid for (uid,) in self.database.run(sql, [*_key(folder), b"", count])]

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
    for table in ("copies", "folders", "forgotten", "origins_read"):
        database.run(f"DELETE FROM {table} WHERE account = ?", [account])


def _key(folder: FolderState) -> list[object]:
    return [folder.account, folder.folder, folder.validity]
