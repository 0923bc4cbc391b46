"""One account's adjustment to the site's model.

It is a second, sparse naive Bayes model of the account's own lessons, each
weighted by what the site's model left to learn. Its evidence is added to the
site's.
"""

from collections.abc import Sequence
from math import exp, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail import features
from milter_nb.mail.features import Features
from milter_nb.model.bayes import Counts, Floats, evidence
from milter_nb.model.fit import needed, scores_in
from milter_nb.model.lesson import HeldOut
from milter_nb.model.order import Loader, in_order, steps

#: At 6 bytes a feature, 2,000 accounts take under 400 MB.
MAX_FEATURES = 32_000
#: The newest of each class, so that one account's recompile stays a fraction of a second.
MAX_LESSONS = 3_000
#: With lessons of one class alone, naive Bayes has nothing to compare. This many of the other are enough.
CONTRAST = 20
_ALPHA = 0.3  # more than the site's, since one account's few lessons say less about a word
_SURE = 6.0  # log-odds from the tag point, past which the site's certainty yields to the account's own evidence


class Adjustment(NamedTuple):
    slots: NDArray[np.uint32]
    ratios: NDArray[np.float16]
    #: Evidence between these two is ignored. With few ham of its own, an account's model
    #: finds all mail a little like its spam, and the reverse.
    ignored: tuple[float, float]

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

    def apply(self, found: Features, site: float, tag_point: float) -> float:
        """One message's log-odds for this account, given the site's."""
        own = float(evidence(found, self.logs(found)[None])[0, 0])
        low, high = self.ignored
        own -= min(max(own, low), high)
        # However sure other people's lessons have made the site, strong evidence of one's own prevails.
        beyond_tag = site - tag_point
        excess = beyond_tag - min(max(beyond_tag, -_SURE), _SURE) if own * beyond_tag < 0 else 0.0
        return site + own - excess * (1 - exp(-abs(own) / _SURE))


class PersonalFitter:
    """Compiles adjustments, one after another, in one reused table."""

    def __init__(self, load: Loader, contrast: Sequence[HeldOut]) -> None:
        """`contrast` has CONTRAST of the site's lessons of each class. They stand in where an account has fewer."""
        self.load, self.contrast = load, contrast
        self.counts = Counts(2, _ALPHA, "<f4")

    def adjustment(self, own: Sequence[HeldOut]) -> Adjustment:
        site = {lesson.identity: log_odds for lesson, log_odds in (*self.contrast, *own)}
        newest = sorted((each.lesson for each in own), key=lambda lesson: (-lesson.date, lesson.identity))
        ham, spam = ([lesson for lesson in newest if lesson.spam == side][:MAX_LESSONS] for side in (False, True))
        lessons, identities = ham + spam, {lesson.identity for lesson in newest}
        for side, count in ((False, len(ham)), (True, len(spam))):
            in_class = [lesson for lesson, _ in self.contrast if lesson.spam == side]
            lessons += [lesson for lesson in in_class if lesson.identity not in identities][count:]
        counts = self.counts
        for step in steps(in_order(lessons)):
            found = features.rich(self.load(step))
            labels = np.array([lesson.spam for lesson in step], np.intp)
            scores = scores_in(counts, found, np.array([site[lesson.identity] for lesson in step]))
            counts.add(found, labels, needed(scores, labels, labels))
        slots = counts.seen.nonzero()[0]
        ratios = counts.log_ratios(slots)[0]
        use = np.abs(ratios) * counts.at(slots).sum(0)
        kept = np.sort(np.argsort(-use, kind="stable")[:MAX_FEATURES])
        counts.put(slots, np.zeros((2, len(slots)), np.float32))
        return Adjustment(slots[kept].astype("<u4"), ratios[kept].astype("<f2"), _ignored_range(len(ham), len(spam)))


def _ignored_range(ham: int, spam: int) -> tuple[float, float]:
    """It narrows as the account's lessons grow, and is wider towards spam, above all where ham is scarce."""
    return -3 / (1 + spam / 50), 5 / (1 + ham / 20) + max(0, log((spam + 1) / (3 * ham + 20)))
