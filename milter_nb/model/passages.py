"""Find the passage of each message that reads most like spam.

Padding outweighs a spam in the score of the whole, but cannot change how the
spam itself reads. A running sum over the weights of a text's words and pairs
finds the passage. The model then scores it as a message of its own.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail.features import Layout
from milter_nb.model.bayes import Floats, Indexes

#: About 250 bytes. Shorter passages of good mail too often look like spam, and longer ones take in padding.
LENGTH = 45
_MOST_WEIGHT = 2.5  # of one word or pair, so that a few rare words do not make a passage
_PAIR_WEIGHT = 1.5  # a pair tells more about a passage than a word does
_WORTH_SCORING = 31.0  # a passage with a lower sum is hardly ever spam, and nearly all good mail has none higher
_QUOTE_MARK = ord(">")


def find(layout: Layout, wanted: NDArray[np.bool_], log_ratios: Callable[[Indexes], Floats]) -> dict[int, bytes]:
    """By place in the batch, for those of the `wanted` messages that have such a passage. It is folded text."""
    marks = layout.marks[: layout.count + 1]
    slots = layout.text_slots()
    if slots.shape[1] <= LENGTH:
        return {}
    weights = log_ratios(slots.ravel()).reshape(slots.shape)
    np.minimum(weights, _MOST_WEIGHT, out=weights)
    np.maximum(weights, -_MOST_WEIGHT, out=weights)
    weights[1] *= _PAIR_WEIGHT
    # A first look at the whole batch, which may run from one message into the next, rules out nearly all.
    sums = _running_sums(weights[0] + weights[1])
    if sums.max() < _WORTH_SCORING:
        return {}
    found = {}
    for index in np.flatnonzero(wanted).tolist():
        tokens = range(marks[index] + 1, marks[index + 1])
        if len(tokens) <= LENGTH or sums[tokens.start : tokens.stop - LENGTH + 1].max() < _WORTH_SCORING:
            continue
        if passage := _best(layout, tokens, weights[:, tokens.start : tokens.stop]):
            found[index] = passage
    return found


def _best(layout: Layout, tokens: range, weights: Floats) -> bytes | None:
    own = slice(tokens.start, tokens.stop)
    starts, ends = layout.tokens.starts[own], layout.tokens.ends[own]
    # The model counts a feature once however often it stands in a message.
    is_repeat = _repeats(layout.tokens.hashes[own])
    starts_repeated_pair = is_repeat & np.append(is_repeat[1:], False)
    sums = _running_sums(weights[0] * ~is_repeat + weights[1] * ~starts_repeated_pair)
    # Somebody who quotes a spam has not sent one.
    is_quote_mark = np.frombuffer(layout.words, np.uint8)[starts] == _QUOTE_MARK
    sums[_running_sums(is_quote_mark) > 0] = 0
    first = int(sums.argmax())
    return layout.words[starts[first] : ends[first + LENGTH - 1]] if sums[first] >= _WORTH_SCORING else None


def _repeats(hashes: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Whether each token also stands less than a passage before."""
    order = hashes.argsort(kind="stable")
    is_repeat = np.zeros(len(hashes), bool)
    is_repeat[order[1:]] = (np.diff(hashes[order]) == 0) & (np.diff(order) < LENGTH)
    return is_repeat


def _running_sums(values: Floats | NDArray[np.bool_]) -> Floats:
    """Of each run of LENGTH values."""
    totals = np.zeros(len(values) + 1)
    values.cumsum(dtype=float, out=totals[1:])
    sums: Floats = totals[LENGTH:] - totals[:-LENGTH]
    return sums
