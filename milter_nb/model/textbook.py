"""The textbook method's scale. Its log-odds grow with a message's length, so it cannot share the adaptive one."""

from math import copysign, sqrt

import numpy as np

from milter_nb.model.bayes import Floats
from milter_nb.model.misfiling import quantile

# The tag point is a base, a part of the worst of the ham, and a part of the mildest of the spam.
_BASE, _HAM_PART, _SPAM_PART = 1.15, 0.45, 0.3
_WORST_HAM, _MILDEST_SPAM = 0.99, 0.1
_CAUTION = 30  # over the root of the number of ham, since few lessons say little about unusual ham
_LOWEST = 1.0


def strength(log_odds: float) -> float:
    """Half their root is near the adaptive scale."""
    return copysign(sqrt(abs(log_odds)) / 2, log_odds)


def tag_point(ham: Floats, spam: Floats) -> float:
    """Each has held-out log-odds, in the order of learning."""
    point = _BASE + _CAUTION / sqrt(max(1, len(ham)))
    if len(ham) and len(spam):
        point += _HAM_PART * _mature(ham, _WORST_HAM) + _SPAM_PART * _mature(spam, _MILDEST_SPAM)
    return max(point, _LOWEST)


def _mature(log_odds: Floats, share: float) -> float:
    """A quantile that leaves out the first quarter, which a barely trained model scored."""
    return quantile(np.sort(list(map(strength, log_odds[len(log_odds) // 4 :].tolist()))), share)
