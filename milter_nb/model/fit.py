"""Lessons to counts.

The textbook method counts every lesson once. The adaptive method counts a
lesson by how much the model so far has to learn from it, so the order matters
and `in_order` fixes one that depends on the lessons alone.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from milter_nb.mail.extract import Extract
from milter_nb.mail.features import BATCH, SLOT_BITS, Features
from milter_nb.model import gaussian, scale
from milter_nb.model.bayes import Counts, Floats, Indexes, evidence
from milter_nb.model.compiled import Model, featurize, prior_ratios
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.recipe import Facts, Recipe

Loader = Callable[[Sequence[Lesson]], list[Extract]]

# A lesson that the model gets right by this margin counts half. Ham is held to the wider one.
_HAM_MARGIN, _SPAM_MARGIN, _SOFTNESS = 6.0, 4.0, 2.0
# Weights are multiples of this, so that sums are exact and taking one back leaves no trace.
_GRAIN = 1 / 32
_CATEGORY_BITS = 20
_ALWAYS_RECOMPILE = 2000  # fewer lessons compile in a blink
_MAX_DRIFT = 2000  # bounds the patches that a host must fetch when it starts


def in_order(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Ham and spam evenly mixed, shuffled, with newer mail tending to come later."""
    places = np.empty(len(lessons))
    spam = np.array([lesson.spam for lesson in lessons], bool)
    dates = np.array([lesson.date for lesson in lessons])
    luck = np.frombuffer(b"".join([lesson.identity[:8] for lesson in lessons]), "<u8") / 2.0**64
    for side in (~spam, spam):
        count = int(side.sum())
        age = np.sort(dates[side]).searchsorted(dates[side]) / max(1, count)
        places[side] = ((age + luck[side]).argsort().argsort() + 0.5) / max(1, count)
    return [lessons[index] for index in np.lexsort((spam, places))]


def steps(lessons: Sequence[Lesson], learned: int = 0) -> Iterator[Sequence[Lesson]]:
    """Lessons to be weighed together: one at a time at first, more as each matters less."""
    done = 0
    while done < len(lessons):
        size = min(BATCH, 1 + (learned + done) // 16)
        yield lessons[done : done + size]
        done += size


def is_small_change(changes: int, lessons: int) -> bool:
    """Whether so few lessons can go on top of the model as they come, without the order telling."""
    return lessons >= _ALWAYS_RECOMPILE and changes <= lessons // 100


def needs_recompile(facts: Facts) -> bool:
    return facts.drift > min(_MAX_DRIFT, (facts.ham + facts.spam) // 20)


def need(margins: Floats, is_spam: Indexes) -> Floats:
    """From 1 for a lesson that the model gets wrong to 0 for one that it is sure of."""
    wanted = np.where(is_spam, _SPAM_MARGIN, _HAM_MARGIN)
    weights: Floats = 0.5 + 0.5 * np.tanh((wanted - margins) / (2 * _SOFTNESS))
    return weights


def grained(weights: Floats) -> Floats:
    return weights - weights % _GRAIN


class Fit:
    """The counts behind a model: the verdict's table, then the categories' if there are any."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.recipe = recipe = facts.recipe
        dtype = "<f4" if recipe.adaptive else "<f8"
        shapes = [(2, SLOT_BITS), (len(recipe.classes), _CATEGORY_BITS)][: 1 + bool(recipe.categories)]
        self.tables = [Counts(classes, recipe.alpha, dtype, bits) for classes, bits in shapes]
        self._classes = {name: index for index, name in enumerate(recipe.classes)}

    def teach(self, lessons: Sequence[Lesson], extracts: Sequence[Extract]) -> list[Taught]:
        found = featurize(self.recipe, extracts)
        spam = np.array([lesson.spam for lesson in lessons], np.intp)
        kinds = np.array([self._classes.get(lesson.category or "", lesson.spam) for lesson in lessons], np.intp)
        held_out, weights = self._count(self.tables[0], found, spam, spam)
        further = self._count(self.tables[1], found, kinds, spam)[1] if self.recipe.categories else 0 * weights
        self._tally(spam, 1)
        columns = (spam, weights, kinds, further, held_out)
        identities = [lesson.identity for lesson in lessons]
        return list(map(Taught._make, zip(identities, *[column.tolist() for column in columns], strict=True)))

    def take_back(self, taught: Sequence[Taught], extracts: Sequence[Extract]) -> None:
        found = featurize(self.recipe, extracts)
        _, spam, weights, kinds, further, _ = (np.array(column) for column in zip(*taught, strict=True))
        for table, labels, amounts in zip(self.tables, (spam, kinds), (weights, further), strict=False):
            table.add(found, labels, -amounts)
        self._tally(spam, -1)

    def summary(self) -> Facts:
        return self.facts._replace(messages=tuple(tuple(table.messages.tolist()) for table in self.tables))

    def model(self) -> Model:
        return Model(self.summary(), self.tables)

    def _count(self, table: Counts, found: Features, labels: Indexes, spam: Indexes) -> tuple[Floats, Floats]:
        """Learn a step. Returns the second class's log-odds before it, and the weights given."""
        scores = np.zeros((len(table.messages), len(labels)))
        scores[1:] = evidence(found, table.log_ratios(found.slots))
        if table.messages.all():
            scores[1:] += prior_ratios(self.recipe, table.messages)[:, None]
        held_out = scores[1].copy()
        weights: Floats = np.where(spam, self.recipe.spam_weight, self.recipe.ham_weight)
        if self.recipe.adaptive:
            own = labels, np.arange(len(labels))
            right, scores[own] = scores[own], -np.inf
            weights = grained(weights * need(right - scores.max(0), spam))
        table.add(found, labels, weights)
        return held_out, weights

    def _tally(self, spam: Indexes, sign: int) -> None:
        facts, count = self.facts, int(spam.sum())
        self.facts = facts._replace(spam=facts.spam + sign * count, ham=facts.ham + sign * (len(spam) - count))


def fit_all(recipe: Recipe, lessons: Sequence[Lesson], load: Loader) -> tuple[Fit, list[Taught]]:
    """A full compile. Only one step's extracts are in memory at a time."""
    fit, taught, measures = Fit(Facts(recipe)), [], []
    for step in steps(in_order(lessons)):
        extracts = load(step)
        taught += fit.teach(step, extracts)
        if recipe.gaussian_weight:
            measures.append(gaussian.measures(extracts))
    spam = np.array([lesson.spam for lesson in taught], bool)
    held_out = np.array([lesson.held_out for lesson in taught])
    if measures and fit.facts.ham and fit.facts.spam:
        moments = gaussian.fit(np.vstack(measures), spam.astype(np.intp), 2)
        held_out += recipe.gaussian_weight * gaussian.spam_evidence(moments, np.vstack(measures))
        fit.facts = fit.facts._replace(moments=moments.tolist())
    strengths = np.array([scale.strength(recipe, log_odds) for log_odds in held_out.tolist()])
    fit.facts = fit.facts._replace(tag_point=scale.tag_point(strengths, spam))
    return fit, taught
