"""Lessons to counts, by the adaptive method: each counts by how much the model so far has to learn from it."""

from collections.abc import Sequence

import numpy as np

from milter_nb.mail.extract import Extract
from milter_nb.mail.features import SLOT_BITS, Features
from milter_nb.model import categories, origin, starter
from milter_nb.model.bayes import Counts, Floats, Indexes, evidence
from milter_nb.model.compiled import Model
from milter_nb.model.doubt import Reviewed
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.recipe import Facts
from milter_nb.model.reputation import Reputation

# A lesson that the model gets right by this margin of log-odds counts half. Ham is held to the wider one.
_HAM_MARGIN, _SPAM_MARGIN = 11.0, 7.0
# How slowly the weight falls around the margin. A sharper fall lets the odd wrong label decide more.
_SOFTNESS = 4.0
# Weights are multiples of this, so that sums are exact and taking one back leaves no trace.
_WEIGHT_STEP = 1 / 32
_LEAST_WEIGHT = 6 * _WEIGHT_STEP  # below it, most lessons would be rounded down to nothing
# Defended ham must prevail however many have junked its sender: by these log-odds, in at most so many more turns.
_ROOM_FOR_DEFENDED, _MOST_TURNS = 5.0, 8


def scores_in(table: Counts, found: Features, head_start: Floats) -> Floats:
    """By class and lesson, as log-odds over the first class. `head_start` is what is known without the table."""
    scores = np.zeros((len(table.messages), len(found.sizes)))
    scores[1:] = evidence(found, table.log_ratios(found.slots)) + head_start
    return scores


def needed(scores: Floats, labels: Indexes, is_spam: Indexes, full_weights: Floats | float = 1.0) -> Floats:
    """From its full weight for a lesson that the scores get wrong, to nothing for one that they are sure of."""
    own_class, rivals = (labels, np.arange(len(labels))), scores.copy()
    rivals[own_class] = -np.inf
    wanting = np.where(is_spam, _SPAM_MARGIN, _HAM_MARGIN) - (scores[own_class] - rivals.max(0))
    return _rounded_down(full_weights * (0.5 + 0.5 * np.tanh(wanting / (2 * _SOFTNESS))))


def _rounded_down(weights: Floats) -> Floats:
    return weights - weights % _WEIGHT_STEP


def _share(lesson: Lesson) -> float:
    """A small share would be rounded down to nothing, so a few of such lessons get it all instead."""
    if lesson.share >= _LEAST_WEIGHT:
        return lesson.share
    return _LEAST_WEIGHT * (lesson.identity[-1] < 256 * lesson.share / _LEAST_WEIGHT)


class Fit:
    """The counts behind a model: the verdict's table, then the categories' if there are any."""

    model_type = Model
    count_type = "<f4"

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.recipe = recipe = facts.recipe
        self.tables = [Counts(2, recipe.alpha, self.count_type, SLOT_BITS)]
        if recipe.categories:
            self.tables.append(Counts(len(recipe.classes), recipe.alpha, self.count_type, categories.BITS))
        self.reputation = Reputation()
        #: As of the last full compile; see certainty.Witnesses.
        self.established = np.zeros(1 << SLOT_BITS >> 3, np.uint8)

    def unreviewed(self, lessons: Sequence[Lesson], extracts: Sequence[Extract]) -> Reviewed:
        """One step of lessons, of which none is doubted."""
        sources = [extract.source() for extract in extracts]
        return Reviewed(lessons, self.model_type.features_of(extracts), sources, np.zeros(len(lessons), bool))

    def teach(self, step: Reviewed) -> list[Taught]:
        """Count one step of lessons. A doubted one is scored and recorded, but has no weight."""
        lessons = step.lessons
        found = step.features._replace(scales=step.features.scales * starter.family_weights(self.facts))
        spam = np.array([lesson.spam for lesson in lessons], np.intp)
        kinds, is_doubted = categories.classes_of(self.recipe, lessons), step.doubted.astype(np.intp)
        full_weights = np.where(is_doubted, 0.0, self._full_weights(lessons, spam))
        held_out, weights = self._count(self.tables[0], found, spam, spam, full_weights)
        if any(is_defended := [lesson.defended for lesson in lessons]):
            weights = weights + self._insist(found, np.where(is_defended, full_weights, 0.0))
        kind_weights: Floats = np.zeros(len(lessons))
        if self.recipe.categories:
            _, kind_weights = self._count(self.tables[1], found, kinds, spam, full_weights)
        for lesson, source, doubted in zip(lessons, step.sources, step.doubted.tolist(), strict=True):
            if self.recipe.origin and not doubted:
                self.reputation.add(origin.keys_of(source), lesson.spam)
        self._tally(spam, 1)
        columns = [column.tolist() for column in (spam, weights, kinds, kind_weights, held_out, is_doubted)]
        return list(map(Taught, [lesson.identity for lesson in lessons], *columns))

    def take_back(self, taught: Sequence[Taught], extracts: Sequence[Extract]) -> Indexes:
        """Returns the slots that this touches."""
        found, spam = self.model_type.features_of(extracts), np.array([each.spam for each in taught], np.intp)
        self.tables[0].add(found, spam, np.array([-lesson.weight for lesson in taught]))
        if self.recipe.categories:
            kinds = np.array([lesson.kind for lesson in taught], np.intp)
            self.tables[1].add(found, kinds, np.array([-lesson.kind_weight for lesson in taught]))
        for lesson, extract in zip(taught, extracts, strict=True):
            if self.recipe.origin and not lesson.doubted:
                self.reputation.take_back(origin.keys_of(extract.source()), bool(lesson.spam))
        self._tally(spam, -1)
        return found.slots

    def summary(self) -> Facts:
        return self.facts._replace(messages=tuple(tuple(table.messages.tolist()) for table in self.tables))

    def model(self) -> Model:
        return self.model_type(self.summary(), self.tables, self.reputation, self.established)

    def _count(
        self, table: Counts, found: Features, labels: Indexes, spam: Indexes, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Learn a step. Returns the second class's log-odds before it, and the weights given."""
        priors = self.model_type.prior_ratios(self.recipe, table.messages) * table.messages.all()
        scores = scores_in(table, found, priors[:, None])
        weights = self._needed(scores, labels, spam, weights)
        table.add(found, labels, weights)
        return scores[1], weights

    def _full_weights(self, lessons: Sequence[Lesson], spam: Indexes) -> Floats:
        """Counts above 1 would outgrow the smoothing, so that a word which the heavier class lacks told against it."""
        by_class = np.array([self.recipe.ham_weight, self.recipe.spam_weight], float)
        weights: Floats = np.maximum(by_class / by_class.max(), _LEAST_WEIGHT)[spam] * list(map(_share, lessons))
        return weights

    def _needed(self, scores: Floats, labels: Indexes, spam: Indexes, full_weights: Floats) -> Floats:
        return needed(scores, labels, spam, full_weights)

    def _insist(self, found: Features, full_weights: Floats) -> Floats:
        """Count defended ham again until it passes with room to spare. Returns the further weights."""
        table, added = self.tables[0], np.zeros(len(full_weights))
        for _ in range(_MOST_TURNS):
            is_wanting = evidence(found, table.log_ratios(found.slots))[0] > -_ROOM_FOR_DEFENDED
            weights = _rounded_down(full_weights * is_wanting)
            table.add(found, np.zeros(len(weights), np.intp), weights)
            added += weights
        return added

    def _tally(self, spam: Indexes, sign: int) -> None:
        facts, count = self.facts, int(spam.sum())
        self.facts = facts._replace(spam=facts.spam + sign * count, ham=facts.ham + sign * (len(spam) - count))
