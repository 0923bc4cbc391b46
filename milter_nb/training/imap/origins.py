"""Read the origin of a folder's lessons again, from their headers alone.

That is due for lessons from a release that kept no origin, and whenever `milter.relays` has changed.
"""

from milter_nb.mail import headers, origin
from milter_nb.mail.extract import Reader
from milter_nb.sources.imap import fetching
from milter_nb.sources.imap.connection import Connection
from milter_nb.sources.imap.fetching import Fetched
from milter_nb.sources.imap.folders import Folder
from milter_nb.store.copies import Copies
from milter_nb.store.lessons import Lessons

_BATCH = 500


def read_again(connection: Connection, copies: Copies, folder: Folder, reader: Reader) -> bool:
    """Returns whether any lesson has changed."""
    relays, has_changed = " ".join(sorted(map(str, reader.relays))), False
    if copies.origins_read_with(folder.name) == relays:
        return False
    state = copies.folders().get(folder.name)
    # A folder that is new or was rebuilt is about to be read whole.
    if state and connection.examine(folder.wire_name).validity == state.validity:
        lessons = copies.lessons_by_uid(state)
        uids = sorted(lessons)
        for start in range(0, len(uids), _BATCH):
            found = fetching.fetch_headers(connection, uids[start : start + _BATCH], origin.FIELDS)
            origins = {
                lessons[each.uid]: reader.origin(each.raw, headers.split(each.raw))
                for each in found
                if isinstance(each, Fetched) and each.raw.strip()
            }
            with copies.database.writing():
                has_changed |= Lessons(copies.database).set_origins(origins, replacing=True)
    with copies.database.writing():
        copies.note_origins_read(folder.name, relays)
    return has_changed
