"""Lessons, their extracts and the votes that label them. Writers must hold `writing()`."""

import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from milter_nb.errors import printable
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.store.database import Database

if TYPE_CHECKING:
    from milter_nb.mail.extract import Extract

_DATE = "COALESCE(received, learned)"
_LESSON = f"SELECT identity, spam, category, {_DATE}, account, learned FROM lessons"


class Vote(NamedTuple):
    identity: bytes
    #: Empty for the administrator.
    account: str
    folder: str
    spam: int
    category: str | None
    #: A person's doing, as against our own verdict left standing.
    firm: int
    cast_at: float


class Selection(NamedTuple):
    """Which votes are meant. Each condition that is given must hold."""

    identities: Sequence[bytes] | None = None
    account: str | None = None
    folder: str | None = None
    since: float | None = None
    until: float | None = None


class Lessons:
    def __init__(self, database: Database) -> None:
        self.database = database

    def counts(self) -> dict[str, int]:
        found = dict(self.database.run("SELECT spam, COUNT(*) FROM lessons GROUP BY spam"))
        return {"spam": found.get(1, 0), "ham": found.get(0, 0)}

    def all(self) -> list[Lesson]:
        return list(map(Lesson._make, self.database.run(_LESSON)))

    def pending(self) -> list[Lesson]:
        """Those that the published model lacks, or holds under another label."""
        return list(map(Lesson._make, self.database.run(f"{_LESSON} WHERE pending = 1")))

    def has_pending(self) -> bool:
        return bool(self.database.run("SELECT 1 FROM lessons WHERE pending = 1 LIMIT 1"))

    def record_run(self, failures: Sequence[str]) -> None:
        """For `status` and `doctor`, which are how anyone notices that training has stopped."""
        with self.database.writing():
            self.database.set_note("failures", "\n".join(map(printable, failures[:20])))
            if not failures:
                self.database.set_note("succeeded", time.time())

    def left_out(self) -> dict[str, int]:
        """By account, the lessons that do not count because the rest of the site contradicts them."""
        sql = "SELECT account, COUNT(*) FROM lessons WHERE counted IS NULL AND pending = 0 GROUP BY account"
        return dict(self.database.run(sql))

    def undated(self) -> int:
        return int(self.database.run("SELECT COUNT(*) FROM lessons WHERE received IS NULL")[0][0])

    def of_account(self, account: str) -> tuple[list[Lesson], dict[bytes, float]]:
        """Labelled as the account voted, with the site's held-out log-odds for each."""
        rows = self.database.run(
            f"SELECT identity, votes.spam, votes.category, {_DATE}, votes.account, COALESCE(held_out, 0) "
            "FROM votes JOIN lessons USING (identity) WHERE votes.account = ?",
            [account],
        )
        return [Lesson(*row[:5]) for row in rows], {row[0]: row[5] for row in rows}

    def extracts(self, lessons: Sequence[Lesson | Taught]) -> list["Extract"]:
        from milter_nb.store.packing import unpack_extract

        identities = [lesson.identity for lesson in lessons]
        found = dict(self.database.among("SELECT identity, data FROM extracts WHERE identity IN ({})", identities))
        return [unpack_extract(found.get(identity)) for identity in identities]

    def add(self, rows: Sequence[tuple[Vote, float | None, bytes]]) -> None:
        """New lessons: the deciding vote, when the message was received, and its packed extract."""
        self.database.run_many(
            "INSERT INTO lessons (identity, spam, category, account, received, learned, pending) "
            "VALUES (?, ?, ?, ?, ?, ?, 1)",
            [(v.identity, v.spam, v.category, v.account, received, v.cast_at) for v, received, _ in rows],
        )
        self.database.put("extracts", [(vote.identity, packed) for vote, _, packed in rows])

    def relabel(self, deciding: Sequence[Vote]) -> None:
        self.database.run_many(
            "UPDATE lessons SET spam = ?, category = ?, account = ?, pending = 1 WHERE identity = ?",
            [(vote.spam, vote.category, vote.account, vote.identity) for vote in deciding],
        )

    def count_category_as(self, category: str, spam: bool) -> None:
        for table in ("lessons", "votes"):
            self.database.run(f"UPDATE {table} SET spam = ? WHERE category = ?", [int(spam), category])

    def remove(self, identities: Sequence[bytes]) -> None:
        self.touch(vote.account for votes in self.votes(identities).values() for vote in votes)
        for table in ("lessons", "extracts", "votes"):
            self.database.among(f"DELETE FROM {table} WHERE identity IN ({{}})", identities)

    def taught(self, identities: Sequence[bytes]) -> list[Taught]:
        sql = (
            "SELECT identity, counted, weight, kind, kind_weight, held_out FROM lessons "
            "WHERE counted IS NOT NULL AND identity IN ({})"
        )
        return list(map(Taught._make, self.database.among(sql, identities)))

    def record(self, taught: Sequence[Taught], left_out: Sequence[bytes] = ()) -> None:
        blank = (None,) * 5
        self.database.run_many(
            "UPDATE lessons SET pending = 0, counted = ?, weight = ?, kind = ?, kind_weight = ?, held_out = ? "
            "WHERE identity = ?",
            [*((*row[1:], row[0]) for row in sorted(taught)), *((*blank, identity) for identity in left_out)],
        )

    def votes(self, identities: Sequence[bytes]) -> dict[bytes, list[Vote]]:
        found: dict[bytes, list[Vote]] = {}
        sql = f"SELECT {', '.join(Vote._fields)} FROM votes WHERE identity IN ({{}})"
        for row in self.database.among(sql, identities):
            found.setdefault(row[0], []).append(Vote._make(row))
        return found

    def cast(self, votes: Sequence[Vote]) -> None:
        self.database.put("votes", votes)
        self.touch(vote.account for vote in votes)

    def select(self, selection: Selection) -> list[Vote]:
        tests = {
            "votes.account = ?": selection.account,
            "folder = ?": selection.folder,
            "cast_at >= ?": selection.since,
            "cast_at < ?": selection.until,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        sql = f"SELECT {', '.join(Vote._fields)} FROM votes WHERE {' AND '.join(['1 = 1', *given])}"
        votes = map(Vote._make, self.database.run(sql, list(given.values())))
        wanted = None if selection.identities is None else set(selection.identities)
        return [vote for vote in votes if wanted is None or vote.identity in wanted]

    def withdraw(self, votes: Sequence[Vote]) -> None:
        self.database.run_many("DELETE FROM votes WHERE identity = ? AND account = ?", [v[:2] for v in votes])
        self.touch(vote.account for vote in votes)

    def bar(self, pairs: Iterable[tuple[bytes, str]]) -> None:
        self.database.put("forgotten", pairs)

    def barred(self, identities: Sequence[bytes]) -> set[tuple[bytes, str]]:
        return set(self.database.among("SELECT identity, account FROM forgotten WHERE identity IN ({})", identities))

    def touch(self, accounts: Iterable[str]) -> None:
        """Mark these accounts' personal models as out of date."""
        self.database.put("changed_accounts", [(account,) for account in set(accounts) if account])

    def untouch(self) -> None:
        self.database.run("DELETE FROM changed_accounts")

    def changed_accounts(self) -> list[str]:
        return [account for (account,) in self.database.run("SELECT account FROM changed_accounts")]

    def accounts(self) -> list[str]:
        return [name for (name,) in self.database.run("SELECT DISTINCT account FROM votes WHERE account <> ''")]
