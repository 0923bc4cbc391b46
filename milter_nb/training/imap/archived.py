"""Find mail that has left its folder, and is still in All Mail. That is how Gmail archives it."""

from collections.abc import Sequence
from datetime import date

from milter_nb.mail.extract import Reader
from milter_nb.sources.imap import fetching, listing
from milter_nb.sources.imap.connection import Connection
from milter_nb.sources.imap.fetching import Fetched
from milter_nb.sources.imap.folders import Folder
from milter_nb.store.copies import Copy
from milter_nb.training.preparing import Learnable, prepare


def still_in(connection: Connection, all_mail: Folder, left: Sequence[Copy], reader: Reader) -> set[bytes]:
    """Their identities. A message is there under the time of arrival that it had."""
    times = {copy.arrived for copy in left}
    connection.examine(all_mail.wire_name)
    uids: set[int] = set()
    for day in set(map(date.fromtimestamp, times)):
        uids.update(listing.arrived_around(connection, day))
    identities, ordered = set(), sorted(uids)
    for start in range(0, len(ordered), listing.UIDS_IN_A_COMMAND):
        arrivals = listing.arrival_times(connection, ordered[start : start + listing.UIDS_IN_A_COMMAND])
        for uid in (uid for uid, arrived in arrivals.items() if arrived in times):
            (found,) = fetching.fetch(connection, [uid])
            if isinstance(found, Fetched) and isinstance(message := prepare(reader, found.raw), Learnable):
                identities.add(message.itself.identity)
    return identities
