"""What each account has done with each message. Writers must hold `writing()`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from milter_nb.store.database import Database
from milter_nb.store.due import Due


class Vote(NamedTuple):
    identity: bytes
    #: Empty for the administrator.
    account: str
    folder: str
    spam: int
    category: str | None
    #: When we learned of it.
    cast_at: float
    #: One of training.labels.Act, and the latest time by which we know it to have been done.
    act: str
    acted_at: float
    #: A hash of the From address, or 0 if there is none.
    sender: int


class Selection(NamedTuple):
    """Which votes are meant. Each condition that is given must hold."""

    identities: Sequence[bytes] | None = None
    account: str | None = None
    folder: str | None = None
    since: float | None = None
    until: float | None = None


_SELECT = f"SELECT {', '.join(Vote._fields)} FROM votes"
_BY_USERS = "account <> '' AND sender <> 0"  # as in the index on senders


class Votes:
    def __init__(self, database: Database) -> None:
        self.database = database

    def on(self, identities: Sequence[bytes]) -> dict[bytes, list[Vote]]:
        found: dict[bytes, list[Vote]] = {}
        for vote in map(Vote._make, self.database.among(f"{_SELECT} WHERE identity IN ({{}})", identities)):
            found.setdefault(vote.identity, []).append(vote)
        return found

    def on_sender(self, sender: int) -> list[Vote]:
        """The users' votes, and not the administrator's."""
        return list(map(Vote._make, self.database.run(f"{_SELECT} WHERE {_BY_USERS} AND sender = ?", [sender])))

    def disputed_senders(self) -> list[int]:
        """The senders of pending lessons whom users have called both spam and ham."""
        pending = (
            f"SELECT sender FROM votes WHERE {_BY_USERS} "
            "AND identity IN (SELECT identity FROM lessons WHERE pending = 1)"
        )
        sql = f"SELECT sender FROM votes WHERE {_BY_USERS} AND sender IN ({pending}) GROUP BY sender"
        return [sender for (sender,) in self.database.run(f"{sql} HAVING MIN(spam) < MAX(spam)")]

    def deciding_by(self, act: str) -> set[bytes]:
        """The lessons whose label rests on an act of this kind."""
        sql = "SELECT identity FROM votes JOIN lessons USING (identity, account) WHERE act = ?"
        return {identity for (identity,) in self.database.run(sql, [str(act)])}

    def still_kept(self, act: str, received_by: float) -> list[Vote]:
        """The votes of this act, for ham that teaches nothing yet and is still in the account's mailbox."""
        sql = (
            f"SELECT {', '.join(f'votes.{name}' for name in Vote._fields)} FROM lessons JOIN votes USING (identity) "
            "WHERE state = 2 AND received <= ? AND act = ? AND votes.spam = 0 AND EXISTS (SELECT 1 FROM copies "
            "WHERE copies.identity = votes.identity AND copies.account = votes.account AND gone IS NULL)"
        )
        return list(map(Vote._make, self.database.run(sql, [received_by, str(act)])))

    def select(self, selection: Selection) -> list[Vote]:
        tests = {
            "account = ?": selection.account,
            "folder = ?": selection.folder,
            "cast_at >= ?": selection.since,
            "cast_at < ?": selection.until,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        sql = f"{_SELECT} WHERE {' AND '.join(['1 = 1', *given])}"
        votes = map(Vote._make, self.database.run(sql, list(given.values())))
        wanted = None if selection.identities is None else set(selection.identities)
        return [vote for vote in votes if wanted is None or vote.identity in wanted]

    def save(self, votes: Sequence[Vote]) -> None:
        self.database.put("votes", [vote._replace(act=str(vote.act)) for vote in votes])
        Due(self.database).mark_accounts(vote.account for vote in votes)

    def withdraw(self, votes: Sequence[Vote]) -> None:
        keys = [(vote.identity, vote.account) for vote in votes]
        self.database.run_many("DELETE FROM votes WHERE identity = ? AND account = ?", keys)
        Due(self.database).mark_accounts(vote.account for vote in votes)

    def bar(self, pairs: Iterable[tuple[bytes, str]]) -> None:
        """Keep messages from being learned again from an account. An empty account stands for all."""
        self.database.put("forgotten", pairs)

    def barred(self, identities: Sequence[bytes]) -> set[tuple[bytes, str]]:
        return set(self.database.among("SELECT identity, account FROM forgotten WHERE identity IN ({})", identities))

    def accounts(self) -> list[str]:
        return [name for (name,) in self.database.run("SELECT DISTINCT account FROM votes WHERE account <> ''")]
