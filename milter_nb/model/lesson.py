"""A lesson as the model sees it, and what the model made of it."""

from typing import NamedTuple


class Lesson(NamedTuple):
    identity: bytes
    spam: bool
    category: str | None
    #: When it was received or, if that is not known, learned.
    date: float
    #: The account whose act gave the label (empty for the administrator), and the folder or path where it was found.
    account: str = ""
    folder: str = ""
    learned: float = 0.0
    #: Somebody chose this label for this very message, so it is never doubted.
    deliberate: bool = False
    #: Ham from a sender whom others call spam. It is counted after every other lesson, so that it prevails.
    defended: bool = False
    #: The label is a guess, so it counts only if it is typical of its class.
    guessed: bool = False
    #: What it counts for at most, which is less than 1 in a burst.
    share: float = 1.0

    @property
    def may_be_doubted(self) -> bool:
        return not (self.deliberate or self.defended)


class HeldOut(NamedTuple):
    lesson: Lesson
    #: The site's log-odds for it, just before it was learned.
    log_odds: float


class Taught(NamedTuple):
    """How a model holds a lesson, which is enough to take it back out of the counts."""

    identity: bytes
    spam: int
    weight: float
    #: Its class and weight in the categories' table.
    kind: int
    kind_weight: float
    #: Its log-odds just before it was learned.
    held_out: float
    #: It is probably in the wrong folder, so its weights are 0.
    doubted: int
