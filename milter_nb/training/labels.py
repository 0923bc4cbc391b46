"""What each thing that people do with a message means. Nothing here does I/O.

`interpret` names the act that a copy in a folder shows. `ACTS` says what each
act is worth. An account has one vote on a message, which `updated_vote` keeps
up to date, and `decide` turns all accounts' votes into the lesson's label.
"""

from collections.abc import Sequence
from enum import Enum, StrEnum
from typing import NamedTuple

from milter_nb.policy.marking import PastVerdict
from milter_nb.sources.imap.roles import Role
from milter_nb.store.lessons import Labelling, State
from milter_nb.store.votes import Vote

#: More messages than this in one move, or files in one command, were not chosen one by one.
A_FEW, BULK = 20, 100
#: Mail that we passed narrowly is confirmed as ham by being kept for so long.
WEEKS_SECONDS = 14 * 86400
#: Mail that is deleted this soon after it was read may well have been spam.
SOON_SECONDS = 7 * 86400
# Between these scores our verdict is too often wrong to be learned when nobody has confirmed it.
_CLOSE_FROM, _CLOSE_TO = 0.0, 8.0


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


class Sighting(NamedTuple):
    """One copy of a message, when it appears in a folder or its flags change."""

    role: Role
    read: bool
    #: What our headers say, if we scored it.
    verdict: PastVerdict | None = None
    #: It has the headers or the Subject with which other filters mark spam.
    has_spam_tag: bool = False
    #: True for a junk keyword and False for a not-junk one: now, and when we last saw the message.
    keyword: bool | None = None
    earlier_keyword: bool | None = None
    answered: bool = False
    #: We had not seen this delivery before, in any folder.
    first_sight: bool = False
    #: The folder that it has just left.
    came_from: Role | None = None
    #: It is back in Junk within minutes of leaving it.
    is_straight_back: bool = False
    #: Something went through Junk between two of our looks, and this may be it.
    junk_was_passed: bool = False
    in_bulk: bool = False
    #: It was delivered long before our first look at the folder.
    old: bool = False
    is_forward: bool = False
    #: Nobody put it on this side: its folder was renamed from spam to ham, or from ham to spam.
    carried: bool = False


class Meaning(NamedTuple):
    act: Act
    spam: bool


class Silence(Enum):
    """Why a copy teaches nothing. The values are shown by `train`."""

    UNREAD = "unread in INBOX"
    CLOSE_CALL = "tagged narrowly and not looked at"
    TAGGED = "tagged and not rescued"
    FORWARD = "forwarded by a user"
    CARRIED = "in a renamed folder"

    @property
    def ends_when_read(self) -> bool:
        return self in (Silence.UNREAD, Silence.CLOSE_CALL)


def interpret(seen: Sighting) -> Meaning | Silence:
    in_junk = seen.role is Role.JUNK
    if seen.is_forward and seen.verdict is None and not in_junk and not seen.keyword:
        return Silence.FORWARD  # it may be a question about a phish
    if seen.came_from is not None and (seen.came_from is Role.JUNK) != in_junk:
        return _crossing(seen)
    if seen.keyword is not None and _was_marked(seen):
        return Meaning(Act.MARKED if seen.read and not seen.in_bulk else Act.GUESSED, seen.keyword)
    if seen.carried:
        return Silence.CARRIED
    if in_junk:
        return _in_junk(seen)
    if seen.keyword:
        return Meaning(Act.FOUND, spam=True)
    if seen.answered:
        return Meaning(Act.ANSWERED, spam=False)
    if seen.verdict and seen.verdict.spam:
        return _tagged_outside_junk(seen)
    return _among_ham(seen)


def _crossing(seen: Sighting) -> Meaning:
    """A move into Junk or out of it."""
    spam = seen.role is Role.JUNK
    # A mail program's own filter leaves the message unread and sets a keyword, or undoes a rescue at once.
    signs = [not seen.read, bool(seen.keyword) and not seen.earlier_keyword, seen.is_straight_back]
    if spam and sum(signs) > 1:
        return Meaning(Act.GUESSED, spam)
    if seen.in_bulk:
        return Meaning(Act.MOVED, spam)
    return Meaning(Act.JUNKED if spam else Act.RESCUED, spam)


def _was_marked(seen: Sighting) -> bool:
    """Mail programs also set keywords by themselves, above all "not junk" on whatever they download."""
    if seen.keyword == seen.earlier_keyword:
        return False
    if seen.first_sight:
        return bool(seen.keyword) and seen.role is not Role.JUNK and not seen.old
    if seen.earlier_keyword is not None or seen.keyword != (seen.role is Role.JUNK):
        return True
    return seen.read and seen.verdict is not None and seen.verdict.spam != seen.keyword


def _in_junk(seen: Sighting) -> Meaning | Silence:
    if seen.has_spam_tag and not (seen.verdict and seen.verdict.spam):
        return Meaning(Act.FILED_BY_OTHER, spam=True)
    if seen.verdict is None:
        return Meaning(Act.FOUND, spam=True)
    if not seen.verdict.spam:  # we saw no move, so only its having been read says that a person put it here
        if not seen.read:
            return Meaning(Act.GUESSED, spam=True)
        return _crossing(seen) if seen.first_sight else Meaning(Act.FOUND, spam=True)
    if seen.verdict.score < _CLOSE_TO and not seen.read:
        return Silence.CLOSE_CALL
    return Meaning(Act.LEFT_STANDING, spam=True)


def _tagged_outside_junk(seen: Sighting) -> Meaning | Silence:
    """Without a Sieve rule this is where spam sits, so opening it is no correction."""
    in_own_folder = seen.role is Role.OWN
    if seen.first_sight and seen.junk_was_passed and (seen.read or in_own_folder):
        return Meaning(Act.FOUND, spam=False)
    if not seen.read or seen.in_bulk:
        return Silence.TAGGED
    if in_own_folder and seen.came_from is not None:
        return Meaning(Act.FILED, spam=False)
    if seen.first_sight and (in_own_folder or seen.keyword is False):
        return Meaning(Act.FOUND, spam=False)
    return Silence.TAGGED


def _among_ham(seen: Sighting) -> Meaning | Silence:
    if seen.role is Role.INBOX and not seen.read:
        return Silence.UNREAD
    by_hand = seen.role is Role.OWN and seen.read and not seen.in_bulk
    if seen.verdict is None:
        if by_hand and seen.came_from is not None:
            return Meaning(Act.FILED, spam=False)
        return Meaning(Act.READ if seen.role is Role.INBOX and not seen.old else Act.FOUND, spam=False)
    # Many people archive whatever we let through, so that corrects nothing.
    close = seen.verdict.score > _CLOSE_FROM
    if by_hand and (seen.came_from is not None or (seen.first_sight and close)):
        return Meaning(Act.TIDIED, spam=False)
    return Meaning(Act.UNCONFIRMED if close else Act.LEFT_STANDING, spam=False)


def may_show_a_choice(vote: Vote) -> bool:
    return vote.act not in WITHDRAWING and (worth(vote).active or vote.act in (Act.FOUND, Act.GUESSED))


def shown_by_users(votes: Sequence[Vote], *, was_filed_as_spam: bool) -> bool | None:
    """Whether it is spam, if anybody has put it somewhere. Mail that lies where it was delivered shows nothing."""
    acts = [vote for vote in filter(may_show_a_choice, votes) if worth(vote).active or vote.spam != was_filed_as_spam]
    return bool(decide(acts).spam) if acts else None


def is_complaint(meaning: Meaning, seen: Sighting) -> bool:
    """Whether a person has called its sender's mail spam. Our own verdict is no complaint, since From can be forged."""
    return meaning.spam and (
        ACTS[meaning.act].deliberate or (meaning.act is Act.FOUND and seen.read and not seen.keyword)
    )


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
