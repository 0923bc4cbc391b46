"""From log-odds to SpamAssassin's points, so that 5.0 means the same on every site.

While a model compiles, each lesson is scored before it is learned. The 5.0 point
is the score that only 3 in 1,000 of the site's own ham then reach, kept within bounds.
"""

from bisect import bisect
from collections.abc import Sequence
from math import log

import numpy as np

from milter_nb.model.bayes import Floats
from milter_nb.model.misfiling import quantile
from milter_nb.model.recipe import Facts

TAG = 5.0
_HAM_ABOVE = 0.003
# Too few ham cannot show that score. Among e times as many, the highest is about this much higher, in log-odds.
_TAIL = 2.0
# In log-odds. Mail unlike anything learned has evidence near 0, and must pass however clean the lessons were. Without
# its origin to speak for it, it needs more room. Ham that scores above the highest bound is spam that nobody junked.
LOWEST, LOWEST_IF_UNSEEN, _HIGHEST = 1.0, 2.9, 9.0
# Log-odds beyond the tag point, and the score that they get. Between 0 and 8 a verdict is too uncertain to be
# learned unconfirmed. It is a long way to 10, because many Sieve rules discard mail there.
_SCALE = ((-14.0, -5.0), (-7.0, 0.0), (0.0, TAG), (2.0, 8.0), (8.0, 10.0), (13.0, 15.0))
#: From this far beyond the tag point, a message is spam without any help from a passage.
SURE = 2.0
# A long message has many passages, so one must clear a higher point than the whole: at least these log-odds, at least
# this far above the tag point, and above all but this share of the site's own ham.
_LEAST_PASSAGE, _PASSAGE_MARGIN, _HAM_WITH_PASSAGE = 6.8, 1.0, 0.002


def tag_point(ham: Floats, lowest: float) -> float:
    """`ham` has held-out log-odds, in the order of learning. A barely trained model scored the first quarter."""
    mature = np.sort(ham[len(ham) // 4 :])
    if not len(mature):
        return _HIGHEST
    point = quantile(mature, 1 - _HAM_ABOVE) + _TAIL * max(0.0, -log(_HAM_ABOVE * len(mature)))
    return min(max(point, lowest), _HIGHEST)


def points(beyond: float) -> float:
    """For so many log-odds beyond the tag point."""
    # Straight lines join the marks, and the outermost two go on for ever.
    upper = bisect(_SCALE, (beyond,), 1, len(_SCALE) - 1)
    (start, start_score), (end, end_score) = _SCALE[upper - 1], _SCALE[upper]
    return start_score + (end_score - start_score) * (beyond - start) / (end - start)


def passage_as_whole(facts: Facts, log_odds: float) -> float:
    """The log-odds that a passage gives its message."""
    return facts.text_point + log_odds - facts.passage_point


def passage_point(tag_point: float, ham_passages: Sequence[float | None]) -> float:
    """`ham_passages` has, for each ham that was searched, the held-out log-odds of its passage if it has one."""
    highest_first = sorted((log_odds for log_odds in ham_passages if log_odds is not None), reverse=True)
    rank = max(1, int(len(ham_passages) * _HAM_WITH_PASSAGE))  # one such ham alone may be misfiled, or quote a spam
    return max(_LEAST_PASSAGE, tag_point + _PASSAGE_MARGIN, *highest_first[rank : rank + 1])
