"""What one copy of a message, in one folder, says about it. No I/O.

A copy speaks only when it appears, gains a keyword, or stops waiting. So a
run that finds nothing changed casts no vote, and no label flips by itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.store.copies import Copy
from milter_nb.store.lessons import Vote

UNREAD = "unread in INBOX"
SETTLING = "waiting to settle"
DISPUTED = "also sorted the other way"


class Sighting(NamedTuple):
    #: With the keyword that it has now.
    copy: Copy
    #: The same copy as the last run saw it, if it did.
    before: Copy | None
    unread_in_inbox: bool
    #: The account's other copies of the message, present and gone.
    others: Sequence[Copy]
    #: The account's standing vote on it.
    vote: Vote | None


class Word(NamedTuple):
    spam: int
    firm: bool = True
    #: Somebody moved or marked it.
    deliberate: bool = False


def word(sighting: Sighting, now: float, settle_time: float) -> Word | str | None:
    """A vote to cast, a reason to look again later, or None if the copy has nothing to say."""
    copy, before, unread, others, vote = sighting
    side = copy.spam_side
    last = max((c for c in others if c.gone), key=lambda c: (c.gone, c.spam_side == side), default=None)
    moved = last is not None and last.spam_side != side and _is_same_delivery(sighting, last, now)
    if before is None and not moved:
        # After a UIDVALIDITY change, every message looks new.
        before = next((c for c in others if c.folder == copy.folder and c.validity != copy.validity), None)
    earlier = before or last
    opinions = {copy.verdict, vote.spam if vote else None} - {None}

    # Mail programs also set these keywords by themselves, so one that agrees with everything is no news.
    marked = copy.keyword is not None and copy.keyword != (earlier.keyword if earlier else None)
    if marked and copy.keyword is not None and (opinions | {side}) != {copy.keyword}:
        return Word(copy.keyword, deliberate=earlier is not None)
    if before and not before.waiting:
        return None
    if moved:
        return Word(side, deliberate=True)
    if copy.keyword not in (None, side):
        return None
    # Even under a spam verdict: without a Sieve rule, or with a forged header, that is where spam sits.
    if unread:
        return UNREAD
    guessed = copy.verdict == side
    if vote and vote.spam != side and (guessed or before):
        return DISPUTED
    if guessed and now < copy.arrived + settle_time:
        return SETTLING
    merely_read = before is not None and copy.verdict is None
    return Word(side, firm=not (guessed or merely_read))


def _is_same_delivery(sighting: Sighting, gone: Copy, now: float) -> bool:
    """A move keeps INTERNALDATE (RFC 9051 section 6.4.7). A spammer's second copy does not."""
    uploaded_again = sighting.before is None and gone.gone == now and not sighting.unread_in_inbox
    return gone.arrived == sighting.copy.arrived or uploaded_again
