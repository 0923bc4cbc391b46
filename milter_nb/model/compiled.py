"""A model ready to score: one lookup and one sum for each feature."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milter_nb.mail import features
from milter_nb.mail.extract import Extract
from milter_nb.mail.features import Features
from milter_nb.model import gaussian, scale
from milter_nb.model.bayes import Counts, Floats, Indexes, evidence, fold_slots, log_priors
from milter_nb.model.recipe import Facts, Recipe


class Assessment(NamedTuple):
    features: Features
    log_odds: Floats
    categories: Sequence[str | None]


def featurize(recipe: Recipe, extracts: Sequence[Extract]) -> Features:
    return features.rich(extracts) if recipe.adaptive else features.plain(extracts)


def prior_ratios(recipe: Recipe, messages: Sequence[float] | Floats) -> Floats:
    """Each further class's log prior less the first's.

    The adaptive method takes every class that has lessons as equally likely,
    but for the class weights: how much spam people keep says nothing about how much arrives.
    """
    weights = np.asarray(messages, float)
    if recipe.adaptive:
        has_categories = len(weights) > 2
        is_spam = [False, True, *(spam for _, spam in recipe.categories if has_categories)]
        is_unused = (weights <= 0) & has_categories
        weights = np.where(is_unused, 0.0, np.where(is_spam, recipe.spam_weight, recipe.ham_weight))
    priors = log_priors(weights)
    return priors[1:] - float(priors[0])


class Model:
    """`tables` give log-likelihood ratios by class and slot: the verdict's, then the categories'.

    They are compiled arrays, or counts where a model is used too briefly to be worth compiling.
    """

    def __init__(self, facts: Facts, tables: Sequence[Floats | Counts]) -> None:
        self.facts, self.tables = facts, tables
        self.priors = [prior_ratios(facts.recipe, messages) for messages in facts.messages]
        self.moments = np.array(facts.moments)

    def assess(self, extracts: Sequence[Extract]) -> Assessment:
        found = featurize(self.facts.recipe, extracts)
        log_odds = self._ratios(found, 0)[0]
        if self.moments.size:
            log_odds += self.measured(extracts)
        if len(self.tables) == 1:
            return Assessment(found, log_odds, [None] * len(extracts))
        ratios, names = self._ratios(found, 1), self.facts.recipe.classes
        best = np.where(ratios.max(0) > 0, ratios.argmax(0) + 1, 0)
        return Assessment(found, log_odds, [names[index] for index in best])

    def measured(self, extracts: Sequence[Extract]) -> Floats:
        """The Gaussian part's share of the log-odds."""
        return self.facts.recipe.gaussian_weight * gaussian.spam_evidence(self.moments, gaussian.measures(extracts))

    def points(self, log_odds: float) -> float:
        return scale.points(self.facts.recipe, self.facts.tag_point, log_odds)

    def log_ratios(self, index: int, slots: Indexes) -> Floats:
        table = self.tables[index]
        if isinstance(table, Counts):
            ratios = table.log_ratios(slots)
        else:
            ratios = table.take(fold_slots(slots, table.shape[1]), 1)
        if index == 0 and self.facts.lean:
            ratios += np.float32(self.facts.lean) * (ratios != 0)
        return ratios

    def _ratios(self, found: Features, index: int) -> Floats:
        return evidence(found, self.log_ratios(index, found.slots)) + self.priors[index][:, None]
