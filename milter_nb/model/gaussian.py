"""Gaussian naive Bayes over numeric measures of a message."""

from collections.abc import Sequence

import numpy as np

from milter_nb.mail.extract import Extract
from milter_nb.mail.families import Clue, Place
from milter_nb.model.bayes import Floats, Indexes
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.order import Loader, steps
from milter_nb.model.recipe import Facts

CLUE = Clue(Place.MEASURES, "size, links, capitals and the like")
#: Keeps a measure that never varied in one class, such as hidden text in ham, from being decisive.
SMOOTHING = 1e-2
#: The most that these few correlated measures may say, before their weight.
MAX_EVIDENCE = 5.0
_CAPITALS, _DIGITS = bytes(range(65, 91)), b"0123456789"


def measures(extracts: Sequence[Extract]) -> Floats:
    """Logs of three counts and roots of five shares, which are nearer to normal than the raw figures."""
    counts = [(len(e.text), len(e.links.splitlines()), e.images) for e in extracts]
    shares = [
        (
            _share(e.text, _CAPITALS),
            _share(e.text, _DIGITS),
            _share(e.text, b"!"),
            e.hidden / (e.hidden + len(e.text) + 1),
            _share(e.subject, _CAPITALS),
        )
        for e in extracts
    ]
    return np.hstack((np.log1p(counts), 5 * np.sqrt(shares)))


def _share(text: bytes, wanted: bytes) -> float:
    return 1 - len(text.translate(None, wanted)) / len(text) if text else 0.0


def fit(values: Floats, labels: Indexes, classes: int, smoothing: float = SMOOTHING) -> Floats:
    """Means and variances by class and measure. Every class needs a row of `values`."""
    groups = [values[labels == label] for label in range(classes)]
    floor = smoothing * values.var(0).max() or smoothing
    return np.array([[group.mean(0) for group in groups], [group.var(0) + floor for group in groups]])


def log_densities(moments: Floats, values: Floats) -> Floats:
    """By message and class."""
    means, variances = moments
    logs: Floats = -0.5 * (np.log(2 * np.pi * variances) + (values[:, None] - means) ** 2 / variances).sum(2)
    return logs


def log_odds(facts: Facts, values: Floats) -> Floats:
    """This part's share of each message's."""
    logs = log_densities(np.array(facts.moments), values)
    share: Floats = facts.recipe.gaussian_weight * np.clip(logs[:, 1] - logs[:, 0], -MAX_EVIDENCE, MAX_EVIDENCE)
    return share


def learn(facts: Facts, lessons: Sequence[Lesson], taught: Sequence[Taught], load: Loader) -> tuple[Facts, Floats]:
    """The facts with this part, if the recipe has it, and each lesson's held-out log-odds with its share."""
    held_out = np.array([lesson.held_out for lesson in taught])
    labels = np.array([lesson.spam for lesson in taught], np.intp)
    is_trusted = np.array([not lesson.doubted for lesson in taught], bool)
    if not facts.recipe.gaussian_weight or len(set(labels[is_trusted])) < 2:
        return facts, held_out
    values = np.vstack([measures(load(step)) for step in steps(lessons)])
    facts = facts._replace(moments=fit(values[is_trusted], labels[is_trusted], 2).tolist())
    return facts, held_out + log_odds(facts, values)
