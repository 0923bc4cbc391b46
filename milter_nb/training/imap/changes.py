"""Compare one folder with what was last seen of it.

Folders are compared by their contents, so it does not matter which commands a
mail program used. Where the server has CONDSTORE, only what changed is listed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from milter_nb.mail.extract import Reader
from milter_nb.sources.imap import listing
from milter_nb.sources.imap.connection import Connection, FolderStatus
from milter_nb.sources.imap.folders import Folder
from milter_nb.sources.imap.listing import Flags, Window
from milter_nb.store.copies import HAM_SIDE, Copies, Copy, FolderState, Next, side_of
from milter_nb.store.votes import Vote, Votes
from milter_nb.training import labels, recording
from milter_nb.training.imap import archived
from milter_nb.training.labels import Act

_MESSAGES_AT_ONCE = 5000  # whose copies are in memory together
_COPY_AND_DELETE_SECONDS = 86400  # after longer, removing the original is only housekeeping


@dataclass
class Changes:
    folder: Folder
    #: To be saved once everything here has been dealt with.
    state: FolderState
    #: There is no earlier look at this folder to compare with.
    is_import: bool
    #: By UID, the messages that must be fetched.
    wanted: dict[int, Flags] = field(default_factory=dict)
    departures: int = 0
    #: Messages that came and went between two looks.
    unseen: int = 0

    def copy(self, uid: int, identity: bytes, arrived: float, flags: Flags, waiting: Next = Next.NOTHING) -> Copy:
        state, keyword = self.state, None if flags.keyword is None else int(flags.keyword)
        place = state.account, state.folder, state.validity, uid
        return Copy(*place, identity, arrived, keyword, state.side, waiting, answered=int(flags.answered))


class Survey:
    """Finds the changes in one mailbox's folders, and records what has left them."""

    def __init__(
        self, connection: Connection, copies: Copies, now: float, all_mail: Folder | None, reader: Reader
    ) -> None:
        self.all_mail, self.reader = all_mail, reader
        self.connection, self.copies, self.database, self.now = connection, copies, copies.database, now
        self.earlier = copies.folders()

    def look(self, folder: Folder) -> Changes:
        status = self.connection.examine(folder.wire_name)
        place = self.copies.account, folder.name, status.validity, side_of(spam=folder.spam)
        state = FolderState(*place, next_uid=status.next_uid, size=status.size, modseq=status.modseq)
        earlier = self._last_look(state)
        changes = Changes(folder, state, is_import=earlier is None or not (earlier.next_uid or earlier.size))
        if state == earlier and state.modseq:
            return changes
        since = earlier.modseq if earlier and earlier.modseq <= state.modseq else 0
        first_new = earlier.next_uid if earlier and earlier.next_uid else state.next_uid
        changes.unseen = max(0, state.next_uid - first_new)
        left: list[int] = []
        for window in listing.windows(self.connection, status):
            listed, missing = self._compare(changes, status, window, since)
            changes.unseen -= sum(first_new <= uid < state.next_uid for uid in listed)
            left += missing
        changes.departures = len(left)
        if left:
            self._record_departures(state, left)
        return changes

    def _last_look(self, state: FolderState) -> FolderState | None:
        """None if the folder is new to us, or if it must be learned afresh because the settings changed its side."""
        earlier = self.earlier.get(state.folder)
        if earlier is None or earlier.validity != state.validity:
            return None
        if earlier.side != state.side:
            with self.database.writing():
                self.copies.drop_folder(earlier.place, self.now)
                self.copies.begin_folder(state)
            return None
        return earlier

    def _compare(self, changes: Changes, status: FolderStatus, window: Window, since: int) -> tuple[set[int], set[int]]:
        """Returns the UIDs that the server listed, and those that have left."""
        state = changes.state
        listed = listing.flags(self.connection, status, window, since)
        known = self.copies.with_uids(state, list(listed)) if since else self.copies.within(state, window.uids)
        new = listed.keys() - known.keys()
        changes.wanted |= {uid: flags for uid, flags in listed.items() if uid in new or _is_news(known[uid], flags)}
        unmarked = [known[uid] for uid, flags in listed.items() if uid in known and _lost_keyword(known[uid], flags)]
        if unmarked:  # which teaches nothing, but the next keyword is then news
            with self.database.writing():
                self.copies.save([copy._replace(keyword=None) for copy in unmarked])
        left: set[int] = set()
        if not since:
            left = known.keys() - listed.keys()
        elif self.copies.count(state, window.uids) + len(new) != listing.count_present(self.connection, window):
            present = listing.present(self.connection, window)
            left = self.copies.within(state, window.uids).keys() - present
        return set(listed), left

    def _record_departures(self, state: FolderState, uids: list[int]) -> None:
        """Each is taken for a deletion. If it turns up in another folder, the move then replaces that."""
        kept = self._archived(state, uids)
        with self.database.writing():
            identities, left = list(self.copies.mark_gone(state, uids, self.now)), set(uids)
            self.copies.expire(self.now)
            for start in range(0, len(identities), _MESSAGES_AT_ONCE):
                messages = self.copies.of_messages(identities[start : start + _MESSAGES_AT_ONCE])
                moved = [copy for own in messages.values() for copy in _copied_earlier(own, state, left, self.now)]
                self.copies.save([copy._replace(waiting=Next.LOOK_AGAIN) for copy in moved])
                gone = [identity for identity, own in messages.items() if all(copy.gone for copy in own)]
                undone = self._undone_by_deletion([identity for identity in gone if identity not in kept])
                recording.revise(self.database, [vote._replace(act=Act.DELETED) for vote in undone])

    def _archived(self, state: FolderState, uids: list[int]) -> set[bytes]:
        """Of those whose deletion would take a lesson back."""
        if self.all_mail is None:
            return set()
        left = self.copies.with_uids(state, uids).values()
        at_stake = {vote.identity for vote in self._undone_by_deletion([copy.identity for copy in left])}
        chosen = [copy for copy in left if copy.identity in at_stake]
        return archived.still_in(self.connection, self.all_mail, chosen, self.reader) if chosen else set()

    def _undone_by_deletion(self, identities: list[bytes]) -> list[Vote]:
        return [
            vote
            for own in Votes(self.database).on(identities).values()
            for vote in own
            if vote.account == self.copies.account and labels.is_undone_by_deletion(vote, self.now)
        ]


def _copied_earlier(own: Sequence[Copy], source: FolderState, left: set[int], now: float) -> list[Copy]:
    """Where a program copied a message to another folder, and has only now removed the original, that is a move.

    A twin that was there all along, or that came from somewhere else, has not moved.
    """
    deliveries = {
        c.arrived for c in own if (c.folder, c.validity) == (source.folder, source.validity) and c.uid in left
    }
    copies = [copy for copy in own if copy.gone is None and copy.copied_from == source.folder]
    return [copy for copy in copies if copy.arrived in deliveries and now - copy.seen < _COPY_AND_DELETE_SECONDS]


def _lost_keyword(copy: Copy, flags: Flags) -> bool:
    return flags.keyword is None and copy.keyword is not None


def _is_news(copy: Copy, flags: Flags) -> bool:
    is_newly_answered = flags.answered and not copy.answered and copy.side == HAM_SIDE
    return (
        flags.keyword not in (None, copy.keyword)
        or is_newly_answered
        or (flags.read and copy.waiting == Next.BEING_READ)
    )
