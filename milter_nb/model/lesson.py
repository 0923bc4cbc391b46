"""A lesson as the model sees it, and what the model made of it."""

from typing import NamedTuple


class Lesson(NamedTuple):
    identity: bytes
    spam: bool
    category: str | None
    #: When it was received or, if that is not known, learned.
    date: float
    #: The account whose word gave the label; empty for the administrator.
    account: str = ""
    learned: float = 0.0


class Taught(NamedTuple):
    """Enough to take a lesson back out of the counts."""

    identity: bytes
    spam: int
    weight: float
    kind: int
    kind_weight: float
    #: Its log-odds just before it was learned.
    held_out: float
