"""Store new votes, and the labels that follow from them. The caller holds `writing()`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from milter_nb.sources.local import Unread
from milter_nb.store import long_texts
from milter_nb.store.database import Database
from milter_nb.store.distrust import Complaint, Complaints
from milter_nb.store.lessons import Labelling, Lessons, NewLesson, State
from milter_nb.store.votes import Vote, Votes
from milter_nb.training import correspondents, labels, senders
from milter_nb.training.labels import Act
from milter_nb.training.preparing import Prepared

_NOT_COUNTING = {State.SETTLING: "waiting to settle", State.DORMANT: "passed narrowly and not confirmed"}


class Ballot(NamedTuple):
    """A vote, with the message that it is about."""

    vote: Vote
    message: Prepared
    #: If a person has called the sender's mail spam by this vote: the time after which writing to them would undo that.
    complaint: float | None = None


@dataclass
class Tally:
    learned: int = 0
    relabelled: int = 0
    known: int = 0
    #: Our users' own messages, from which only the correspondents are learned.
    sent: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    #: The files that could not be read, each with the cause.
    failures: list[str] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        self.learned += other.learned
        self.relabelled += other.relabelled
        self.known += other.known
        self.sent += other.sent
        self.skipped += other.skipped

    def add_unread(self, unread: Unread) -> None:
        if unread.is_failure:
            self.failures.append(str(unread))
        else:
            self.skipped[unread.reason] += 1

    @property
    def reasons(self) -> str:
        """For what was skipped."""
        return "; ".join(f"{count} {reason}" for reason, count in self.skipped.most_common())

    def __str__(self) -> str:
        counts = f"learned {self.learned}, relabelled {self.relabelled}, already known {self.known}"
        skipped = f"skipped {self.skipped.total()} ({self.reasons})" if self.reasons else "skipped 0"
        return f"{counts}, {skipped}; noted {self.sent} sent" if self.sent else f"{counts}, {skipped}"


def record(database: Database, ballots: Sequence[Ballot], settle_time: float) -> Tally:
    votes, tally = Votes(database), Tally()
    identities = [ballot.vote.identity for ballot in ballots]
    before, barred = votes.on(identities), votes.barred(identities)
    after = dict(before)
    new: dict[bytes, Ballot] = {}
    corrections = 0
    for ballot in ballots:
        vote, identity = ballot.vote, ballot.vote.identity
        if not labels.worth(vote).correction and ((identity, "") in barred or (identity, vote.account) in barred):
            tally.skipped["forgotten earlier"] += 1
            continue
        earlier = after.get(identity, [])
        after[identity] = _with(earlier, vote)
        if not earlier:
            new[identity] = ballot
        was = labels.decide(earlier) if earlier else None
        now = _settled(labels.decide(after[identity]), ballot, settle_time)
        relabelled = tally.relabelled
        _count(tally, vote, was, now)
        corrections += tally.relabelled > relabelled or (not earlier and vote.act in labels.OVERTURNING)
    Lessons(database).add([_new_lesson(ballot, after[identity], settle_time) for identity, ballot in new.items()])
    seen_again = [ballot.message for ballot in ballots if ballot.vote.identity in before]
    Lessons(database).set_origins({m.identity: m.origin for m in seen_again if m.origin.is_known}, replacing=False)
    long_texts.make_room(database, [ballot.message.packed for ballot in new.values()])
    changed = [vote for identity, own in after.items() for vote in own if vote not in before.get(identity, ())]
    votes.save(changed)
    _note_trust(database, ballots, after, before)
    update_labels(database, before, after)
    if corrections:
        database.set_note("corrections", int(database.note("corrections") or 0) + corrections)
    return tally


def revise(database: Database, revised: Sequence[Vote]) -> None:
    """Put these in the place of stored votes."""
    votes = Votes(database)
    identities = [vote.identity for vote in revised]
    before = votes.on(identities)
    votes.save(revised)
    taken_back = [vote for vote in revised if vote.act == Act.RETRACTED]
    Complaints(database).withdraw((vote.identity, vote.account) for vote in taken_back)
    correspondents.note_changes(database, (vote.sender for vote in taken_back))
    update_labels(database, before, votes.on(identities))


def update_labels(database: Database, before: dict[bytes, list[Vote]], after: dict[bytes, list[Vote]]) -> None:
    """Bring stored lessons in line with a change of their votes."""
    relabelled, reattributed = {}, {}
    for identity, earlier in before.items():
        if after.get(identity, earlier) == earlier:
            continue
        was, now = labels.decide(earlier), labels.decide(after[identity])
        if was._replace(account=now.account, folder=now.folder) != now:
            relabelled[identity] = now
        elif was != now:
            reattributed[identity] = now
    Lessons(database).relabel(relabelled)
    Lessons(database).reattribute(reattributed)


def confirm_kept(database: Database, now: float) -> int:
    """Let mail count as ham that we passed narrowly, and that somebody has kept for weeks. Returns how much."""
    votes, by_sender = Votes(database), defaultdict(list)
    for vote in votes.still_kept(Act.UNCONFIRMED, now - labels.WEEKS_SECONDS):
        by_sender[vote.sender].append(vote)
    revised = [vote for sender, kept in by_sender.items() for vote in senders.confirmed(kept, votes.on_sender(sender))]
    revise(database, revised)
    return len({vote.identity for vote in revised})


def defend_senders(database: Database) -> None:
    """Where pending lessons touch a sender whom users disagree about, see that the mail still arrives."""
    votes = Votes(database)
    for sender in votes.disputed_senders():
        on_sender = votes.on_sender(sender)
        defence = senders.defend(on_sender)
        revise(database, defence.revised)
        Lessons(database).defend(defence.defended, [vote.identity for vote in on_sender if not vote.spam])


def _note_trust(
    database: Database, ballots: Sequence[Ballot], after: dict[bytes, list[Vote]], before: dict[bytes, list[Vote]]
) -> None:
    """For the ballots that agree with how their account now votes."""
    standing = [
        ballot
        for ballot in ballots
        if any(
            (own.account, own.spam) == (ballot.vote.account, ballot.vote.spam)
            for own in after.get(ballot.vote.identity, ())
        )
    ]
    complaints = [
        Complaint(vote.identity, vote.account, vote.sender, int(message.is_proven), since)
        for vote, message, since in standing
        if since is not None and vote.sender
    ]
    ham = [ballot for ballot in standing if not ballot.vote.spam]
    revised = [vote for vote, *_ in ham if vote.identity in before]
    store = Complaints(database)
    store.add(complaints)
    store.withdraw((vote.identity, vote.account) for vote in revised)
    store.withdraw_all([vote.identity for vote in revised if labels.worth(vote).correction])
    lists = store.add_lists({message.list_address for _, message, _ in ham if message.list_address})
    correspondents.note_changes(
        database, [each.sender for each in complaints] + [vote.sender for vote in revised] + lists
    )


def _with(votes: list[Vote], new: Vote) -> list[Vote]:
    if all(vote.account != new.account for vote in votes):
        return [*votes, new]
    return [labels.updated_vote(vote, new) if vote.account == new.account else vote for vote in votes]


def _settled(labelling: Labelling, ballot: Ballot, settle_time: float) -> Labelling:
    """Mail that was delivered long enough ago has nothing to wait for."""
    if labelling.state is State.SETTLING and (ballot.message.received or 0) + settle_time <= ballot.vote.cast_at:
        return labelling._replace(state=State.COUNTS)
    return labelling


def _new_lesson(ballot: Ballot, votes: list[Vote], settle_time: float) -> NewLesson:
    message, learned = ballot.message, ballot.vote.cast_at
    received = None if message.received is None else min(message.received, learned)
    return NewLesson(
        message.identity, _settled(labels.decide(votes), ballot, settle_time), received, learned, message.packed
    )


def _count(tally: Tally, vote: Vote, was: Labelling | None, now: Labelling) -> None:
    if now.state is not State.COUNTS:
        tally.skipped[_NOT_COUNTING[now.state]] += 1
    elif was and (was.spam, was.category) != (now.spam, now.category):
        tally.relabelled += 1
    elif was is None or was.state is State.DORMANT:
        tally.learned += 1
    elif (vote.spam, vote.category) == (now.spam, now.category):
        tally.known += 1
    else:
        tally.skipped["outvoted by another label"] += 1
