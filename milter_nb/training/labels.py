"""From the things that people do with a message to its label. Nothing here does I/O.

`ACTS` says what each act is worth. An account has one vote on a message, which
`updated_vote` keeps up to date, and `decide` turns all accounts' votes into the
lesson's label.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from milter_nb.store.lessons import Labelling, State
from milter_nb.store.votes import Vote

#: More messages than this in one move, or files in one command, were not chosen one by one.
A_FEW, BULK = 20, 100
#: Mail that we passed narrowly is confirmed as ham by being kept for so long.
WEEKS_SECONDS = 14 * 86400
#: Mail that is deleted this soon after it was read may well have been spam.
SOON_SECONDS = 7 * 86400


class Act(StrEnum):
    """The values are stored, and shown by `explain`."""

    DELETED = "deleted soon after"
    RETRACTED = "in a forward that left Junk"
    UNCONFIRMED = "our verdict, unconfirmed"
    LEFT_STANDING = "our verdict left standing"
    READ = "read"
    FOUND = "found there"
    FILED_BY_OTHER = "filed by another filter"
    GUESSED = "perhaps a mail program's guess"
    KEPT_FOR_WEEKS = "kept for weeks"
    KEPT_AS_USUAL = "kept for weeks, like its sender's other mail"
    TAUGHT_IN_BULK = "given to learn among others"
    TIDIED = "tidied away"
    MOVED = "moved with many others"
    KEPT = "kept, though others junk its sender"
    FILED = "filed"
    ANSWERED = "answered"
    MARKED = "marked"
    JUNKED = "moved to Junk"
    RESCUED = "rescued from Junk"
    TAUGHT = "named to learn"


class Worth(NamedTuple):
    #: Between accounts the higher rank decides, and ham wins a tie.
    rank: int
    #: Somebody chose this label for this very message, so it is never doubted.
    deliberate: bool = False
    #: It replaces what the same account said before, unless that overturned a verdict and this is mere housekeeping.
    active: bool = False
    #: It counts even for a message that the administrator had us forget.
    correction: bool = False
    #: It is so often wrong that the lesson counts only if it is typical of its label.
    guessed: bool = False
    state: State = State.COUNTS


ACTS: dict[str, Worth] = {
    Act.DELETED:        Worth(0, active=True, state=State.DORMANT),
    Act.RETRACTED:      Worth(0, active=True, state=State.DORMANT),
    Act.UNCONFIRMED:    Worth(1, state=State.DORMANT),
    Act.LEFT_STANDING:  Worth(2, state=State.SETTLING),
    Act.READ:           Worth(3),
    Act.FOUND:          Worth(3),
    Act.FILED_BY_OTHER: Worth(3),
    Act.GUESSED:        Worth(3, guessed=True),
    Act.KEPT_FOR_WEEKS: Worth(3, guessed=True),
    Act.KEPT_AS_USUAL:  Worth(3),
    Act.TAUGHT_IN_BULK: Worth(4, active=True, correction=True),
    Act.TIDIED:         Worth(5, active=True),
    Act.MOVED:          Worth(5, active=True),
    Act.KEPT:           Worth(5),
    Act.FILED:          Worth(5, deliberate=True, active=True),
    Act.ANSWERED:       Worth(5, deliberate=True, active=True),
    Act.MARKED:         Worth(5, deliberate=True, active=True, correction=True),
    Act.JUNKED:         Worth(5, deliberate=True, active=True, correction=True),
    Act.RESCUED:        Worth(5, deliberate=True, active=True, correction=True),
    Act.TAUGHT:         Worth(5, deliberate=True, active=True, correction=True),
}  # fmt: skip
#: By these a user overturns a verdict.
OVERTURNING = (Act.JUNKED, Act.RESCUED, Act.MARKED)
#: And by these a user, or their mail program, calls mail spam that we did not.
OVERRULING_US = (*OVERTURNING, Act.MOVED, Act.GUESSED)
#: By these, mail is merely where a filter put it.
BY_A_FILTER = (Act.LEFT_STANDING, Act.FILED_BY_OTHER)
#: These take a vote back, and say nothing in its place.
WITHDRAWING = (Act.DELETED, Act.RETRACTED)
_HOUSEKEEPING = (Act.TIDIED, Act.FILED, Act.ANSWERED)
_TAUGHT = (Act.TAUGHT, Act.TAUGHT_IN_BULK)
_MERE_READING = (Act.UNCONFIRMED, Act.LEFT_STANDING, Act.READ, Act.KEPT, Act.KEPT_FOR_WEEKS, Act.KEPT_AS_USUAL)


def worth(vote: Vote) -> Worth:
    return ACTS[vote.act]


def is_undone_by_deletion(vote: Vote, now: float) -> bool:
    return not vote.spam and vote.act in _MERE_READING and now - vote.cast_at < SOON_SECONDS


def updated_vote(old: Vote, new: Vote) -> Vote:
    """An account's vote on a message, once it has done one more thing with it."""
    if old.act in WITHDRAWING or new.act in WITHDRAWING:
        return new
    if (old.spam, old.category) == (new.spam, new.category):
        if worth(new).deliberate or new.act in _TAUGHT:
            act = old.act if worth(old).deliberate and not worth(new).deliberate else new.act
            return new._replace(act=act, cast_at=old.cast_at)
        stronger = new if worth(new).rank > worth(old).rank else old
        return stronger._replace(folder=old.folder if old.act in _TAUGHT else new.folder)
    if worth(new).active:
        return old if new.act in _HOUSEKEEPING and old.act in OVERTURNING and old.spam != new.spam else new
    if worth(old).active:
        return old
    if old.folder == new.folder or old.spam == new.spam:  # the settings, or a category's folder, now say otherwise
        return new
    # A spammer's second copy changes nothing, but what is found on both sides is ham.
    return new if new.act == Act.FOUND and old.act in (Act.FOUND, Act.FILED_BY_OTHER) and not new.spam else old


def decide(votes: Sequence[Vote]) -> Labelling:
    """The administrator's word beats all that came before it, and gives way only to a later, deliberate act."""
    contenders = votes
    if len(votes) > 1 and (taught := next((vote for vote in votes if not vote.account and vote.act in _TAUGHT), None)):
        later = [vote for vote in votes if worth(vote).deliberate and vote.acted_at > taught.acted_at]
        overruled = any(vote.spam != taught.spam or vote.category not in (None, taught.category) for vote in later)
        contenders = later if overruled else [taught]
    winner = min(contenders, key=_precedence)
    deliberate = any(worth(vote).deliberate and vote.spam == winner.spam for vote in votes)
    guessed = worth(winner).guessed
    return Labelling(
        winner.spam, winner.category, winner.account, winner.folder, deliberate, worth(winner).state, guessed
    )


def _precedence(vote: Vote) -> tuple[int, int, bool, float, str]:
    return -worth(vote).rank, vote.spam, vote.category is None, vote.cast_at, vote.account


def counts_personally(vote: Vote, site_disagrees: bool) -> bool:
    """Whether a vote teaches its account's own model. Spam that was merely left among the ham does not."""
    if worth(vote).state is State.DORMANT:
        return False
    return not site_disagrees or bool(vote.spam) or worth(vote).rank >= ACTS[Act.TAUGHT_IN_BULK].rank
