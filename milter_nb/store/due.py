"""What must be made afresh before the published models are true to the store. Writers must hold `writing()`.

A part is marked in the transaction that outdates it, and cleared in the one that publishes it. A change to a
single lesson needs no mark: its row is `pending`, and can be patched into the site's model.
"""

from collections.abc import Iterable
from enum import StrEnum

from milter_nb.store.database import Database


class Part(StrEnum):
    SITE = "site"
    CORRESPONDENTS = "correspondents"
    #: One account's model.
    PERSONAL = "personal"


class Due:
    def __init__(self, database: Database) -> None:
        self.database = database

    def mark(self, part: Part) -> None:
        self.database.put("due", [(part.value, "")])

    def mark_accounts(self, accounts: Iterable[str]) -> None:
        self.database.put("due", [(Part.PERSONAL.value, account) for account in set(accounts) if account])

    def has(self, part: Part) -> bool:
        return bool(self.database.run("SELECT 1 FROM due WHERE part = ? LIMIT 1", [part.value]))

    def accounts(self) -> list[str]:
        return [name for (name,) in self.database.run("SELECT account FROM due WHERE part = ?", [Part.PERSONAL.value])]

    def clear(self, part: Part) -> None:
        self.database.run("DELETE FROM due WHERE part = ?", [part.value])
