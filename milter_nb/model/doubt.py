"""Find the presumed lessons that are probably in the wrong folder.

Each lesson is scored by plain counts of the others. Those that score like the
other class are doubted, but only about as many as the folders seem to hold.
A deliberate lesson is never doubted, nor is one that defends a sender, unless its source is mostly wrong.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from math import ceil
from typing import NamedTuple

import numpy as np

from milter_nb.mail import features
from milter_nb.mail.features import Features
from milter_nb.mail.origin import Source
from milter_nb.model import misfiling, plain_counts, suspects
from milter_nb.model.bayes import Floats
from milter_nb.model.lesson import Lesson
from milter_nb.model.order import Loader, in_order, steps
from milter_nb.model.plain_counts import Mask, PlainCounts

# A wrong label does far more harm than a right one does good, so a modest chance of being wrong is enough.
_HAM_CHANCE, _SPAM_CHANCE = 0.25, 0.3
# From a source that is mostly wrong, a lesson counts only if it scores no worse than this share of its class does.
_TYPICAL = 0.9
_MIN_LESSONS = 10  # of a class; fewer tell nothing
# If the shares of misfiled ham and spam add up to this, the classes cannot be told apart, so nothing is doubted.
_HOPELESS = 0.85
_MAX_SAMPLE_BYTES = 90 << 20  # of features, which is about what a full sample of ordinary mail has


class Reviewed(NamedTuple):
    """One step of lessons, ready to be counted."""

    lessons: Sequence[Lesson]
    features: Features
    sources: list[Source]
    doubted: Mask


class _Step(NamedTuple):
    features: Features
    sources: list[Source]
    is_spam: Mask
    is_presumed: Mask
    #: It is a guess, or comes from an account or a folder that is mostly wrong.
    is_suspect: Mask
    is_guess: Mask


class _Group(NamedTuple):
    """Presumed lessons that share a cutoff."""

    spam: bool
    suspect: bool

    def members(self, step: _Step) -> Mask:
        found: Mask = step.is_presumed & (step.is_spam == self.spam) & (step.is_suspect == self.suspect)
        return found

    def turned(self, log_odds: Floats) -> Floats:
        """So that higher means more like the other class."""
        return -log_odds if self.spam else log_odds


def review(lessons: Sequence[Lesson], load: Loader) -> Iterator[Reviewed]:
    """All lessons in the order of learning. In a large store, an even sample of them checks the rest."""
    suspect = suspects.mostly_wrong(lessons, load)

    def read(chosen: Sequence[Lesson]) -> _Step:
        extracts = load(chosen)
        found = features.rich(extracts)
        return _Step(
            found._replace(slots=found.slots.astype(np.int32)),  # half the memory, as the sample is kept
            [extract.source() for extract in extracts],
            np.array([lesson.spam for lesson in chosen], bool),
            np.array([not each.deliberate if each.identity in suspect else each.may_be_doubted for each in chosen]),
            np.array([bool(lesson.guessed) or lesson.identity in suspect for lesson in chosen]),
            np.array([lesson.guessed and lesson.may_be_doubted for lesson in chosen], bool),
        )

    ordered = list(steps(in_order(lessons)))
    stride, sampled = _even_sample(ordered, read)
    sample = _Panel(sampled)
    for number, chosen in enumerate(ordered):
        if number % stride == 0:
            step, doubted = sample.steps[number // stride], sample.doubted[number // stride]
        else:
            step = read(chosen)
            doubted = sample.doubts_about(step)
        yield Reviewed(chosen, step.features, step.sources, doubted)


def _even_sample(ordered: list[Sequence[Lesson]], read: Callable[[Sequence[Lesson]], _Step]) -> tuple[int, list[_Step]]:
    """A stride, and the steps at its multiples. Whenever they outgrow their memory, every other one is let go."""
    stride = max(1, ceil(sum(map(len, ordered)) / plain_counts.MAX_LESSONS))
    sample: list[_Step] = []
    while (number := len(sample) * stride) < len(ordered):
        sample.append(read(ordered[number]))
        while len(sample) > 1 and sum(step.features.slots.nbytes for step in sample) > _MAX_SAMPLE_BYTES:
            stride, sample = 2 * stride, sample[::2]
    return stride, sample


def doubted_among(lessons: Sequence[Lesson], load: Loader) -> list[Lesson]:
    return [lesson for step in review(lessons, load) for lesson in compress(step.lessons, step.doubted)]


class _Panel:
    """Lessons that check each other. Those doubted in a first round have no say in the second."""

    def __init__(self, sample: list[_Step]) -> None:
        self.steps, self.counts = sample, PlainCounts()
        self.cutoffs: dict[_Group, float] = {}
        self.doubted: list[Mask] = []
        if not sample:
            return
        counted = [~step.is_suspect for step in sample]
        for step, chosen in zip(sample, counted, strict=True):
            self.counts.add(step.features, step.is_spam, chosen)
        self._round(counted)
        if any(doubted.any() for doubted in self.doubted):
            for step, chosen, doubted in zip(sample, counted, self.doubted, strict=True):
                if doubted.any():
                    self.counts.remove(step.features, step.is_spam, chosen & doubted)
                    chosen &= ~doubted
            self._round(counted)

    def doubts_about(self, step: _Step) -> Mask:
        """For a step that is not in the sample."""
        nobody = np.zeros_like(step.is_spam)
        if not self.cutoffs:
            return step.is_guess
        return self._past_cutoffs(step, self.counts.log_odds(step.features, step.is_spam, nobody))

    def _round(self, counted: list[Mask]) -> None:
        scores = [
            self.counts.log_odds(step.features, step.is_spam, chosen)
            for step, chosen in zip(self.steps, counted, strict=True)
        ]
        self.cutoffs = self._find_cutoffs(np.concatenate(scores), np.concatenate(counted))
        self.doubted = list(map(self._past_cutoffs, self.steps, scores))

    def _find_cutoffs(self, log_odds: Floats, counted: Mask) -> dict[_Group, float]:
        is_spam = np.concatenate([step.is_spam for step in self.steps])
        ham, spam = log_odds[counted & ~is_spam], log_odds[counted & is_spam]
        if min(len(ham), len(spam)) < _MIN_LESSONS:
            return {}
        if misfiling.estimate(ham, spam) / len(ham) + misfiling.estimate(-spam, -ham) / len(spam) > _HOPELESS:
            return {}
        cutoffs = {}
        for group in (_Group(spam, suspect) for spam in (False, True) for suspect in (False, True)):
            own = group.turned(log_odds[np.concatenate([group.members(step) for step in self.steps])])
            same, other = (-spam, -ham) if group.spam else (ham, spam)
            if len(own) and group.suspect:
                cutoffs[group] = misfiling.quantile(np.sort(same), _TYPICAL)
            elif len(own):
                cutoffs[group] = misfiling.cutoff(own, other, _SPAM_CHANCE if group.spam else _HAM_CHANCE)
        return {group: cutoff for group, cutoff in cutoffs.items() if np.isfinite(cutoff)}

    def _past_cutoffs(self, step: _Step, log_odds: Floats) -> Mask:
        doubted = np.zeros_like(step.is_spam) if self.cutoffs else step.is_guess.copy()
        for group, cutoff in self.cutoffs.items():
            doubted |= group.members(step) & (group.turned(log_odds) >= cutoff)
        return doubted
