"""The figures of an evaluation, ready for JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from milter_nb.config.settings import ClassWeights, Limits
from milter_nb.evaluation import statistics
from milter_nb.evaluation.holdout import Run, Scored
from milter_nb.model.bayes import Floats


def by_side(scored: Sequence[Scored], measure: str = "score") -> tuple[Floats, Floats]:
    """The ham's, and the spam's."""
    values = np.array([getattr(row.verdict, measure) for row in scored])
    spam = np.array([row.lesson.spam for row in scored], bool)
    return values[~spam], values[spam]


def rate(count: int, total: int) -> dict[str, Any]:
    return {"count": count, "of": total, "rate": count / total, "interval": statistics.interval(count, total)}


def errors_at(ham: Floats, spam: Floats, threshold: float) -> dict[str, Any]:
    return {
        "threshold": threshold,
        "ham_lost": rate(int((ham >= threshold).sum()), len(ham)),
        "spam_missed": rate(int((spam < threshold).sum()), len(spam)),
    }


def weighted_loss(run: Run, weights: ClassWeights) -> float:
    return statistics.log_loss(*by_side(run.scored, "log_odds"), weights.ham, weights.spam)


def summarize(run: Run, limits: Limits, weights: ClassWeights) -> dict[str, Any]:
    ham, spam = by_side(run.scored)
    summary = {
        "method": run.method,
        "scored": {"spam": len(spam), "ham": len(ham)},
        "auc": statistics.auc(ham, spam),
        "log_loss": weighted_loss(run, weights),
        "class_weights": weights._asdict(),
        "thresholds": {name: errors_at(ham, spam, at) for name, at in limits._asdict().items() if at is not None},
    }
    if any(row.lesson.category for row in run.scored) and any(row.verdict.category for row in run.scored):
        summary["categories"] = _categories(run.scored)
    return summary


def _categories(scored: Sequence[Scored]) -> dict[str, Any]:
    truths = [row.lesson.category or ("spam" if row.lesson.spam else "ham") for row in scored]
    right = Counter(truth for truth, row in zip(truths, scored, strict=True) if row.verdict.category == truth)
    return {
        "accuracy": right.total() / len(scored),
        "recall": {name: rate(right[name], count) for name, count in sorted(Counter(truths).items())},
    }
