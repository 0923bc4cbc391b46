"""Which messages the open folder holds, and their flags.

A folder is listed in windows of UIDs, so that no reply is long however large it
is. The windows start small at the newest mail, which is where most changes are.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from imapclient import IMAPClient
from imapclient.datetime_util import parse_to_datetime

from milter_nb.sources.imap.connection import Connection, FolderStatus, RefusedError

_FIRST_WINDOW, _MAX_WINDOW = 500, 20_000  # imaplib refuses a line over 1 MB, which is some 100,000 UIDs
#: So that a command stays within the 8 KB that RFC 7162 section 4 asks servers to take.
UIDS_IN_A_COMMAND = 700
_KEYWORDS = {True: ("$Junk", "Junk"), False: ("$NotJunk", "NonJunk", "NotJunk")}


class Window(NamedTuple):
    uids: range
    #: How many messages it holds, counting those flagged as deleted.
    size: int

    @property
    def criteria(self) -> list[str]:
        return ["UID", f"{self.uids.start}:{self.uids.stop - 1}"]


class Flags(NamedTuple):
    read: bool
    #: True for a junk keyword, False for a not-junk one, and None for neither or both.
    keyword: bool | None
    answered: bool


# There are only twelve, and a folder may have half a million messages.
_shared_flags = cache(Flags)


def windows(connection: Connection, status: FolderStatus) -> list[Window]:
    """From the newest to the oldest. Together they cover every UID that the folder has used."""
    positions, size = [status.size + 1], _FIRST_WINDOW
    while positions[-1] - size > 1:
        positions.append(positions[-1] - size)
        size = min(2 * size, _MAX_WINDOW)
    inner = positions[1:]
    starts = sorted(_search(connection, [",".join(map(str, inner))]), reverse=True) if inner else []
    stop = status.next_uid or 1 + max(_search(connection, ["*"]) if status.size else (), default=0)
    edges = [stop, *starts, 1]
    # If a message went just now, the counts are off, and the caller then lists the window in full.
    sizes = [above - below for above, below in zip(positions, [*inner, 1], strict=True)]
    found = [Window(range(start, end), size) for start, end, size in zip(edges[1:], edges, sizes, strict=False)]
    return [window for window in found if window.uids]


def present(connection: Connection, window: Window) -> set[int]:
    """Some mail programs move a message by copying it and flagging the original as deleted."""
    return set(_search(connection, [*window.criteria, "UNDELETED"]))


def present_from(connection: Connection, status: FolderStatus, first_uid: int) -> list[int]:
    """In ascending order."""
    newer = [window for window in windows(connection, status) if window.uids.stop > first_uid]
    return sorted(uid for window in newer for uid in present(connection, window) if uid >= first_uid)


def count_present(connection: Connection, window: Window) -> int:
    return window.size - len(_search(connection, [*window.criteria, "DELETED"]))


def flags(connection: Connection, status: FolderStatus, window: Window, since: int = 0) -> dict[int, Flags]:
    """By UID, for the present messages; or at least for those that changed after a MODSEQ."""
    # RFC 7162 section 3.1.5 finds this MODSEQ too, but Stalwart only later ones, so adding 1 would miss a change.
    changed = ["MODSEQ", str(since)] if since else []
    return _flags(connection, status, [*window.criteria, "UNDELETED", *changed])


def flags_of(connection: Connection, status: FolderStatus, uids: Sequence[int]) -> dict[int, Flags]:
    """For those of these messages that are present."""
    found: dict[int, Flags] = {}
    for start in range(0, len(uids), UIDS_IN_A_COMMAND):
        listed = ",".join(map(str, uids[start : start + UIDS_IN_A_COMMAND]))
        found |= _flags(connection, status, ["UID", listed, "UNDELETED"])
    return found


def _flags(connection: Connection, status: FolderStatus, criteria: list[str]) -> dict[int, Flags]:
    uids = _search(connection, criteria)
    if not uids:
        return {}
    unread = set(_search(connection, [*criteria, "UNSEEN"]))
    answered = set(_search(connection, [*criteria, "ANSWERED"]))
    marked: dict[bool, set[int]] = {True: set(), False: set()}
    for junk, names in _KEYWORDS.items():
        for name in names:
            if status.may_have(name):  # Exchange has no keywords, and refuses a search for one
                marked[junk].update(_search(connection, [*criteria, "KEYWORD", name]))
    keywords = {uid: junk for junk in marked for uid in marked[junk] - marked[not junk]}
    return {uid: _shared_flags(uid not in unread, keywords.get(uid), uid in answered) for uid in uids}


def arrived_around(connection: Connection, day: date) -> list[int]:
    """With a day to spare each way, since the server's days may begin at another hour than ours."""
    criteria = ["UNDELETED", "SINCE", day - timedelta(1), "BEFORE", day + timedelta(2)]
    return list(connection.ask(lambda client: client.search(criteria)))


def arrival_times(connection: Connection, uids: Sequence[int]) -> dict[int, float]:
    """For at most UIDS_IN_A_COMMAND messages. If the server refuses, their times are not known."""
    try:
        replies = connection.ask(lambda client: client.fetch(uids, ["INTERNALDATE"]))
    except RefusedError:
        return {}
    return {uid: date.timestamp() for uid, reply in replies.items() if (date := reply.get(b"INTERNALDATE"))}


def time_of_saving(connection: Connection, uid: int) -> float | None:
    """When the message came into the open folder, if the server says (RFC 8514)."""
    if not connection.ask(lambda client: client.has_capability("SAVEDATE")):
        return None
    saved = connection.ask(lambda client: client.fetch([uid], ["SAVEDATE"])).get(uid, {}).get(b"SAVEDATE")
    return parse_to_datetime(saved).timestamp() if saved else None


def _search(connection: Connection, criteria: list[str]) -> list[int]:
    return connection.ask(lambda client: _found_by(client, criteria))


def _found_by(client: IMAPClient, criteria: list[str]) -> list[int]:
    """`IMAPClient.search` cannot read `* SEARCH (MODSEQ 99)`, which is how Stalwart says that nothing has changed."""
    lines = client._raw_command_untagged(b"SEARCH", [word.encode() for word in criteria])
    return [int(uid) for line in lines if line for uid in line.partition(b"(")[0].split()]
