"""The textbook method: every word of the body and every lesson counts once, and no lesson is doubted."""

from collections.abc import Callable, Iterable, Sequence
from math import copysign, sqrt

import numpy as np

from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.mail.families import Clue, Place
from milter_nb.mail.features import Features
from milter_nb.mail.folding import fold
from milter_nb.mail.origin import Source
from milter_nb.mail.tokens import tokenize
from milter_nb.model import gaussian, scale
from milter_nb.model.bayes import Floats, Indexes, log_priors
from milter_nb.model.compiled import Assessment, Model
from milter_nb.model.fit import Fit
from milter_nb.model.full_fit import Background
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.misfiling import quantile
from milter_nb.model.order import Loader, in_order, steps
from milter_nb.model.recipe import Facts, Recipe

# The tag point is a base, a part of the worst of the ham, and a part of the mildest of the spam.
_BASE, _HAM_PART, _SPAM_PART = 1.15, 0.45, 0.3
_WORST_HAM, _MILDEST_SPAM = 0.99, 0.1
_CAUTION = 30  # over the root of the number of ham, since few lessons say little about unusual ham
_LOWEST = 1.0


class TextbookModel(Model):
    @staticmethod
    def features_of(extracts: Sequence[Extract]) -> Features:
        return features.plain(extracts)

    @staticmethod
    def _log_priors(recipe: Recipe, messages: Floats) -> Floats:
        return log_priors(messages)

    def assess(self, extracts: Sequence[Extract]) -> Assessment:
        found = self.features_of(extracts)
        log_odds, by_family = self._whole(extracts, found)
        return Assessment(found, log_odds, self._categories(found), {}, by_family)

    def is_certain(self, extract: Extract, source: Source, found: Features) -> bool:
        return True

    def points(self, log_odds: float) -> float:
        return scale.TAG + _strength(log_odds) - self.facts.tag_point

    def clues_in(self, extract: Extract) -> Iterable[Clue]:
        text = fold(extract.text)
        starts, ends, _ = tokenize(text, punctuation=False)
        return [Clue(Place.TEXT, text[start:end].decode()) for start, end in zip(starts, ends, strict=True)]


class TextbookFit(Fit):
    model_type = TextbookModel
    count_type = "<f8"

    def _full_weights(self, lessons: Sequence[Lesson], spam: Indexes) -> Floats:
        return np.where(spam, self.recipe.spam_weight, self.recipe.ham_weight)

    def _needed(self, scores: Floats, labels: Indexes, spam: Indexes, full_weights: Floats) -> Floats:
        return full_weights

    def _insist(self, found: Features, full_weights: Floats) -> Floats:
        return np.zeros(len(full_weights))


def fit_all(
    recipe: Recipe,
    lessons: Sequence[Lesson],
    load: Loader,
    background: Background,
    progress: Callable[[int], object] = lambda _: None,
) -> tuple[Fit, list[Taught]]:
    fit, ordered, taught = TextbookFit(Facts(recipe)), in_order(lessons), []
    for step in steps(ordered):
        taught += fit.teach(fit.unreviewed(step, load(step)))
        progress(len(step))
    facts, held_out = gaussian.learn(fit.facts, ordered, taught, load)
    is_spam = np.array([lesson.spam for lesson in ordered], bool)
    fit.facts = facts._replace(tag_point=_tag_point(held_out[~is_spam], held_out[is_spam]))
    return fit, taught


def _strength(log_odds: float) -> float:
    """They grow with a message's length. Half their root is near the adaptive scale."""
    return copysign(sqrt(abs(log_odds)) / 2, log_odds)


def _tag_point(ham: Floats, spam: Floats) -> float:
    """Each has held-out log-odds, in the order of learning."""
    point = _BASE + _CAUTION / sqrt(max(1, len(ham)))
    if len(ham) and len(spam):
        point += _HAM_PART * _mature(ham, _WORST_HAM) + _SPAM_PART * _mature(spam, _MILDEST_SPAM)
    return max(point, _LOWEST)


def _mature(log_odds: Floats, share: float) -> float:
    """A quantile that leaves out the first quarter, which a barely trained model scored."""
    return quantile(np.sort(list(map(_strength, log_odds[len(log_odds) // 4 :].tolist()))), share)
