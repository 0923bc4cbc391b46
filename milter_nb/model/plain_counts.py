"""Naive Bayes with every lesson counted once, for checking labels.

The adaptive method gives a wrong label the greatest weight of all, whereas
plain counts hardly notice one. They also need no refit to score a lesson as if
it had not been learned: its own counts are subtracted.
"""

from math import log

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail.features import SLOT_BITS, Features
from milter_nb.model.bayes import Floats, evidence

Mask = NDArray[np.bool_]

#: The most lessons that the table can hold, with room for a slot that several features of a lesson share.
MAX_LESSONS = 12_000
# A slot holds the ham count in its low half and the spam count in its high half, so one lookup gives both.
_HALF_BITS = 16
_LOW_HALF = (1 << _HALF_BITS) - 1
_ALPHA = 0.03  # of those from 0.02 to 0.1, the best at finding misfiled mail


class PlainCounts:
    def __init__(self) -> None:
        self._table = np.zeros(1 << SLOT_BITS, np.uint32)
        self._ham_total = self._spam_total = 0
        self._vocabulary: int | None = None

    def add(self, features: Features, is_spam: Mask, chosen: Mask) -> None:
        np.add.at(self._table, features.slots, _own_counts(features, is_spam, chosen))
        self._change_totals(features, is_spam, chosen, 1)

    def remove(self, features: Features, is_spam: Mask, chosen: Mask) -> None:
        own = _own_counts(features, is_spam, chosen)
        held = own.nonzero()[0]  # few lessons are ever removed
        np.subtract.at(self._table, features.slots[held], own[held])
        self._change_totals(features, is_spam, chosen, -1)

    def log_odds(self, features: Features, is_spam: Mask, counted: Mask) -> Floats:
        """Each lesson's score by the others. `counted` says which of them are in the table."""
        if self._vocabulary is None:
            self._vocabulary = max(1, int(np.count_nonzero(self._table)))
        smoothing = _ALPHA * self._vocabulary
        counts = self._table.take(features.slots) - _own_counts(features, is_spam, counted)
        ratios = (counts >> _HALF_BITS).astype(np.float32) + _ALPHA
        ratios /= (counts & _LOW_HALF).astype(np.float32) + _ALPHA
        np.log(ratios, out=ratios)
        ratios += log((self._ham_total + smoothing) / (self._spam_total + smoothing))
        ratios *= counts > 0
        scores: Floats = evidence(features, ratios[None])[0]
        return scores

    def _change_totals(self, features: Features, is_spam: Mask, chosen: Mask, sign: int) -> None:
        self._ham_total += sign * int(features.lengths[chosen & ~is_spam].sum())
        self._spam_total += sign * int(features.lengths[chosen & is_spam].sum())
        self._vocabulary = None


def _own_counts(features: Features, is_spam: Mask, chosen: Mask) -> NDArray[np.uint32]:
    """What the chosen lessons put into each of their slots."""
    units = np.where(is_spam, 1 << _HALF_BITS, 1) * chosen
    return units.astype(np.uint32).repeat(features.lengths)
