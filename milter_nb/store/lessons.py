"""Lessons and their extracts. Writers must hold `writing()`."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from milter_nb.model.lesson import HeldOut, Lesson, Taught
from milter_nb.store.database import Database
from milter_nb.store.due import Due, Part
from milter_nb.store.votes import Vote, Votes

if TYPE_CHECKING:
    from milter_nb.mail.extract import Extract
    from milter_nb.mail.origin import Origin


class State(IntEnum):
    """Only a message that counts is a lesson to the model and to the user."""

    COUNTS = 0
    #: It will count once `settle_time` has passed since its delivery.
    SETTLING = 1
    #: It is kept for a while, in case somebody's act gives it a meaning.
    DORMANT = 2


class Labelling(NamedTuple):
    """What the votes on a message come to."""

    spam: int
    category: str | None
    account: str
    folder: str
    deliberate: bool
    state: State
    guessed: bool


class NewLesson(NamedTuple):
    identity: bytes
    labelling: Labelling
    received: float | None
    learned: float
    packed: bytes


class Counted(NamedTuple):
    """Numbers of lessons."""

    spam: int = 0
    ham: int = 0

    @property
    def total(self) -> int:
        return self.spam + self.ham


class Holding(NamedTuple):
    """How the site holds a lesson that an account has a vote on."""

    vote: Vote
    date: float
    held_out: float
    #: The lesson is doubted, or has the other label.
    site_disagrees: bool


_DATE = "COALESCE(received, learned)"
_COUNTS = f"state = {State.COUNTS:d}"
_FIELDS = f"identity, spam, category, {_DATE}, account, folder, learned, deliberate, defended, guessed, share"
_SELECT = f"SELECT {_FIELDS} FROM lessons"
_SELECT_EXTRACTS = "SELECT identity, data FROM extracts WHERE identity IN ({})"
_SET_LABELLING = ", ".join(f"{name} = ?" for name in Labelling._fields)


class Lessons:
    def __init__(self, database: Database) -> None:
        self.database = database

    def counts(self) -> Counted:
        found = dict(self.database.run(f"SELECT spam, COUNT(*) FROM lessons WHERE {_COUNTS} GROUP BY spam"))
        return Counted(spam=found.get(1, 0), ham=found.get(0, 0))

    def counts_by_account(self, spam: bool) -> dict[str, int]:
        sql = f"SELECT account, COUNT(*) FROM lessons WHERE {_COUNTS} AND spam = ? GROUP BY account"
        return dict(self.database.run(sql, [int(spam)]))

    def doubted_by_account(self) -> dict[str, int]:
        sql = f"SELECT account, COUNT(*) FROM lessons WHERE {_COUNTS} AND doubted = 1 GROUP BY account ORDER BY account"
        return dict(self.database.run(sql))

    def undated(self) -> int:
        return int(self.database.run(f"SELECT COUNT(*) FROM lessons WHERE {_COUNTS} AND received IS NULL")[0][0])

    def all(self) -> list[Lesson]:
        return list(map(Lesson._make, self.database.run(f"{_SELECT} WHERE {_COUNTS}")))

    def newest(self, count: int) -> list[Lesson]:
        return list(
            map(Lesson._make, self.database.run(f"{_SELECT} WHERE {_COUNTS} ORDER BY {_DATE} DESC LIMIT ?", [count]))
        )

    def heaviest(self, spam: bool, count: int) -> dict[Lesson, float]:
        """Those that the published model counts most, with their weights."""
        where = f"{_COUNTS} AND pending = 0 AND doubted = 0 AND spam = ?"
        sql = f"SELECT weight, {_FIELDS} FROM lessons WHERE {where} ORDER BY weight DESC, {_DATE} DESC LIMIT ?"
        return {Lesson(*fields): weight for weight, *fields in self.database.run(sql, [int(spam), count])}

    def find(self, identities: Sequence[bytes]) -> list[Lesson]:
        """Those of these messages that count."""
        return list(
            map(Lesson._make, self.database.among(f"{_SELECT} WHERE {_COUNTS} AND identity IN ({{}})", identities))
        )

    def pending(self) -> list[bytes]:
        """Those that the published model lacks, or holds in a way that is out of date."""
        return [identity for (identity,) in self.database.run("SELECT identity FROM lessons WHERE pending = 1")]

    def has_pending(self) -> bool:
        return bool(self.database.run(f"SELECT 1 FROM lessons WHERE pending = 1 AND {_COUNTS} LIMIT 1"))

    def accounts_with_pending_spam(self) -> list[str]:
        sql = "SELECT DISTINCT account FROM lessons WHERE pending = 1 AND spam = 1 AND account <> ''"
        return [account for (account,) in self.database.run(sql)]

    def called_spam_by(self, account: str, acts: Sequence[str]) -> list[Lesson]:
        """Those whose label rests on one of these acts of the account, the oldest first."""
        own = "SELECT identity FROM votes WHERE account = ? AND act IN ({})"
        sql = f"{_SELECT} WHERE {_COUNTS} AND spam = 1 AND account = ? AND identity IN ({own}) ORDER BY {_DATE}"
        return list(map(Lesson._make, self.database.among(sql, list(map(str, acts)), [account, account])))

    def holdings(self, account: str) -> list[Holding]:
        rows = self.database.run(
            f"SELECT {_DATE}, COALESCE(held_out, 0), doubted = 1 OR votes.spam <> lessons.spam, "
            f"{', '.join(f'votes.{name}' for name in Vote._fields)} "
            f"FROM votes JOIN lessons USING (identity) WHERE {_COUNTS} AND votes.account = ?",
            [account],
        )
        return [Holding(Vote(*vote), date, held_out, bool(disagrees)) for date, held_out, disagrees, *vote in rows]

    def typical(self, count: int) -> list[HeldOut]:
        """So many undisputed lessons of each class, as good as at random."""
        where = f"{_COUNTS} AND doubted = 0 AND defended = 0 AND spam = ?"
        sql = f"SELECT held_out, {_FIELDS} FROM lessons WHERE {where} ORDER BY identity LIMIT ?"
        rows = [row for spam in (0, 1) for row in self.database.run(sql, [spam, count])]
        return [HeldOut(Lesson(*fields), held_out) for held_out, *fields in rows]

    def extracts(self, lessons: Sequence[Lesson | Taught]) -> list["Extract"]:
        from milter_nb.store.packing import unpack_extract  # here, so that `status` need not load the mail reader

        identities = [lesson.identity for lesson in lessons]
        found = dict(self.database.among(_SELECT_EXTRACTS, identities))
        return [unpack_extract(found.get(identity)) for identity in identities]

    def add(self, lessons: Sequence[NewLesson]) -> None:
        self.database.run_many(
            f"INSERT INTO lessons ({', '.join(Labelling._fields)}, identity, received, learned, pending, defended, "
            "share) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, 0, 1)",
            [(*_values(new.labelling), new.identity, new.received, new.learned) for new in lessons],
        )
        self.database.put("extracts", [(new.identity, new.packed) for new in lessons])

    def set_origins(self, origins: Mapping[bytes, "Origin"], *, replacing: bool) -> bool:
        """Without `replacing`, only for lessons that have none. Returns whether any has changed."""
        from milter_nb.store.packing import pack_extract, unpack_extract

        changed = []
        for identity, data in self.database.among(_SELECT_EXTRACTS, list(origins)):
            extract = unpack_extract(data)
            if extract.origin != origins[identity] and (replacing or not extract.origin.is_known):
                changed.append((identity, pack_extract(extract._replace(origin=origins[identity]))))
        if changed:
            self.database.put("extracts", changed)
            Due(self.database).mark(Part.SITE)  # the model holds the old ones
        return bool(changed)

    def relabel(self, labellings: Mapping[bytes, Labelling]) -> None:
        self.database.run_many(
            f"UPDATE lessons SET {_SET_LABELLING}, pending = 1, defended = 0, share = 1 WHERE identity = ?",
            [(*_values(labelling), identity) for identity, labelling in labellings.items()],
        )

    def reattribute(self, labellings: Mapping[bytes, Labelling]) -> None:
        """Change only where the lessons come from, which the counts do not depend on."""
        self.database.run_many(
            "UPDATE lessons SET account = ?, folder = ? WHERE identity = ?",
            [(labelling.account, labelling.folder, identity) for identity, labelling in labellings.items()],
        )

    def set_shares(self, shares: Mapping[bytes, float]) -> None:
        rows = [(share, identity) for identity, share in shares.items()]
        self.database.run_many("UPDATE lessons SET share = ?, pending = 1 WHERE identity = ?", rows)

    def defend(self, chosen: Sequence[bytes], others: Sequence[bytes]) -> None:
        """Have the `chosen` ham counted again after all else, in the place of any of `others` that was."""
        self.database.among("UPDATE lessons SET defended = 0 WHERE defended = 1 AND identity IN ({})", others)
        self.database.among("UPDATE lessons SET defended = 1, pending = 1 WHERE spam = 0 AND identity IN ({})", chosen)

    def settle(self, delivered_by: float) -> int:
        """Let the lessons count that have waited long enough. Returns how many."""
        due = f"state = {State.SETTLING:d} AND {_DATE} <= ?"
        settled = self.database.run(
            f"UPDATE lessons SET {_COUNTS}, pending = 1 WHERE {due} RETURNING identity", [delivered_by]
        )
        votes = Votes(self.database).on([identity for (identity,) in settled])
        Due(self.database).mark_accounts(vote.account for own in votes.values() for vote in own)
        return len(settled)

    def dismiss_waiting(self) -> None:
        """A message that neither counts nor is in the model is no reason to publish."""
        self.database.run(f"UPDATE lessons SET pending = 0 WHERE pending = 1 AND NOT {_COUNTS} AND counted_as IS NULL")

    def dormant(self, learned_by: float) -> list[bytes]:
        sql = f"SELECT identity FROM lessons WHERE state = {State.DORMANT:d} AND learned <= ?"
        return [identity for (identity,) in self.database.run(sql, [learned_by])]

    def count_category_as(self, category: str, spam: bool) -> None:
        for table in ("lessons", "votes"):
            self.database.run(f"UPDATE {table} SET spam = ? WHERE category = ?", [int(spam), category])

    def remove(self, identities: Sequence[bytes]) -> None:
        """The model must then be recompiled, since their counts can no longer be taken back."""
        votes = Votes(self.database)
        votes.withdraw([vote for own in votes.on(identities).values() for vote in own])
        for table in ("lessons", "extracts"):
            self.database.among(f"DELETE FROM {table} WHERE identity IN ({{}})", identities)

    def taught(self, identities: Sequence[bytes]) -> list[Taught]:
        """Those of these that the published model holds."""
        sql = (
            "SELECT identity, counted_as, weight, kind, kind_weight, held_out, doubted FROM lessons "
            "WHERE counted_as IS NOT NULL AND identity IN ({})"
        )
        return list(map(Taught._make, self.database.among(sql, identities)))

    def record(self, taught: Sequence[Taught]) -> None:
        """Note how the model now holds these. Whatever else was pending has left it."""
        self.database.run_many(
            "UPDATE lessons SET pending = 0, counted_as = ?, weight = ?, kind = ?, kind_weight = ?, held_out = ?, "
            "doubted = ? WHERE identity = ?",
            [(t.spam, t.weight, t.kind, t.kind_weight, t.held_out, t.doubted, t.identity) for t in sorted(taught)],
        )
        self.database.run("UPDATE lessons SET pending = 0, counted_as = NULL, doubted = 0 WHERE pending = 1")


def _values(labelling: Labelling) -> tuple[object, ...]:
    """PostgreSQL takes neither a bool nor an enum for a number."""
    spam, category, account, folder, deliberate, state, guessed = labelling
    return int(spam), category, account, folder, int(deliberate), int(state), int(guessed)
