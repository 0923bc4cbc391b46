"""From log-odds to SpamAssassin's points, so that 5.0 means the same on every site.

Raw log-odds shift with the share of spam and the amount of training. While a
model compiles, each lesson is scored before it is learned; those held-out
scores say where this site's ham ends and its spam begins.
"""

from bisect import bisect
from collections.abc import Sequence
from math import copysign, sqrt
from typing import NamedTuple

import numpy as np

from milter_nb.model.bayes import Floats
from milter_nb.model.misfiling import quantile
from milter_nb.model.plain_counts import Mask
from milter_nb.model.recipe import Facts, Recipe

TAG = 5.0


class _Formula(NamedTuple):
    """The tag point lies between the worst of the ham and the mildest of the spam."""

    base: float
    #: Which ham stands for the worst, and its part in the sum; then the part of the spam's lowest tenth.
    ham_quantile: float
    ham_part: float
    spam_part: float
    #: Few lessons say little about unusual ham, so the point starts higher: by caution / ham ** fading.
    caution: float
    fading: float


# They aim at about 1 ham in 1,000 tagged, over the sizes and mixes that bench/ tries.
_FORMULAS = {
    "adaptive": _Formula(base=0.7, ham_quantile=0.997, ham_part=0.3, spam_part=0.3, caution=170, fading=0.75),
    "textbook": _Formula(base=1.15, ham_quantile=0.99, ham_part=0.45, spam_part=0.3, caution=30, fading=0.5),
}
# With more than this many spam for each ham, unusual ham looks ever more like spam, so the caution grows. Past the
# second figure, in log-odds, that would spare no more ham and only let all spam through.
_LOPSIDED, _MOST_FOR_LOPSIDED = 3, 5.0
# Doubting misfiled spam also takes out some of the most unusual ham, so the point rises with the share of ham that is
# doubted. And the worst ham that is left may be spam, so the spam's own scores then get a larger part.
_DOUBT_ALLOWANCE, _MUCH_DOUBT = 0.3, 0.1
_SPAM_ALONE_PART, _SOME_DOUBT = 0.3, 0.03
# Log-odds beyond the tag point, and the score that they get. Between 0 and 8 a verdict is too uncertain to be
# learned unconfirmed. It is a long way to 10, because many Sieve rules discard mail there.
_SCALE = ((-14.0, -5.0), (-7.0, 0.0), (0.0, TAG), (2.0, 8.0), (8.0, 10.0), (13.0, 15.0))
# Good mail of a kind that was never learned, such as a first parcel notice, looks much like spam. So where spam is easy
# to catch, this share of it is given up for their sake. That takes enough spam to measure, and stops at log-odds that
# such mail hardly ever reaches.
_SPARED_SHARE, _ENOUGH_SPAM, _MOST_SPARED = 0.035, 100, 14.0
#: From this far beyond the tag point, a message is spam without any help from a passage.
SURE = 2.0
# A long message has many passages, so one must clear a higher point than the whole: at least these log-odds, at least
# this far above the tag point, and above all but this share of the site's own ham.
_LEAST_PASSAGE, _PASSAGE_MARGIN, _HAM_WITH_PASSAGE = 6.8, 1.0, 0.002
_MOST_BY_PASSAGE = 7.5  # which scores just under 10
# Mail unlike anything learned has evidence near 0, and must pass however clean the lessons were.
_FLOOR = 1.0
# The scales of the known features of an ordinary message add up to about this.
_TYPICAL_FEATURES = 30.0


class Placing(NamedTuple):
    #: The evidence that scores 5.0.
    tag_point: float
    #: Where spam is scarce, even spam looks somewhat like the ham, and the tag point would fall below its floor.
    #: Every known feature then leans this much towards spam instead, which leaves unfamiliar mail alone.
    lean: float


def points(recipe: Recipe, tag_point: float, log_odds: float) -> float:
    beyond = _strength(recipe, log_odds) - tag_point
    if not recipe.adaptive:
        return TAG + beyond
    # Straight lines join the marks, and the outermost two go on for ever.
    upper = bisect(_SCALE, (beyond,), 1, len(_SCALE) - 1)
    (start, start_score), (end, end_score) = _SCALE[upper - 1], _SCALE[upper]
    return start_score + (end_score - start_score) * (beyond - start) / (end - start)


def passage_as_whole(facts: Facts, log_odds: float) -> float:
    """The log-odds that a passage gives its message. On its own it never makes that safe to discard."""
    return min(facts.text_point + log_odds - facts.passage_point, facts.tag_point + _MOST_BY_PASSAGE)


def passage_point(tag_point: float, ham_passages: Sequence[float | None]) -> float:
    """`ham_passages` has, for each ham that was searched, the held-out log-odds of its passage if it has one."""
    highest_first = sorted((log_odds for log_odds in ham_passages if log_odds is not None), reverse=True)
    rank = max(1, int(len(ham_passages) * _HAM_WITH_PASSAGE))  # one such ham alone may be misfiled, or quote a spam
    return max(_LEAST_PASSAGE, tag_point + _PASSAGE_MARGIN, *highest_first[rank : rank + 1])


def _strength(recipe: Recipe, log_odds: float) -> float:
    """Textbook log-odds grow with a message's length; half their root is near the adaptive scale."""
    return log_odds if recipe.adaptive else copysign(abs(log_odds) ** 0.5 / 2, log_odds)


def place(recipe: Recipe, held_out: Floats, is_spam: Mask, is_doubted: Mask) -> Placing:
    """`held_out` has the log-odds of each lesson, in the order they were learned."""
    strengths = np.array([_strength(recipe, log_odds) for log_odds in held_out.tolist()])
    ham, spam = strengths[~is_spam & ~is_doubted], strengths[is_spam & ~is_doubted]
    formula = _FORMULAS[recipe.method]
    caution = formula.caution / max(1, len(ham)) ** formula.fading
    if recipe.adaptive:
        lopsided_caution = caution * sqrt(max(1, len(spam) / _LOPSIDED / max(1, len(ham))))
        caution = min(lopsided_caution, caution + _MOST_FOR_LOPSIDED)
    point = formula.base + caution
    if len(ham) and len(spam):
        point += formula.ham_part * _mature(ham, formula.ham_quantile) + formula.spam_part * _mature(spam, 0.1)
        doubted_share = float(is_doubted[~is_spam].mean())
        point += _DOUBT_ALLOWANCE * min(1.0, doubted_share / _MUCH_DOUBT)
        by_spam_alone = _mature(spam, 0.1) + caution / 2
        point += _SPAM_ALONE_PART * min(1.0, doubted_share / _SOME_DOUBT) * (by_spam_alone - point)
    if recipe.adaptive and len(spam) >= _ENOUGH_SPAM:
        point = max(point, min(_mature(spam, _SPARED_SHARE), _MOST_SPARED))
    if point >= _FLOOR:
        return Placing(point, 0.0)
    return Placing(_FLOOR, (_FLOOR - point) / _TYPICAL_FEATURES if recipe.adaptive else 0.0)


def point_with_origin(ham: Floats) -> float:
    """`ham` has held-out log-odds, origin included, in the order of learning."""
    return min(9.0, max(_FLOOR, _mature(ham, 0.997) - 1.5))


def _mature(scores: Floats, share: float) -> float:
    """A quantile that leaves out the first quarter, which a barely trained model scored."""
    return quantile(np.sort(scores[len(scores) // 4 :]), share)
