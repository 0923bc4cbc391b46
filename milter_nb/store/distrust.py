"""Whose mail somebody has called spam, and which addresses are mailing lists. Writers must hold `writing()`.

These are facts of their own, so they outlast the lessons that they came from.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from milter_nb.store.database import Database


class Complaint(NamedTuple):
    identity: bytes
    #: Empty for the administrator.
    account: str
    #: As in a vote.
    sender: int
    #: Whether the message really was that sender's.
    proven: int
    #: Only writing to the sender after this time restores their trust.
    since: float


_SELECT = f"SELECT {', '.join(Complaint._fields)} FROM complaints"


class Complaints:
    def __init__(self, database: Database) -> None:
        self.database = database

    def all(self) -> list[Complaint]:
        return list(map(Complaint._make, self.database.run(_SELECT)))

    def without_lessons(self) -> list[Complaint]:
        sql = f"{_SELECT} WHERE NOT EXISTS (SELECT 1 FROM lessons WHERE lessons.identity = complaints.identity)"
        return list(map(Complaint._make, self.database.run(sql)))

    def add(self, complaints: Sequence[Complaint]) -> None:
        """Seeing the same message again is not complaining again."""
        sql = "INSERT INTO complaints VALUES (?, ?, ?, ?, ?) ON CONFLICT (identity, account) DO NOTHING"
        self.database.run_many(sql, complaints)

    def withdraw(self, identities_and_accounts: Iterable[tuple[bytes, str]]) -> None:
        self.database.run_many("DELETE FROM complaints WHERE identity = ? AND account = ?", identities_and_accounts)

    def withdraw_all(self, identities: Sequence[bytes]) -> None:
        self.database.among("DELETE FROM complaints WHERE identity IN ({})", identities)

    def lists(self) -> list[int]:
        return [address for (address,) in self.database.run("SELECT address FROM lists")]

    def add_lists(self, addresses: set[int]) -> list[int]:
        """Returns those that are new."""
        known = self.database.among("SELECT address FROM lists WHERE address IN ({})", list(addresses))
        new = list(addresses - {address for (address,) in known})
        self.database.put("lists", [(address,) for address in new])
        return new
