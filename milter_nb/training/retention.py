"""Which lessons make way when the store is full: the oldest of whoever has the most."""

from collections import defaultdict
from collections.abc import Sequence

from milter_nb.model.lesson import Lesson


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


def _shares(wants: list[int], room: int) -> list[int]:
    """Equal shares, with what the modest do not need going to the rest."""
    shares = [0] * len(wants)
    for served, index in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[index] = min(wants[index], room // (len(wants) - served))
        room -= shares[index]
    return shares
