"""Multinomial naive Bayes over hashed features, for any number of classes.

    score(c) = log P(c) + sum over features of x * log P(feature | c)
    P(feature | c) = (count in c + alpha) / (all counts in c + alpha * V)

V is the number of features seen in any class; the others are skipped. `x` is
the feature's scale, which is 1 in the textbook method.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail.features import SLOT_BITS, Features

Floats = NDArray[np.floating[Any]]
Indexes = NDArray[np.intp]

_STRIDE = 1 << 16  # slots at a time, to keep the temporaries small
_RESIDUE = 1e-9  # what rounding may leave of a count that was taken back


class Counts:
    """Weighted counts by class and slot."""

    def __init__(self, classes: int, alpha: float, dtype: str, bits: int = SLOT_BITS) -> None:
        # A slot's counts lie side by side, since looking them up is mostly waiting for memory.
        self._table: Floats = np.zeros((1 << bits, classes), dtype)
        # With no smoothing at all, one word could make every class impossible.
        self.alpha = max(alpha, float(np.finfo(dtype).tiny))
        self.seen = np.zeros(1 << bits, bool)
        self.totals = np.zeros(classes)
        self.messages = np.zeros(classes)
        self.vocabulary = 0

    def add(self, features: Features, labels: Indexes, weights: Floats) -> None:
        """Count each message `weights` times. A negative weight takes it back."""
        lengths = features.lengths
        ends, slots = lengths.cumsum(), self.folded(features.slots)
        touched = []
        for index in weights.nonzero()[0]:
            label, weight = labels[index], weights[index]
            touched.append(slots[ends[index] - lengths[index] : ends[index]])
            np.add.at(self._table[:, label], touched[-1], self._table.dtype.type(weight))
            self.totals[label] += weight * lengths[index]
            self.messages[label] += weight
        if touched:
            self._update_vocabulary(np.concatenate(touched), only_grew=bool(weights.min() >= 0))

    def at(self, slots: Indexes) -> Floats:
        """A copy of the counts, by class and slot."""
        return self._table.take(slots, 0).T.copy()

    def put(self, slots: Indexes, counts: Floats) -> None:
        """Set the counts of distinct `slots`."""
        self.totals += counts.sum(1, dtype=float) - self.at(slots).sum(1, dtype=float)
        for row, values in zip(self._table.T, counts, strict=True):
            row[slots] = values
        self._update_vocabulary(slots, only_grew=False)

    def _update_vocabulary(self, slots: Indexes, *, only_grew: bool) -> None:
        was_seen = self.seen.take(slots)
        is_seen = np.ones(len(slots), bool) if only_grew else self.at(slots).sum(0) > _RESIDUE
        gained, lost = distinct(slots.compress(is_seen > was_seen)), distinct(slots.compress(is_seen < was_seen))
        self.seen[gained], self.seen[lost] = True, False
        self.vocabulary += len(gained) - len(lost)

    def folded(self, slots: Indexes) -> Indexes:
        return fold_slots(slots, len(self.seen))

    def log_likelihoods(self, slots: Indexes) -> Floats:
        """log P(feature | class) by class and slot; 0 for a feature never seen."""
        slots = self.folded(slots)
        logs = self.at(slots)
        seen = logs.sum(0) > _RESIDUE
        logs += self.alpha
        np.log(logs, out=logs)
        logs -= np.log(self.totals + self.alpha * max(1, self.vocabulary)).astype(logs.dtype)[:, None]
        logs *= seen
        return logs

    def log_ratios(self, slots: Indexes) -> Floats:
        """Each further class's log-likelihoods less the first's, which is all that a verdict needs."""
        logs = self.log_likelihoods(slots)
        ratios: Floats = logs[1:] - logs[0]
        return ratios

    def compiled(self) -> Floats:
        """`log_ratios` for every slot."""
        ratios = np.zeros(self._table.T[1:].shape, self._table.dtype)
        used = self.seen.nonzero()[0]
        for start in range(0, len(used), _STRIDE):
            slots = used[start : start + _STRIDE]
            for row, values in zip(ratios, self.log_ratios(slots), strict=True):
                row[slots] = values
        return ratios


def log_priors(messages: Floats) -> Floats:
    messages = np.maximum(messages, 1e-300)
    priors: Floats = np.log(messages) - np.log(messages.sum())
    return priors


def evidence(features: Features, logs: Floats) -> Floats:
    """The sum in the formula, by row of `logs` and message. `logs` has a column for each slot."""
    total: Floats = evidence_by_family(features, logs).sum(2)
    return total


def evidence_by_family(features: Features, logs: Floats) -> Floats:
    sizes = features.sizes.ravel()
    starts = sizes.cumsum() - sizes
    if sizes.all():  # reduceat gives an empty run the next value, instead of 0
        sums = np.add.reduceat(logs, starts, 1)
    else:
        sums = np.zeros((len(logs), len(sizes)))
        sums[:, sizes > 0] = np.add.reduceat(logs, starts[sizes > 0], 1)
    by_family: Floats = sums.reshape(len(logs), *features.sizes.shape) * features.scales
    return by_family


def fold_slots(slots: Indexes, size: int) -> Indexes:
    """For a table smaller than the features' own range."""
    return slots if size == 1 << SLOT_BITS else slots & (size - 1)


def distinct(slots: Indexes) -> Indexes:
    """Like np.unique, but several times faster."""
    ordered = np.sort(slots.astype(np.uint32))
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return ordered.compress(first).astype(np.intp)
