"""Whether tagged mail is being filed into Junk."""

from contextlib import suppress
from datetime import date, timedelta

from milter_nb.config.settings import Settings
from milter_nb.policy import marking
from milter_nb.sources.imap.connection import Connection
from milter_nb.sources.imap.folders import Folder
from milter_nb.store.copies import Copies
from milter_nb.store.database import Access, StoreError
from milter_nb.store.opening import connect
from milter_nb.store.votes import Votes

_DAYS = 7
_TOO_MANY_UNREAD = 3  # people who rescue a message nearly always read it


def fault(settings: Settings, connection: Connection, folders: list[Folder]) -> str | None:
    inbox = next((folder for folder in folders if folder.name == "INBOX"), None)
    if inbox is None or settings.milter.is_trial:
        return None
    unfiled = _tagged(connection, inbox) - _rescued(settings, connection.mailbox.name, _tagged(connection, inbox))
    if not unfiled:
        return None
    unread = unfiled & _tagged(connection, inbox, "UNSEEN")
    filed = sum(len(_tagged(connection, folder)) for folder in folders if folder.spam)
    if len(unfiled) <= filed and len(unread) < _TOO_MANY_UNREAD:
        return None
    return (
        f"tagged mail is not being filed into Junk ({len(unfiled)} in INBOX from the last {_DAYS} days); "
        "install the Sieve rule with scripts/install-sieve, or move them if it is in place by now"
    )


def _tagged(connection: Connection, folder: Folder, *more: str) -> set[int]:
    connection.examine(folder.wire_name)
    ours = ["HEADER", marking.FLAG, "YES", "HEADER", marking.MARK, "", "NOT", "HEADER", marking.MARK, marking.TRIAL]
    criteria = ["SINCE", date.today() - timedelta(_DAYS), "UNDELETED", *more, *ours]
    return set(connection.ask(lambda client: client.search(criteria)))


def _rescued(settings: Settings, account: str, uids: set[int]) -> set[int]:
    """Those that the trainer has seen somebody call ham."""
    with suppress(StoreError), connect(settings, Access.READ) as database:
        copies = Copies(database, account)
        if uids and (inbox := copies.folders().get("INBOX")):
            known = copies.with_uids(inbox, list(uids))
            votes = Votes(database).on([copy.identity for copy in known.values()])
            return {uid for uid, copy in known.items() if any(not vote.spam for vote in votes.get(copy.identity, ()))}
    return set()
