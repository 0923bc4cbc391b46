"""Rates with exact confidence bounds, AUC and log-loss."""

from math import ceil, log, log1p

import numpy as np

from milter_nb.model.bayes import Floats


def at_most(errors: int, trials: int, rate: float) -> float:
    """The chance of no more than `errors` in `trials`."""
    counts = np.arange(1, errors + 1)
    ways = np.concatenate(([0.0], np.log((trials - counts + 1) / counts).cumsum()))
    return float(np.exp(ways + np.arange(errors + 1) * (log(rate) - log1p(-rate)) + trials * log1p(-rate)).sum())


def upper_bound(errors: int, trials: int, risk: float) -> float:
    """The highest rate that would give so few errors with a chance of `risk` (Clopper and Pearson)."""
    if errors >= trials:
        return 1.0
    low, high = errors / trials, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if at_most(errors, trials, middle) > risk else (low, middle)
    return high


def interval(errors: int, trials: int) -> tuple[float, float]:
    """95%, two-sided."""
    return 1 - upper_bound(trials - errors, trials, 0.025), upper_bound(errors, trials, 0.025)


def trials_needed(rate: float, risk: float) -> int:
    """How many, all without an error, show that the true rate is under `rate`."""
    return ceil(log(risk) / log1p(-rate))


def auc(ham: Floats, spam: Floats) -> float:
    """The chance that a spam outranks a ham; a tie counts half."""
    ham = np.sort(ham)
    return float((ham.searchsorted(spam, "left") + ham.searchsorted(spam, "right")).mean() / 2 / len(ham))


def log_loss(ham: Floats, spam: Floats, ham_weight: float = 1, spam_weight: float = 1) -> float:
    """From log-odds, in nats a message."""
    total = ham_weight * np.logaddexp(0, ham).sum() + spam_weight * np.logaddexp(0, -spam).sum()
    return float(total / (ham_weight * len(ham) + spam_weight * len(spam)))
