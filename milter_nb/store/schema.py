"""The tables of both stores, and the steps that bring an older store up to date.

A released step is never edited: add another. A store's version is the number
of steps that it has had.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from milter_nb.store.database import Database


class Table(NamedTuple):
    columns: dict[str, type]
    key: tuple[str, ...]


def _table(key: str, **columns: type) -> Table:
    return Table(columns, tuple(key.split()))


_FIRST_TABLES = {
    # The columns from `counted` on say how the published model holds the lesson, if it does.
    "lessons": _table(
        "identity", identity=bytes, spam=int, category=str, account=str, received=float, learned=float,
        pending=int, counted=int, weight=float, kind=int, kind_weight=float, held_out=float,
    ),
    "extracts": _table("identity", identity=bytes, data=bytes),
    # What each account says of a message. The lesson's label follows from these.
    "votes": _table(
        "identity account", identity=bytes, account=str, folder=str, spam=int, category=str,
        firm=int, cast_at=float,
    ),
    # An empty account stands for all of them.
    "forgotten": _table("identity account", identity=bytes, account=str),
    "copies": _table(
        "account folder validity uid", account=str, folder=str, validity=int, uid=int, identity=bytes,
        arrived=float, verdict=int, keyword=int, spam_side=int, waiting=int, gone=float,
    ),
    # The first row holds all the counts, and each later row those that changed.
    "models": _table("position", position=int, id=str, data=bytes),
    "personal": _table("name", name=str, id=str, data=bytes),
    "changed_accounts": _table("account", account=str),
    "notes": _table("name", name=str, value=str),
}  # fmt: skip


def _create(database: "Database") -> None:
    for name, table in _FIRST_TABLES.items():
        database.create(name, table)
    database.run("CREATE INDEX lessons_pending ON lessons (pending) WHERE pending = 1")
    database.run("CREATE INDEX votes_account ON votes (account)")


MIGRATIONS: list[Callable[["Database"], None]] = [_create]
#: As they stand after the last step.
TABLES = _FIRST_TABLES
