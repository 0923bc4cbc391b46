"""How many of a class's lessons belong to the other class, and which. Arithmetic on scores alone.

Every score here is turned so that higher means more like the other class.
Misfiled lessons score as that class does, so those that reach deep into it
show how many there are in all. In clean folders none does, and none is doubted.
"""

from math import inf, sqrt

import numpy as np

from milter_nb.model.bayes import Floats

# The depths at which the misfiled are counted, as shares of the other class that score lower. The shallowest finds
# the fewest misfiled lessons. The deeper ones stay right when the other class is itself full of misfiled mail.
_SHALLOW, _DEEPER = 0.25, (0.5, 0.75, 0.9)


def estimate(own: Floats, other: Floats) -> float:
    """How many of `own` are misfiled. Each depth can only overestimate, so the lowest figure is taken."""
    other = np.sort(other)
    estimates = [len(own), np.count_nonzero(own > quantile(other, _SHALLOW)) / (1 - _SHALLOW)]
    for depth in _DEEPER:
        count = np.count_nonzero(own > quantile(other, depth))
        estimates.append((count + sqrt(count + 1)) / (1 - depth))  # with an allowance for chance, as few get so deep
    return float(min(estimates))


def cutoff(own: Floats, other: Floats, least_chance: float) -> float:
    """The score from which on a lesson has at least `least_chance` of being misfiled."""
    own, other = np.sort(own), np.sort(other)
    highest_first = own[::-1]
    misfiled_above = estimate(own, other) * (1 - other.searchsorted(highest_first) / len(other))
    gains = misfiled_above - least_chance * np.arange(1, len(own) + 1)
    return float(highest_first[gains.argmax()]) if gains.max() > 0 else inf


def quantile(ascending: Floats, share: float) -> float:
    """numpy's own takes 10 ms to import what it needs, and sorts again at each call."""
    return float(np.interp(share * (len(ascending) - 1), np.arange(len(ascending)), ascending))
