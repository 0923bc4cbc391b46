"""Where the trainer has seen each message on the IMAP server. Writers must hold `writing()`."""

from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.store.database import Database

#: How long a message that left a folder is remembered, in case it comes back out of the Trash.
_REMEMBER_SECONDS = 60 * 86400


class Copy(NamedTuple):
    account: str
    folder: str
    validity: int
    uid: int
    identity: bytes
    #: The server's INTERNALDATE, which a move keeps and a second delivery does not.
    arrived: float
    #: These three are 1 for spam and 0 for ham; the first two may be None.
    verdict: int | None
    keyword: int | None
    spam_side: int
    #: It may yet become a lesson, once it has been read or has settled.
    waiting: int
    #: When it was found to have left the folder.
    gone: float | None


def of_account(database: Database, account: str) -> list[Copy]:
    return list(
        map(
            Copy._make,
            database.run(f"SELECT {', '.join(Copy._fields)} FROM copies WHERE account = ?", [account]),
        )
    )


def save(database: Database, copies: Sequence[Copy]) -> None:
    database.put("copies", copies)


def expire(database: Database, account: str, now: float) -> None:
    database.run("DELETE FROM copies WHERE account = ? AND gone < ?", [account, now - _REMEMBER_SECONDS])


def stop_waiting(database: Database, account: str | None, folder: str | None) -> None:
    database.run(
        "UPDATE copies SET waiting = 0 "
        "WHERE waiting = 1 AND account = COALESCE(?, account) AND folder = COALESCE(?, folder)",
        [account, folder],
    )
