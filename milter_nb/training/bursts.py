"""Bound what one account teaches by junking a flood of mail, such as a subscription bomb.

The messages of a flood read like everybody else's sign-in codes, and there are enough to outvote those.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from milter_nb.store.database import Database
from milter_nb.store.lessons import Lessons
from milter_nb.training.labels import OVERRULING_US

#: More junked messages than this, that all reached one account within a day, are a burst.
USUAL = 25
#: A whole burst counts for this many lessons.
WORTH = 1.0
_HALF_A_DAY = 43_200


def weigh(database: Database) -> None:
    """For the accounts that have new spam. The caller holds `writing()`."""
    lessons = Lessons(database)
    for account in lessons.accounts_with_pending_spam():
        junked = lessons.called_spam_by(account, OVERRULING_US)
        new = zip(junked, shares([each.date for each in junked]), strict=True)
        lessons.set_shares({each.identity: share for each, share in new if share != each.share})


def shares(arrivals: Sequence[float]) -> list[float]:
    """What each counts for at most. `arrivals` is in ascending order."""
    sizes = [
        bisect_right(arrivals, time + _HALF_A_DAY) - bisect_left(arrivals, time - _HALF_A_DAY) for time in arrivals
    ]
    # In powers of two, so that one more message does not change the share of all the others.
    return [1.0 if size <= USUAL else WORTH / (1 << size.bit_length()) for size in sizes]
