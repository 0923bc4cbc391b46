"""The lowest thresholds that keep lost ham within a budget.

A confidence bound assumes that all mail is alike, but mail changes. So the
older half of the ham and the newer half must each meet the budget on its own.
"""

from bisect import bisect_left
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from milter_nb.config.settings import Limits
from milter_nb.evaluation import statistics
from milter_nb.model.bayes import Floats

RISK = 0.05
#: Refused mail cannot be fished out of Junk, so refusing gets a tenth of the budget, and at most this.
_MAX_REJECT_BUDGET = 0.001
#: Refusing never starts below the score that Sieve rules discard at, or within this much of a known ham.
_MIN_REJECT, _REJECT_GAP = 10.0, 2.0


class Proposal(NamedTuple):
    tag: float
    reject: float | None
    #: The held-out ham that it takes to show each budget to be met.
    ham_needed: int
    ham_needed_to_reject: int


def propose(ham: Floats, budget: float, current: Limits) -> Proposal:
    """`ham` has the held-out scores, the oldest first."""
    worst = np.sort(ham)[::-1]
    needed = statistics.trials_needed(budget, RISK)
    for_reject = statistics.trials_needed(min(budget / 10, _MAX_REJECT_BUDGET), RISK)
    if len(ham) < needed:
        # Too thin to justify lowering anything, but ham that is lost already counts.
        return Proposal(max(current.tag, _above(worst[int(budget * len(ham))])), None, needed, for_reject)
    half = max(needed, ceil(len(ham) / 2))
    tag = max(_lowest_within(ham[:half], budget), _lowest_within(ham[-half:], budget))
    reject = max(_MIN_REJECT, _above(worst[0] + _REJECT_GAP)) if len(ham) >= for_reject else None
    return Proposal(tag, reject, needed, for_reject)


def _lowest_within(ham: Floats, budget: float) -> float:
    # The most errors that would still be surprising if the true rate were over budget.
    allowed = bisect_left(range(len(ham)), True, key=lambda n: statistics.at_most(n, len(ham), budget) > RISK) - 1
    return _above(np.sort(ham)[-1 - allowed])


def _above(score: float) -> float:
    """The next tenth of a point."""
    return (floor(score * 10) + 1) / 10
