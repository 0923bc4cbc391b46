"""The thresholds that keep lost ham within a budget.

The tag threshold moves only as far as the evidence compels or allows. It is raised if the ham overran the budget,
and then just until it would not have. It is lowered only as far as half the budget allows, since later mail differs.
That half must hold with a margin for chance, and for the older and the newer ham alike. Both bounds fall as the budget
grows, so a looser budget never gives a higher threshold.
"""

from bisect import bisect_left
from math import floor, inf
from typing import NamedTuple

import numpy as np

from milter_nb.config.settings import Limits
from milter_nb.evaluation import statistics
from milter_nb.model.bayes import Floats

RISK = 0.05
_SPENT_BY_LOWERING = 0.5  # with all of the budget, later mail overran it in half of all trials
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
    to_spend = budget * _SPENT_BY_LOWERING
    periods = [_just_within(period, to_spend) for period in np.array_split(ham, 2) if len(period)]
    safe = max(_surely_within(ham, to_spend), *periods)
    is_overrun = (ham >= current.tag).sum() > budget * len(ham)
    tag = _just_within(ham, budget) if is_overrun else min(current.tag, safe)
    for_reject = statistics.trials_needed(min(budget / 10, _MAX_REJECT_BUDGET), RISK)
    reject = max(_MIN_REJECT, _above(max(ham.max(), tag) + _REJECT_GAP)) if len(ham) >= for_reject else None
    return Proposal(tag, reject, statistics.trials_needed(budget, RISK), for_reject)


def _just_within(ham: Floats, budget: float) -> float:
    return _above(np.sort(ham)[-1 - int(budget * len(ham))])


def _surely_within(ham: Floats, budget: float) -> float:
    # The most errors that would still be surprising if the true rate were over budget.
    allowed = bisect_left(range(len(ham)), True, key=lambda n: statistics.at_most(n, len(ham), budget) > RISK) - 1
    return _above(np.sort(ham)[-1 - allowed]) if allowed >= 0 else inf


def _above(score: float) -> float:
    """The next tenth of a point."""
    return (floor(score * 10) + 1) / 10
