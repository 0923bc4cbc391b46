"""Gather what is known about a fetched copy, and turn what it means into votes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from milter_nb.mail.forwards import Kind
from milter_nb.policy.marking import PastVerdict
from milter_nb.sources.imap.listing import Flags
from milter_nb.sources.imap.roles import Role
from milter_nb.store.copies import SPAM_SIDE, Copies, Copy, Next, side_of
from milter_nb.store.votes import Vote
from milter_nb.training import labels
from milter_nb.training.imap.changes import Changes
from milter_nb.training.imap.meanings import Meaning, Sighting, is_complaint
from milter_nb.training.imap.renames import Renames
from milter_nb.training.preparing import Learnable
from milter_nb.training.recording import Ballot

_STRAIGHT_BACK_SECONDS = 600
_FEW_COPIES = 20  # so many cost less to read again than to keep in memory for every message


class Arrival(NamedTuple):
    """A copy that has just been fetched."""

    copy: Copy
    flags: Flags
    verdict: PastVerdict | None
    has_spam_tag: bool
    message: Learnable
    #: The server says that it has been in this folder since its delivery.
    never_moved: bool = False


class _Past(NamedTuple):
    """What matters of the account's stored copies of one message, however many they are."""

    #: By side, the copy that left its folder last.
    last_gone: dict[int, Copy]
    #: The times of arrival of them all.
    deliveries: set[float]
    #: By time of arrival, a folder that has had it since an earlier run.
    lying_in: dict[float, str]

    @classmethod
    def of(cls, copies: Sequence[Copy], now: float) -> "_Past":
        gone = sorted((copy for copy in copies if copy.gone), key=lambda copy: copy.gone or 0.0)
        lying_in = {copy.arrived: copy.folder for copy in copies if not copy.gone and copy.seen < now}
        return cls({copy.side: copy for copy in gone}, {copy.arrived for copy in copies}, lying_in)


class Observer:
    """Knows what changed in all folders of a mailbox, since what left one explains what arrives in another."""

    def __init__(self, copies: Copies, changes: Sequence[Changes], renames: Renames, now: float) -> None:
        self.copies, self.renames, self.now = copies, renames, now
        self.by_folder = {each.folder.name: each for each in changes}
        self.unseen_in_junk = sum(each.unseen for each in changes if each.folder.spam)
        #: The messages with many copies, which would otherwise all be read again for each batch of them.
        self._numerous: dict[bytes, _Past] = {}

    def observe(self, changes: Changes, arrivals: Sequence[Arrival]) -> Iterator[tuple[Arrival, Sighting]]:
        """For a batch from one folder. Each arrival comes back with its copy as that is to be stored."""
        pasts = self._pasts({arrival.copy.identity for arrival in arrivals})
        stored = self.copies.with_uids(changes.state, [arrival.copy.uid for arrival in arrivals])
        for arrival in arrivals:
            copy, past, earlier = arrival.copy, pasts[arrival.copy.identity], stored.get(arrival.copy.uid)
            sighting = self._sighting(arrival, earlier, past)
            if earlier and earlier.identity:
                copy = copy._replace(seen=earlier.seen, copied_from=earlier.copied_from)
            else:
                is_copy = self._origin(arrival, past) is None
                copy = copy._replace(seen=self.now, copied_from=past.lying_in.get(copy.arrived) if is_copy else None)
            side = side_of(spam=changes.folder.spam != sighting.carried)
            yield arrival._replace(copy=copy._replace(side=side)), sighting
        for arrival in arrivals:
            pasts[arrival.copy.identity].deliveries.add(arrival.copy.arrived)

    def _pasts(self, identities: set[bytes]) -> dict[bytes, _Past]:
        found = self.copies.of_messages([identity for identity in identities if identity not in self._numerous])
        self._numerous |= {
            identity: _Past.of(own, self.now) for identity, own in found.items() if len(own) > _FEW_COPIES
        }
        return {
            identity: self._numerous.get(identity) or _Past.of(found.get(identity, ()), self.now)
            for identity in identities
        }

    def _sighting(self, arrival: Arrival, stored: Copy | None, past: _Past) -> Sighting:
        """`stored` is what the store has under the same UID, which may never have been fetched."""
        copy, changes = arrival.copy, self.by_folder[arrival.copy.folder]
        before = stored if stored and stored.identity == copy.identity else None
        origin = self._origin(arrival, past) if before is None or before.waiting == Next.LOOK_AGAIN else None
        stayed = origin if origin and before is None and self._is_same_folder(origin, stored, changes) else None
        # A copy that nobody moved keeps the side that it had, or that a rename gave it before it was fetched.
        carried = (stayed or stored or copy).side != copy.side
        # A keyword that a carried copy has at first may be a mail program's own answer to the rename.
        earlier = (before or copy) if carried else (origin or before)
        source = self.by_folder.get(origin.folder) if origin else None
        is_new = before is None and copy.arrived not in past.deliveries
        verdict = arrival.verdict
        if verdict and verdict.spam == changes.folder.spam and changes.folder.category not in (None, verdict.category):
            verdict = None  # our verdict did not put it in this category's folder
        moved_together = len(changes.wanted)
        if origin and before is None and source and source.state.validity == origin.validity:
            moved_together = min(moved_together, source.departures)
        return Sighting(
            role=changes.folder.role,
            read=arrival.flags.read,
            verdict=verdict,
            has_spam_tag=arrival.has_spam_tag,
            keyword=arrival.flags.keyword,
            earlier_keyword=None if earlier is None or earlier.keyword is None else bool(earlier.keyword),
            answered=arrival.flags.answered,
            is_straight_back=self._was_just_rescued(copy, past),
            first_sight=is_new and origin is None,
            came_from=self._role_left(origin, changes) if origin and not stayed and not carried else None,
            junk_was_passed=self.unseen_in_junk > 0 and not arrival.never_moved,
            in_bulk=moved_together > labels.A_FEW,
            old=changes.is_import and self.now - copy.arrived > labels.SOON_SECONDS,
            is_forward=arrival.message.kind is Kind.FORWARD,
            carried=carried,
        )

    def ballots(self, arrival: Arrival, seen: Sighting, meaning: Meaning) -> list[Ballot]:
        copy, changes = arrival.copy, self.by_folder[arrival.copy.folder]
        if seen.first_sight and seen.verdict and seen.verdict.spam and not meaning.spam:
            self.unseen_in_junk -= 1
        category = changes.folder.category if meaning.spam == changes.folder.spam else None
        # What an import finds may have been done at any time since delivery, so it overrules nothing later.
        acted_at = min(copy.arrived, self.now) if changes.is_import and seen.came_from is None else self.now
        complaint = min(self.now, acted_at + labels.SOON_SECONDS) if is_complaint(meaning, seen) else None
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
                complaint,
            )
            for message in arrival.message.lessons(spam=meaning.spam)
        ]

    def _origin(self, arrival: Arrival, past: _Past) -> Copy | None:
        """The copy that was moved here. A move keeps INTERNALDATE (RFC 9051 section 6.4.7); a new delivery does not."""
        copy, gone = arrival.copy, past.last_gone.values()
        last = max(gone, key=lambda other: (other.gone, other.side == copy.side), default=None)
        if last is None or (last.gone != self.now and past.lying_in.get(copy.arrived) not in (None, copy.folder)):
            # With its twin still in another folder, it is a copy of that.
            return None
        if last.arrived == copy.arrived:
            return last
        is_new_mail = self.by_folder[copy.folder].folder.role is Role.INBOX and not arrival.flags.read
        return last if last.gone == self.now and not is_new_mail else None  # the mail program uploaded it again

    def _was_just_rescued(self, copy: Copy, past: _Past) -> bool:
        in_junk = past.last_gone.get(SPAM_SIDE)
        return (
            in_junk is not None
            and in_junk.arrived == copy.arrived
            and self.now - (in_junk.gone or 0) < _STRAIGHT_BACK_SECONDS
        )

    def _is_same_folder(self, origin: Copy, stored: Copy | None, here: Changes) -> bool:
        """Whether the message came along with a renamed or rebuilt folder, or has come back to where it was."""
        if here.is_import or stored:  # it may have been here since before our first look
            return self.renames.may_be_one(origin.place, here.state)
        return origin.folder == here.folder.name

    def _role_left(self, origin: Copy, here: Changes) -> Role | None:
        """None if the move says nothing, or if there was none and the settings gave the folder another meaning."""
        source = self.by_folder.get(origin.folder)
        if source is here:
            return None
        if source and source.state.place == origin.place:
            return source.folder.role
        if source and source.state.validity == origin.validity:  # it was carried, and is only now being sorted
            return Role.OWN if here.folder.spam else Role.JUNK
        if origin.side == here.state.side:
            return None
        return Role.JUNK if origin.side == SPAM_SIDE else Role.OWN
