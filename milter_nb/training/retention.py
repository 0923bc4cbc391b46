"""Which lessons make way when the store is full: the oldest of whoever has the most."""

from collections import defaultdict
from collections.abc import Sequence

from milter_nb.model.lesson import Lesson
from milter_nb.store.lessons import Counted, Lessons


def surplus(lessons: Sequence[Lesson], limit: int | None) -> list[bytes]:
    """Room is shared evenly between spam and ham, then between accounts and categories."""
    if limit is None or len(lessons) <= limit:
        return []
    sides: list[dict[tuple[str, str | None], list[Lesson]]] = [defaultdict(list), defaultdict(list)]
    for lesson in sorted(lessons, key=lambda lesson: (-lesson.date, lesson.identity)):
        sides[lesson.spam][lesson.account, lesson.category].append(lesson)
    dropped = []
    for side, room in zip(sides, _shares([sum(map(len, s.values())) for s in sides], limit), strict=True):
        for group, share in zip(side.values(), _shares(list(map(len, side.values())), room), strict=True):
            dropped += [lesson.identity for lesson in group[share:]]
    return dropped


def room_for(store: Lessons, account: str, new_spam: int, new_ham: int, limit: int) -> Counted:
    """How many lessons of each class an account could keep, if it brought so many more."""
    wants = []
    for spam, new in ((True, new_spam), (False, new_ham)):
        held = store.counts_by_account(spam)
        own = held.pop(account, 0) + new
        wants.append([*held.values(), own])
    rooms = _shares([sum(side) for side in wants], limit)
    return Counted(*(_shares(side, room)[-1] for side, room in zip(wants, rooms, strict=True)))


def _shares(wants: list[int], room: int) -> list[int]:
    """Equal shares, with what the modest do not need going to the rest."""
    shares = [0] * len(wants)
    for served, index in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[index] = min(wants[index], room // (len(wants) - served))
        room -= shares[index]
    return shares
