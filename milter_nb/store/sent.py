"""Whom our users have written to, in keyed hashes. Writers must hold `writing()`."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from milter_nb.model.correspondents import Hasher, Sent
from milter_nb.store.database import Database
from milter_nb.store.votes import Selection

_KEY, _CHANGED = "correspondents' key", "correspondents changed"


class SentRow(NamedTuple):
    account: str
    message: int
    address: int
    domain: int
    #: When it was sent, and the latest time by which we know that, as with a vote's `acted_at`.
    sent_at: float
    acted_at: float
    name: int


class SentMail:
    def __init__(self, database: Database) -> None:
        self.database = database

    def hasher(self) -> Hasher | None:
        """None until the first sent mail is learned."""
        key = self.database.note(_KEY)
        return Hasher(bytes.fromhex(key)) if key else None

    def new_hasher(self) -> Hasher:
        hasher = Hasher(os.urandom(32))
        self.database.set_note(_KEY, hasher.key.hex())
        return hasher

    @property
    def has_changed(self) -> bool:
        """Since the correspondents were last published."""
        return bool(self.database.note(_CHANGED))

    def set_changed(self, changed: bool) -> None:
        self.database.set_note(_CHANGED, "yes" if changed else "")

    def add(self, rows: Sequence[SentRow]) -> int:
        """Returns how many messages were new. Seeing one again is not writing again."""
        sql = "SELECT message, address, account FROM sent WHERE message IN ({})"
        known = set(self.database.among(sql, list({row.message for row in rows})))
        new = [row for row in rows if (row.message, row.address, row.account) not in known]
        if new:
            self.database.put("sent", new)
            self.set_changed(True)
        return len({row.message for row in new})

    def all(self) -> Iterator[Sent]:
        for rows in self.database.stream("SELECT message, address, domain, name FROM sent"):
            yield from map(Sent._make, rows)

    def last_written(self, addresses: Sequence[int]) -> dict[int, tuple[float, float]]:
        """For those of them that were written to, the latest `acted_at` and `sent_at`."""
        sql = "SELECT address, MAX(acted_at), MAX(sent_at) FROM sent WHERE address IN ({}) GROUP BY address"
        return {address: (acted_at, sent_at) for address, acted_at, sent_at in self.database.among(sql, addresses)}

    def remove(self, selection: Selection) -> None:
        """By account and date."""
        tests = {"account = ?": selection.account, "acted_at >= ?": selection.since, "acted_at < ?": selection.until}
        given = {test: value for test, value in tests.items() if value is not None}
        self.database.run(f"DELETE FROM sent WHERE {' AND '.join(given)}", list(given.values()))
