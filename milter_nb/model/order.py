"""The order in which lessons are counted.

The adaptive method counts a lesson by how much the model so far has to learn
from it, so the order matters. This one depends on the lessons alone.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from milter_nb.mail.extract import Extract
from milter_nb.mail.features import BATCH
from milter_nb.model.lesson import Lesson

#: Gives the extracts of some lessons, in their order.
Loader = Callable[[Sequence[Lesson]], list[Extract]]

# How much more a lesson's age decides its place than chance does. With no shuffling, a run of similar mail
# skews the counts; with age ignored, a fifth more of new spam is missed.
_AGE_WEIGHT = 2.0
# A step holds at most this share of the lessons before it, since its lessons cannot learn from each other.
_STEP_SHARE = 1 / 16


def in_order(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Ham and spam evenly mixed and shuffled, with newer mail tending to come later, and defended ham last."""
    is_spam = np.array([lesson.spam for lesson in lessons], bool)
    is_defended = np.array([lesson.defended for lesson in lessons], bool)
    dates = np.array([lesson.date for lesson in lessons])
    chance = np.frombuffer(b"".join([lesson.identity[:8] for lesson in lessons]), "<u8") / 2.0**64
    places = np.empty(len(lessons))
    for in_class in (~is_spam, is_spam):
        count = max(1, int(in_class.sum()))
        newness = np.sort(dates[in_class]).searchsorted(dates[in_class]) / count
        ranks = (_AGE_WEIGHT * newness + chance[in_class]).argsort().argsort()
        places[in_class] = (ranks + 0.5) / count
    return [lessons[index] for index in np.lexsort((is_spam, places, is_defended))]


def steps(lessons: Sequence[Lesson], learned: int = 0) -> Iterator[Sequence[Lesson]]:
    """Lessons to be weighed together: one at a time at first, and more as each matters less."""
    done = 0
    while done < len(lessons):
        size = min(BATCH, 1 + int((learned + done) * _STEP_SHARE))
        yield lessons[done : done + size]
        done += size
