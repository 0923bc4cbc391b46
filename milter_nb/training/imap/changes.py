"""Compare one folder with what was last seen of it.

Folders are compared by their contents, so it does not matter which commands a
mail program used. Where the server has CONDSTORE, only what changed is listed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from milter_nb.sources.imap import listing
from milter_nb.sources.imap.connection import Connection, FolderStatus
from milter_nb.sources.imap.folders import Folder
from milter_nb.sources.imap.listing import Flags, Window
from milter_nb.store.copies import Copies, Copy, FolderState, Next
from milter_nb.store.votes import Votes
from milter_nb.training import labels, recording
from milter_nb.training.labels import Act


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
        return Copy(
            state.account, state.folder, state.validity, uid, identity, arrived, keyword, state.spam_side, waiting
        )


class Survey:
    """Finds the changes in one mailbox's folders, and records what has left them."""

    def __init__(self, connection: Connection, copies: Copies, now: float) -> None:
        self.connection, self.copies, self.database, self.now = connection, copies, copies.database, now
        self.earlier = copies.folders()

    def drop_all_but(self, folders: Sequence[Folder]) -> None:
        for name in self.earlier.keys() - {folder.name for folder in folders}:
            self._drop(name)

    def look(self, folder: Folder) -> Changes:
        status = self.connection.examine(folder.wire_name)
        place = self.copies.account, folder.name, status.validity, int(folder.spam)
        state = FolderState(*place, next_uid=status.next_uid, size=status.size, modseq=status.modseq)
        earlier = self.earlier.get(folder.name)
        if earlier and (earlier.validity, earlier.spam_side) != (state.validity, state.spam_side):
            self._drop(folder.name)
            earlier = None
        if earlier is None:
            # So that if this look is cut off, the next knows which folder the copies saved so far belong to.
            with self.database.writing():
                self.copies.save_folder(state._replace(next_uid=0, size=0, modseq=0))
        changes = Changes(folder, state, is_import=earlier is None or not (earlier.next_uid or earlier.size))
        if state == earlier and state.modseq:
            return changes
        since = earlier.modseq if earlier and earlier.modseq <= state.modseq else 0
        first_new = earlier.next_uid if earlier and earlier.next_uid else state.next_uid
        changes.unseen = max(0, state.next_uid - first_new)
        for window in listing.windows(self.connection, status):
            listed = self._compare(changes, status, window, since)
            changes.unseen -= sum(first_new <= uid < state.next_uid for uid in listed)
        return changes

    def _drop(self, folder: str) -> None:
        with self.database.writing():
            self.copies.drop_folder(folder, self.now)

    def _compare(self, changes: Changes, status: FolderStatus, window: Window, since: int) -> dict[int, Flags]:
        state = changes.state
        listed = listing.flags(self.connection, status, window, since)
        known = self.copies.with_uids(state, list(listed)) if since else self.copies.within(state, window.uids)
        new = listed.keys() - known.keys()
        changes.wanted |= {uid: flags for uid, flags in listed.items() if uid in new or _is_news(known[uid], flags)}
        unmarked = [known[uid] for uid, flags in listed.items() if uid in known and _lost_keyword(known[uid], flags)]
        if unmarked:  # which teaches nothing, but the next keyword is then news
            with self.database.writing():
                self.copies.save([copy._replace(keyword=None) for copy in unmarked])
        if not since:
            self._record_departures(changes, [copy for uid, copy in known.items() if uid not in listed])
        elif self.copies.count(state, window.uids) + len(new) != listing.count_present(self.connection, window):
            present = listing.present(self.connection, window)
            all_known = self.copies.within(state, window.uids)
            self._record_departures(changes, [copy for uid, copy in all_known.items() if uid not in present])
        return listed

    def _record_departures(self, changes: Changes, left: list[Copy]) -> None:
        """Each is taken for a deletion. If it turns up in another folder, the move then replaces that."""
        if not left:
            return
        changes.departures += len(left)
        with self.database.writing():
            self.copies.save([copy._replace(gone=self.now) for copy in left])
            self.copies.expire(self.now)
            identities = [copy.identity for copy in left if copy.identity]
            others = self.copies.of_messages(identities)
            # Where a program copied the message earlier, and has only now removed the original, this is a move.
            self.copies.save(
                [
                    other._replace(waiting=Next.LOOK_AGAIN)
                    for copy in left
                    for other in others.get(copy.identity, ())
                    if other.gone is None and other.arrived == copy.arrived
                ]
            )
            deleted = [identity for identity, own in others.items() if all(copy.gone for copy in own)]
            undone = [
                vote._replace(act=Act.DELETED)
                for own in Votes(self.database).on(deleted).values()
                for vote in own
                if vote.account == self.copies.account and labels.is_undone_by_deletion(vote, self.now)
            ]
            recording.revise(self.database, undone)


def _lost_keyword(copy: Copy, flags: Flags) -> bool:
    return flags.keyword is None and copy.keyword is not None


def _is_news(copy: Copy, flags: Flags) -> bool:
    return flags.keyword not in (None, copy.keyword) or (flags.read and copy.waiting == Next.BEING_READ)
