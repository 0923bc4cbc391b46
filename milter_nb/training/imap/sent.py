"""Read the start of what is new in a Sent folder. Sent mail that is later deleted still counts."""

from milter_nb.mail.outgoing import BODY_BYTES, FIELDS, outgoing
from milter_nb.sources.imap import fetching, listing
from milter_nb.sources.imap.connection import Connection, RefusedError
from milter_nb.sources.imap.fetching import Unfetched
from milter_nb.sources.imap.folders import Folder
from milter_nb.store.copies import SENT_SIDE, Copies, FolderState
from milter_nb.training import correspondents
from milter_nb.training.correspondents import Written

_BATCH = 500


def learn_sent(connection: Connection, copies: Copies, folder: Folder, now: float, warnings: list[str]) -> int:
    """Returns how many messages were new."""
    status = connection.examine(folder.wire_name)
    fresh = FolderState(copies.account, folder.name, status.validity, SENT_SIDE, next_uid=0, size=0, modseq=0)
    state = copies.folders().get(folder.name, fresh)
    if (state.validity, state.side) != (fresh.validity, fresh.side):
        state = fresh
    if status.next_uid and status.next_uid == state.next_uid:
        return 0
    is_import, count, has_fetched = not state.next_uid, 0, False
    uids = listing.present_from(connection, status, state.next_uid)
    for start in range(0, len(uids), _BATCH):
        written, refused = [], []
        for found in fetching.fetch_headers(connection, uids[start : start + _BATCH], FIELDS, BODY_BYTES):
            if isinstance(found, Unfetched):
                refused.append(found)
                continue
            has_fetched = True
            if message := outgoing(found.raw):
                sent_at = min(found.arrived, now)
                written.append(Written(message, sent_at, sent_at if is_import else now))
        if refused and not has_fetched:
            raise RefusedError(f"no message could be fetched, starting with UID {refused[0].uid}: {refused[0].cause}")
        warnings += [f"skipped UID {uid} in {folder.name}: {cause}" for uid, cause in refused]
        count += correspondents.record(copies.database, copies.account, written)
    with copies.database.writing():
        copies.save_folder(state._replace(next_uid=max(status.next_uid, max(uids, default=0) + 1, state.next_uid)))
    return count
