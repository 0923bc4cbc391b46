"""Gather what is known about a fetched copy, and turn what it means into votes."""

from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.mail.forwards import Kind
from milter_nb.policy.marking import PastVerdict
from milter_nb.sources.imap.listing import Flags
from milter_nb.sources.imap.roles import Role
from milter_nb.store.copies import Copy, Next
from milter_nb.store.votes import Vote
from milter_nb.training import labels
from milter_nb.training.imap.changes import Changes
from milter_nb.training.labels import Act, Meaning, Sighting
from milter_nb.training.preparing import Learnable
from milter_nb.training.recording import Ballot


class Arrival(NamedTuple):
    """A copy that has just been fetched."""

    copy: Copy
    flags: Flags
    verdict: PastVerdict | None
    message: Learnable


class Observer:
    """Knows what changed in all folders of a mailbox, since what left one explains what arrives in another."""

    def __init__(self, changes: Sequence[Changes], now: float) -> None:
        self.by_folder, self.now = {each.folder.name: each for each in changes}, now
        self.unseen_in_junk = sum(each.unseen for each in changes if each.folder.spam)

    def sighting(self, arrival: Arrival, history: Sequence[Copy]) -> Sighting:
        """`history` has the account's stored copies of the message."""
        copy, changes = arrival.copy, self.by_folder[arrival.copy.folder]
        before = next((c for c in history if c.gone is None and (c.folder, c.uid) == (copy.folder, copy.uid)), None)
        origin = self._origin(arrival, history) if before is None or before.waiting == Next.LOOK_AGAIN else None
        earlier = origin or before
        source = self.by_folder.get(origin.folder) if origin else None
        is_new = before is None and not any(other.arrived == copy.arrived for other in history)
        verdict = arrival.verdict
        if verdict and verdict.spam == changes.folder.spam and changes.folder.category not in (None, verdict.category):
            verdict = None  # our verdict did not put it in this category's folder
        moved_together = len(changes.wanted)
        if origin and before is None and source:
            moved_together = min(moved_together, source.departures)
        return Sighting(
            role=changes.folder.role,
            read=arrival.flags.read,
            verdict=verdict,
            keyword=arrival.flags.keyword,
            earlier_keyword=None if earlier is None or earlier.keyword is None else bool(earlier.keyword),
            first_sight=is_new and origin is None,
            came_from=self._role_left(origin, changes) if origin else None,
            junk_was_passed=self.unseen_in_junk > 0,
            in_bulk=moved_together > labels.BULK,
            old=changes.is_import and self.now - copy.arrived > labels.SOON_SECONDS,
            is_forward=arrival.message.kind is Kind.FORWARD,
        )

    def ballots(self, arrival: Arrival, seen: Sighting, meaning: Meaning) -> list[Ballot]:
        copy, changes = arrival.copy, self.by_folder[arrival.copy.folder]
        if meaning.act is Act.RESCUED and seen.first_sight:
            self.unseen_in_junk -= 1
        category = changes.folder.category if meaning.spam == changes.folder.spam else None
        # What an import finds may have been done at any time since delivery, so it overrules nothing later.
        acted_at = min(copy.arrived, self.now) if changes.is_import and seen.came_from is None else self.now
        return [
            Ballot(
                Vote(
                    identity=message.identity,
                    account=copy.account,
                    folder=copy.folder,
                    spam=int(meaning.spam),
                    category=category,
                    cast_at=self.now,
                    act=meaning.act,
                    acted_at=acted_at,
                    sender=message.sender,
                ),
                message,
            )
            for message in arrival.message.lessons(spam=meaning.spam)
        ]

    def _origin(self, arrival: Arrival, history: Sequence[Copy]) -> Copy | None:
        """The copy that was moved here. A move keeps INTERNALDATE (RFC 9051 section 6.4.7); a new delivery does not."""
        copy = arrival.copy
        gone = [other for other in history if other.gone]
        last = max(gone, key=lambda other: (other.gone, other.spam_side == copy.spam_side), default=None)
        if last is None or last.arrived == copy.arrived:
            return last
        is_new_mail = self.by_folder[copy.folder].folder.role is Role.INBOX and not arrival.flags.read
        return last if last.gone == self.now and not is_new_mail else None  # the mail program uploaded it again

    def _role_left(self, origin: Copy, here: Changes) -> Role | None:
        """None if nobody moved the message: its folder was renamed, rebuilt, or given another meaning."""
        source = self.by_folder.get(origin.folder)
        if source is here:
            return None
        if source and source.state.validity == origin.validity:
            return source.folder.role
        if origin.spam_side == here.state.spam_side:
            return None
        return Role.JUNK if origin.spam_side else Role.OWN
