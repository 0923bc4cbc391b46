"""One account's adjustment to the site's model.

It is a second, sparse naive Bayes model of the account's own lessons, each
weighted by what the site's model left to learn. Its evidence is added to the
site's.
"""

from collections.abc import Mapping, Sequence
from math import exp, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail import features
from milter_nb.mail.features import Features
from milter_nb.model.bayes import Counts, Floats, distinct, evidence
from milter_nb.model.fit import Loader, grained, in_order, need, steps
from milter_nb.model.lesson import Lesson

#: At 6 bytes a feature, 2,000 accounts take under 400 MB.
MAX_FEATURES = 32_000
#: The newest of each class, so that one account's recompile stays a fraction of a second.
MAX_LESSONS = 3_000
_ALPHA = 0.3
_SURE = 6.0


class Adjustment(NamedTuple):
    slots: NDArray[np.uint32]
    ratios: NDArray[np.float16]
    #: Evidence between these two is ignored. With few ham of its own, an account's model
    #: finds all mail a little like its spam, and the reverse.
    slack: tuple[float, float]

    def logs(self, found: Features) -> Floats:
        """The log-likelihood ratio of each of the features."""
        if not len(self.slots):
            return np.zeros(len(found.slots))
        wanted = found.slots.astype(np.uint32)
        places = self.slots.searchsorted(wanted)
        return np.where(
            self.slots.take(places, mode="clip") == wanted,
            self.ratios.take(places, mode="clip"),
            np.float32(0),
        )

    def apply(self, found: Features, site: float) -> float:
        """One message's log-odds for this account, given the site's."""
        own = float(evidence(found, self.logs(found)[None])[0, 0])
        own -= min(max(own, self.slack[0]), self.slack[1])
        # However sure other people's lessons have made the site, strong evidence of one's own prevails.
        excess = site - min(max(site, -_SURE), _SURE) if own * site < 0 else 0.0
        return site + own - excess * (1 - exp(-abs(own) / _SURE))


class Tailor:
    """Compiles adjustments, one after another, in one reused table."""

    def __init__(self, load: Loader) -> None:
        self.load = load
        self.counts = Counts(2, _ALPHA, "<f4")

    def adjustment(self, lessons: Sequence[Lesson], site: Mapping[bytes, float]) -> Adjustment:
        """`site` has the site's held-out log-odds for each lesson."""
        newest = sorted(lessons, key=lambda lesson: (-lesson.date, lesson.identity))
        ham, spam = ([x for x in newest if x.spam == side][:MAX_LESSONS] for side in (False, True))
        counts, touched = self.counts, [np.zeros(0, np.intp)]
        for step in steps(in_order(ham + spam)):
            found = features.rich(self.load(step))
            labels = np.array([lesson.spam for lesson in step], np.intp)
            scores = evidence(found, counts.log_ratios(found.slots))[0] + [site[x.identity] for x in step]
            weights = grained(need(np.where(labels, scores, -scores), labels))
            counts.add(found, labels, weights)
            touched.append(found.slots[np.repeat(weights > 0, found.sizes.sum(1))])
        slots = distinct(np.concatenate(touched))
        ratios = counts.log_ratios(slots)[0]
        use = np.abs(ratios) * counts.table.take(slots, 1).sum(0)
        kept = np.sort(np.argsort(-use, kind="stable")[:MAX_FEATURES])
        counts.put(slots, np.zeros((2, len(slots)), np.float32))
        return Adjustment(slots[kept].astype("<u4"), ratios[kept].astype("<f2"), _slack(len(ham), len(spam)))


def _slack(ham: int, spam: int) -> tuple[float, float]:
    return -3 / (1 + spam / 50), 5 / (1 + ham / 20) + max(0, log((spam + 1) / (3 * ham + 20)))
