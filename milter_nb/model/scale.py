"""From log-odds to SpamAssassin's points, so that 5.0 means the same on every site.

Raw log-odds shift with the share of spam and the amount of training. While a
model compiles, each lesson is scored before it is learned; those held-out
scores say where this site's ham ends and its spam begins.
"""

from math import copysign

import numpy as np
from numpy.typing import NDArray

from milter_nb.model.bayes import Floats
from milter_nb.model.recipe import Recipe

TAG = 5.0

# The tag point lies between the worst of the ham and the mildest of the spam. The shares aim at
# about 1 ham in 1,000 tagged, over the sizes and mixes that bench/curve.py tries.
_BASE, _HAM_SHARE, _SPAM_SHARE = 1.15, 0.45, 0.3
# Few lessons say little about unusual ham, so the point starts high and comes down.
_DOUBT = 30.0
# Mail unlike anything learned has evidence near 0, and must pass however clean the lessons were.
_FLOOR = 1.0


def strength(recipe: Recipe, log_odds: float) -> float:
    """Textbook log-odds grow with a message's length; half their root is near the adaptive scale."""
    return log_odds if recipe.adaptive else copysign(abs(log_odds) ** 0.5 / 2, log_odds)


def tag_point(held_out: Floats, is_spam: NDArray[np.bool_]) -> float:
    """`held_out` is the strength of each lesson, in the order they were learned."""
    ham, spam = held_out[~is_spam], held_out[is_spam]
    point = _BASE + _DOUBT / max(1, len(ham)) ** 0.5
    if len(ham) and len(spam):
        point += _HAM_SHARE * _mature(ham, 0.99) + _SPAM_SHARE * _mature(spam, 0.1)
    return max(_FLOOR, float(point))


def _mature(scores: Floats, quantile: float) -> float:
    """Leaves out the first quarter, which a barely trained model scored."""
    later = np.sort(scores[len(scores) // 4 :])
    return float(np.interp(quantile * (len(later) - 1), np.arange(len(later)), later))
