"""Whom our users have written to, in keyed hashes. Writers must hold `writing()`."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from milter_nb.model.correspondents import WEEK_SECONDS, Hasher, Sent
from milter_nb.store.database import Database
from milter_nb.store.due import Due, Part
from milter_nb.store.votes import Selection

_KEY = "correspondents' key"


class SentRow(NamedTuple):
    account: str
    message: int
    address: int
    domain: int
    #: When it was sent, and the latest time by which we know that, as with a vote's `acted_at`.
    sent_at: float
    acted_at: float
    name: int
    #: It is kept only so that it is not learned again.
    forgotten: int = 0


class Writers(NamedTuple):
    """Who has written to one address, and when that last happened."""

    accounts: frozenset[str] = frozenset()
    last: float = 0.0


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

    def add(self, rows: Sequence[SentRow], *, even_if_forgotten: bool) -> int:
        """Returns how many messages were new. Seeing one again is not writing again."""
        sql = "SELECT message, address, account FROM sent WHERE forgotten <= ? AND message IN ({})"
        known = set(self.database.among(sql, list({row.message for row in rows}), [int(not even_if_forgotten)]))
        new = [row for row in rows if (row.message, row.address, row.account) not in known]
        if new:
            self.database.put("sent", new)
            Due(self.database).mark(Part.CORRESPONDENTS)
        return len({row.message for row in new})

    def all(self) -> Iterator[Sent]:
        for rows in self.database.stream(
            "SELECT message, address, domain, name, sent_at FROM sent WHERE forgotten = 0"
        ):
            yield from (
                Sent(message, address, domain, name, int(at // WEEK_SECONDS))
                for message, address, domain, name, at in rows
            )

    def writers(self, addresses: Sequence[int]) -> dict[int, Writers]:
        """For those of them that were written to."""
        sql = "SELECT address, account, MAX(acted_at) FROM sent WHERE address IN ({}) GROUP BY address, account"
        found: dict[int, Writers] = {}
        for address, account, acted_at in self.database.among(sql, addresses):
            others = found.get(address, Writers())
            found[address] = Writers(others.accounts | {account}, max(others.last, acted_at))
        return found

    def forget(self, selection: Selection) -> None:
        """By account and date."""
        tests = {"account = ?": selection.account, "acted_at >= ?": selection.since, "acted_at < ?": selection.until}
        given = {test: value for test, value in tests.items() if value is not None}
        # Without its time, a forgotten message no longer restores anybody's trust.
        self.database.run(
            f"UPDATE sent SET forgotten = 1, acted_at = 0 WHERE {' AND '.join(given)}", list(given.values())
        )

    def erase_account(self, account: str) -> None:
        self.database.run("DELETE FROM sent WHERE account = ?", [account])
