"""Record what people say of messages, and settle each lesson's label.

A person's word beats our own verdict left standing. Between people, ham wins:
losing good mail is worse. The administrator's `learn` overrules what users
said before it, and a user's later correction overrules that in turn.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from milter_nb.store import copies
from milter_nb.store.database import Database
from milter_nb.store.lessons import Lessons, Selection, Vote
from milter_nb.training.specimen import Specimen


class Ballot(NamedTuple):
    vote: Vote
    specimen: Specimen
    #: A deliberate act, which counts even for a message that was forgotten.
    deliberate: bool
    against_verdict: bool = False


@dataclass
class Tally:
    learned: int = 0
    relabelled: int = 0
    known: int = 0
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.learned += other.learned
        self.relabelled += other.relabelled
        self.known += other.known
        self.skipped += other.skipped

    def __str__(self) -> str:
        why = "; ".join(f"{count} {reason}" for reason, count in self.skipped.most_common())
        return (
            f"learned {self.learned}, relabelled {self.relabelled}, already known {self.known}, "
            f"skipped {self.skipped.total()}" + (f" ({why})" if why else "")
        )


def deciding(votes: Sequence[Vote]) -> Vote:
    return min(votes, key=lambda v: (not v.firm, v.spam, v.category is None, v.cast_at, v.account))


def cast(database: Database, ballots: Sequence[Ballot]) -> Tally:
    """The caller holds `writing()`."""
    store, tally = Lessons(database), Tally()
    identities = [ballot.vote.identity for ballot in ballots]
    standing, barred = store.votes(identities), store.barred(identities)
    changed: dict[tuple[bytes, str], Vote] = {}
    new, relabelled, corrections = [], [], 0
    for vote, specimen, deliberate, against_verdict in ballots:
        if not deliberate and not barred.isdisjoint({(vote.identity, ""), (vote.identity, vote.account)}):
            tally.skipped["forgotten earlier"] += 1
            continue
        before = standing.get(vote.identity, [])
        after = standing[vote.identity] = _with(before, vote)
        changed |= {one[:2]: one for one in after if one not in before}
        if not before:
            new.append((vote, specimen.received and min(specimen.received, vote.cast_at), specimen.packed))
            corrections += against_verdict
        elif _label(deciding(before)) != _label(deciding(after)):
            relabelled.append(deciding(after))
        elif _label(vote) == _label(deciding(after)):
            tally.known += 1
        else:
            tally.skipped["outvoted by another's label"] += 1
    store.add(new)
    store.relabel(relabelled)
    store.cast(list(changed.values()))
    if corrections := corrections + len(relabelled):
        database.set_note("corrections", int(database.note("corrections") or 0) + corrections)
    tally.learned, tally.relabelled = len(new), len(relabelled)
    return tally


def _label(vote: Vote) -> tuple[int, str | None]:
    return vote.spam, vote.category


def _with(votes: list[Vote], new: Vote) -> list[Vote]:
    kept, others = new, []
    for vote in votes:
        if vote.account != new.account:
            overruled = new.firm and "" in (vote.account, new.account) and _label(vote) != _label(new)
            others.append(vote._replace(firm=0) if overruled else vote)
        elif vote.firm > new.firm or (vote.firm == new.firm and _label(vote) == _label(new)):
            kept = vote
    return [*others, kept]


def forget(database: Database, selection: Selection, *, dry_run: bool) -> tuple[int, int]:
    """How many lessons go, and how many stay on another's word. The caller holds `writing()`."""
    store = Lessons(database)
    chosen = store.select(selection)
    withdrawn = set(chosen)
    left = {
        identity: [vote for vote in votes if vote not in withdrawn]
        for identity, votes in store.votes(list({vote.identity for vote in chosen})).items()
    }
    gone = [identity for identity, votes in left.items() if not votes]
    if dry_run:
        return len(gone), len(left) - len(gone)
    store.withdraw(chosen)
    store.remove(gone)
    store.relabel([deciding(votes) for votes in left.values() if votes])
    store.bar((vote.identity, vote.account) for vote in chosen)
    if selection.identities is not None and selection.account is None:
        store.bar((identity, "") for identity in selection.identities)
    elif selection._replace(account=None, folder=None) == Selection():
        copies.stop_waiting(database, selection.account, selection.folder)
    if gone:
        database.set_note("recompile", "lessons were forgotten")
    return len(gone), len(left) - len(gone)
