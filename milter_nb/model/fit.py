"""Lessons to counts.

The textbook method counts every lesson once. The adaptive method leaves out
the doubted lessons, and counts each of the others by how much the model so far
has to learn from it.
"""

from collections.abc import Sequence

import numpy as np

from milter_nb.mail.extract import Extract
from milter_nb.mail.features import SLOT_BITS, Features
from milter_nb.model import origin, starter
from milter_nb.model.bayes import Counts, Floats, Indexes, evidence
from milter_nb.model.compiled import Model, featurize, prior_ratios
from milter_nb.model.doubt import Reviewed
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.recipe import Facts, Recipe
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
_CATEGORY_BITS = 20  # a quarter of the verdict's slots, since there is a row for each category


def need(margins: Floats, is_spam: Indexes) -> Floats:
    """From 1 for a lesson that the model gets wrong to 0 for one that it is sure of."""
    wanted = np.where(is_spam, _SPAM_MARGIN, _HAM_MARGIN)
    weights: Floats = 0.5 + 0.5 * np.tanh((wanted - margins) / (2 * _SOFTNESS))
    return weights


def rounded_down(weights: Floats) -> Floats:
    return weights - weights % _WEIGHT_STEP


def _share(lesson: Lesson) -> float:
    """A small share would be rounded down to nothing, so a few of such lessons get it all instead."""
    if lesson.share >= _LEAST_WEIGHT:
        return lesson.share
    return _LEAST_WEIGHT * (lesson.identity[-1] < 256 * lesson.share / _LEAST_WEIGHT)


def _class_weights(recipe: Recipe) -> Floats:
    """What a ham and a spam count for at most."""
    weights = np.array([recipe.ham_weight, recipe.spam_weight], float)
    # Adaptive counts above 1 would outgrow the smoothing, so that a word which the heavier class lacks told against it.
    return np.maximum(weights / weights.max(), _LEAST_WEIGHT) if recipe.adaptive else weights


class Fit:
    """The counts behind a model: the verdict's table, then the categories' if there are any."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.recipe = recipe = facts.recipe
        dtype = "<f4" if recipe.adaptive else "<f8"
        self.tables = [Counts(2, recipe.alpha, dtype, SLOT_BITS)]
        if recipe.categories:
            self.tables.append(Counts(len(recipe.classes), recipe.alpha, dtype, _CATEGORY_BITS))
        self.reputation = Reputation()
        #: As of the last full compile; see certainty.Witnesses.
        self.established = np.zeros(1 << SLOT_BITS >> 3, np.uint8)
        self._classes = {name: index for index, name in enumerate(recipe.classes)}

    def teach(self, step: Reviewed) -> list[Taught]:
        """Count one step of lessons. A doubted one is scored and recorded, but has no weight."""
        lessons, found = step.lessons, starter.evened(step.features, self.facts)
        spam = np.array([lesson.spam for lesson in lessons], np.intp)
        kinds = np.array([self._classes.get(lesson.category or "", lesson.spam) for lesson in lessons], np.intp)
        is_doubted = step.doubted.astype(np.intp)
        full_weights = np.where(is_doubted, 0.0, _class_weights(self.recipe)[spam])
        if self.recipe.adaptive:
            full_weights *= list(map(_share, lessons))
        held_out, weights = self._count(self.tables[0], found, spam, spam, full_weights)
        if self.recipe.adaptive and any(lesson.defended for lesson in lessons):
            weights += self._insist(found, np.where([lesson.defended for lesson in lessons], full_weights, 0.0))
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
        found, spam = featurize(self.recipe, extracts), np.array([lesson.spam for lesson in taught], np.intp)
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
        return Model(self.summary(), self.tables, self.reputation, self.established)

    def _count(
        self, table: Counts, found: Features, labels: Indexes, spam: Indexes, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Learn a step. Returns the second class's log-odds before it, and the weights given."""
        scores = np.zeros((len(table.messages), len(labels)))
        scores[1:] = evidence(found, table.log_ratios(found.slots))
        if table.messages.all():
            scores[1:] += prior_ratios(self.recipe, table.messages)[:, None]
        held_out = scores[1].copy()
        if self.recipe.adaptive:
            own_class = labels, np.arange(len(labels))
            own_scores = scores[own_class]
            scores[own_class] = -np.inf
            weights = rounded_down(weights * need(own_scores - scores.max(0), spam))
        table.add(found, labels, weights)
        return held_out, weights

    def _insist(self, found: Features, full_weights: Floats) -> Floats:
        """Count defended ham again until it passes with room to spare. Returns the further weights."""
        table, added = self.tables[0], np.zeros(len(full_weights))
        for _ in range(_MOST_TURNS):
            is_wanting = evidence(found, table.log_ratios(found.slots))[0] > -_ROOM_FOR_DEFENDED
            weights = rounded_down(full_weights * is_wanting)
            table.add(found, np.zeros(len(weights), np.intp), weights)
            added += weights
        return added

    def _tally(self, spam: Indexes, sign: int) -> None:
        facts, count = self.facts, int(spam.sum())
        self.facts = facts._replace(spam=facts.spam + sign * count, ham=facts.ham + sign * (len(spam) - count))


def unreviewed(recipe: Recipe, lessons: Sequence[Lesson], extracts: Sequence[Extract]) -> Reviewed:
    """One step of lessons, of which none is doubted."""
    sources = [extract.source() for extract in extracts]
    return Reviewed(lessons, featurize(recipe, extracts), sources, np.zeros(len(lessons), bool))
