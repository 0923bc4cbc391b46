"""Which act a copy in a folder shows, or why it shows none. Nothing here does I/O."""

from enum import Enum
from typing import NamedTuple

from milter_nb.policy.marking import PastVerdict
from milter_nb.sources.imap.roles import Role
from milter_nb.training.labels import ACTS, Act

# Between these scores our verdict is too often wrong to be learned when nobody has confirmed it.
_CLOSE_FROM, _CLOSE_TO = 0.0, 8.0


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


def is_complaint(meaning: Meaning, seen: Sighting) -> bool:
    """Whether a person has called its sender's mail spam. Our own verdict is no complaint, since From can be forged."""
    return meaning.spam and (
        ACTS[meaning.act].deliberate or (meaning.act is Act.FOUND and seen.read and not seen.keyword)
    )
