"""What a mailbox's recent mail shows: whether tagged mail is being filed into Junk, and which filters have seen it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

from milter_nb.config.settings import Settings
from milter_nb.doctor.finding import Finding
from milter_nb.policy import marking
from milter_nb.sources.imap.connection import Connection
from milter_nb.sources.imap.folders import Folder
from milter_nb.store.copies import Copies
from milter_nb.store.database import Access, StoreError
from milter_nb.store.opening import connect
from milter_nb.store.votes import Votes

_DAYS = 7
_TOO_MANY_UNREAD = 3  # people who rescue a message nearly always read it
_TAGGED = (
    *("OR", "HEADER", marking.FLAG, "YES", "HEADER", marking.MARK, "verdict=spam"),
    *("NOT", "HEADER", marking.MARK, marking.TRIAL),
)
_SIGNS_OF_FILTERS = {
    "X-Spam-Checker-Version": "SpamAssassin",
    "X-Spam": "Rspamd",
    "X-Spamd-Result": "Rspamd",
    "X-Rspamd-Queue-Id": "Rspamd",
}


def check(settings: Settings, connection: Connection, folders: list[Folder]) -> Iterator[Finding]:
    inbox = next((folder for folder in folders if folder.name == "INBOX" and not folder.spam), None)
    if inbox is None or settings.milter.is_trial:
        return
    tagged = _recent(connection, inbox, *_TAGGED)
    unfiled = tagged - _rescued(settings, connection.mailbox.name, tagged)
    if not unfiled:
        return
    unread = unfiled & _recent(connection, inbox, "UNSEEN")
    is_mostly_filed = len(unfiled) <= sum(len(_recent(connection, each, *_TAGGED)) for each in folders if each.spam)
    count = f"{len(unfiled)} in INBOX from the last {_DAYS} days"
    if not is_mostly_filed:
        fix = "install the Sieve rule with scripts/install-sieve, or move them if it is in place by now"
        yield Finding("FAIL", "imap", f"tagged mail is not being filed into Junk ({count}); {fix}")
    elif len(unread) >= _TOO_MANY_UNREAD:
        cause = "unless the user's own rule keeps it there, run scripts/install-sieve"
        yield Finding("note", "imap", f"some tagged mail is not being filed into Junk ({count}); {cause}")


def other_filter(connection: Connection, folders: list[Folder]) -> str | None:
    """Senders' own filters leave their headers on some mail, so it takes most of what is in INBOX or in Junk."""
    for folder in (folder for folder in folders if folder.spam or folder.name == "INBOX"):
        if count := len(_recent(connection, folder)):
            for header, name in _SIGNS_OF_FILTERS.items():
                if 2 * len(_recent(connection, folder, "HEADER", header, "")) > count:
                    return name
    return None


def _recent(connection: Connection, folder: Folder, *more: str) -> set[int]:
    """Of the mail that has passed through our daemon."""
    connection.examine(folder.wire_name)
    criteria = ["SINCE", date.today() - timedelta(_DAYS), "UNDELETED", "HEADER", marking.MARK, "", *more]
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
