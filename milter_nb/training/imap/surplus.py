"""Pass over the oldest mail of a large import, which the store would have no room for."""

from collections.abc import Sequence
from math import inf

import numpy as np
from numpy.typing import NDArray

from milter_nb.sources.imap import listing
from milter_nb.sources.imap.connection import Connection
from milter_nb.sources.imap.roles import Role
from milter_nb.store.copies import Copies, Copy, Next
from milter_nb.store.lessons import Lessons
from milter_nb.training import labels, retention
from milter_nb.training.imap.changes import Changes

_SAVED_AT_ONCE = 10_000
REASON = "too old for training.max_lessons"


def pass_over(connection: Connection, copies: Copies, changes: Sequence[Changes], max_lessons: int | None) -> int:
    """Take those messages out of `changes`, and record them as seen. Returns how many there were."""
    if max_lessons is None or sum(len(each.wanted) for each in changes) <= min(labels.BULK, max_lessons):
        return 0
    spam = [(each, list(each.wanted)) for each in changes if each.folder.spam]
    # Unread mail teaches nothing yet, so it must not take the room of mail that does.
    ham = [
        (each, [uid for uid in each.wanted if not _is_unread(each, uid)]) for each in changes if not each.folder.spam
    ]
    unread = [(each, [uid for uid in each.wanted if _is_unread(each, uid)]) for each in changes]
    room = retention.room_for(Lessons(copies.database), copies.account, _size(spam), _size(ham), max_lessons)
    pools = ((spam, room.spam), (ham, room.ham), (unread, max_lessons))
    return sum(_keep_newest(connection, copies, pool, limit) for pool, limit in pools if _size(pool) > limit)


def _is_unread(changes: Changes, uid: int) -> bool:
    return changes.folder.role is Role.INBOX and not changes.wanted[uid].read


def _size(pool: list[tuple[Changes, list[int]]]) -> int:
    return sum(len(uids) for _, uids in pool)


def _keep_newest(connection: Connection, copies: Copies, pool: list[tuple[Changes, list[int]]], limit: int) -> int:
    pool = [(changes, sorted(uids)) for changes, uids in pool if uids]
    times = [_arrival_times(connection, changes, uids) for changes, uids in pool]
    is_surplus = np.ones(_size(pool), bool)
    is_surplus[np.concatenate(times).argsort(kind="stable")[::-1][:limit]] = False
    is_surplus &= np.isfinite(np.concatenate(times))
    by_folder = np.split(is_surplus, np.cumsum([len(uids) for _, uids in pool])[:-1])
    for (changes, uids), arrived, chosen in zip(pool, times, by_folder, strict=True):
        places = chosen.nonzero()[0]
        for start in range(0, len(places), _SAVED_AT_ONCE):
            passed = [_unfetched(changes, uids[i], float(arrived[i])) for i in places[start : start + _SAVED_AT_ONCE]]
            with copies.database.writing():
                known = copies.with_uids(changes.state, [copy.uid for copy in passed])
                copies.save(
                    [
                        known[c.uid]._replace(keyword=c.keyword, waiting=c.waiting, answered=c.answered)
                        if c.uid in known
                        else c
                        for c in passed
                    ]
                )
    return int(is_surplus.sum())


def _arrival_times(connection: Connection, changes: Changes, uids: list[int]) -> NDArray[np.float64]:
    connection.examine(changes.folder.wire_name)
    times = np.zeros(len(uids))
    for start in range(0, len(uids), listing.UIDS_IN_A_COMMAND):
        chunk = uids[start : start + listing.UIDS_IN_A_COMMAND]
        found = listing.arrival_times(connection, chunk)
        # Without a time, a message counts as new, so that a refusal does not have it passed over for good.
        times[start : start + len(chunk)] = [found.get(uid, inf) for uid in chunk]
    return times


def _unfetched(changes: Changes, uid: int, arrived: float) -> Copy:
    waiting = Next.BEING_READ if _is_unread(changes, uid) else Next.NOTHING
    return changes.copy(uid, b"", arrived, changes.wanted.pop(uid), waiting)
