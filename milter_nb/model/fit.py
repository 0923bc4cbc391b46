"""Lessons to counts.

The textbook method counts every lesson once. The adaptive method leaves out
the doubted lessons, and counts each of the others by how much the model so far
has to learn from it.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from milter_nb.mail.extract import Extract
from milter_nb.mail.features import SLOT_BITS, Features, Layout, batches
from milter_nb.model import doubt, gaussian, scale
from milter_nb.model.bayes import Counts, Floats, Indexes, evidence
from milter_nb.model.compiled import Model, featurize, prior_ratios
from milter_nb.model.doubt import Reviewed
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.order import Loader, in_order, steps
from milter_nb.model.recipe import Facts, Recipe

# A lesson that the model gets right by this margin of log-odds counts half. Ham is held to the wider one.
_HAM_MARGIN, _SPAM_MARGIN = 11.0, 7.0
# How slowly the weight falls around the margin. A sharper fall lets the odd wrong label decide more.
_SOFTNESS = 4.0
# Weights are multiples of this, so that sums are exact and taking one back leaves no trace.
_WEIGHT_STEP = 1 / 32
_LEAST_CLASS_WEIGHT = 6 * _WEIGHT_STEP  # below it, most lessons would be rounded down to nothing
_SEARCHED_LESSONS = 1000  # the last ones are searched for passages before they are learned, to place that point
_CATEGORY_BITS = 20  # a quarter of the verdict's slots, since there is a row for each category


def need(margins: Floats, is_spam: Indexes) -> Floats:
    """From 1 for a lesson that the model gets wrong to 0 for one that it is sure of."""
    wanted = np.where(is_spam, _SPAM_MARGIN, _HAM_MARGIN)
    weights: Floats = 0.5 + 0.5 * np.tanh((wanted - margins) / (2 * _SOFTNESS))
    return weights


def rounded_down(weights: Floats) -> Floats:
    return weights - weights % _WEIGHT_STEP


def _class_weights(recipe: Recipe) -> Floats:
    """What a ham and a spam count for at most."""
    weights = np.array([recipe.ham_weight, recipe.spam_weight], float)
    # Adaptive counts above 1 would outgrow the smoothing, so that a word which the heavier class lacks told against it.
    return np.maximum(weights / weights.max(), _LEAST_CLASS_WEIGHT) if recipe.adaptive else weights


class Fit:
    """The counts behind a model: the verdict's table, then the categories' if there are any."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.recipe = recipe = facts.recipe
        dtype = "<f4" if recipe.adaptive else "<f8"
        self.tables = [Counts(2, recipe.alpha, dtype, SLOT_BITS)]
        if recipe.categories:
            self.tables.append(Counts(len(recipe.classes), recipe.alpha, dtype, _CATEGORY_BITS))
        self._classes = {name: index for index, name in enumerate(recipe.classes)}

    def teach(self, lessons: Sequence[Lesson], found: Features, doubted: Sequence[bool] = ()) -> list[Taught]:
        """Count one step of lessons. A doubted one is scored and recorded, but has no weight."""
        spam = np.array([lesson.spam for lesson in lessons], np.intp)
        kinds = np.array([self._classes.get(lesson.category or "", lesson.spam) for lesson in lessons], np.intp)
        is_doubted = np.array(doubted or [False] * len(lessons), np.intp)
        full_weights = np.where(is_doubted, 0.0, _class_weights(self.recipe)[spam])
        held_out, weights = self._count(self.tables[0], found, spam, spam, full_weights)
        kind_weights: Floats = np.zeros(len(lessons))
        if self.recipe.categories:
            _, kind_weights = self._count(self.tables[1], found, kinds, spam, full_weights)
        self._tally(spam, 1)
        columns = [column.tolist() for column in (spam, weights, kinds, kind_weights, held_out, is_doubted)]
        return list(map(Taught, [lesson.identity for lesson in lessons], *columns))

    def take_back(self, taught: Sequence[Taught], found: Features) -> None:
        spam = np.array([lesson.spam for lesson in taught], np.intp)
        self.tables[0].add(found, spam, np.array([-lesson.weight for lesson in taught]))
        if self.recipe.categories:
            kinds = np.array([lesson.kind for lesson in taught], np.intp)
            self.tables[1].add(found, kinds, np.array([-lesson.kind_weight for lesson in taught]))
        self._tally(spam, -1)

    def summary(self) -> Facts:
        return self.facts._replace(messages=tuple(tuple(table.messages.tolist()) for table in self.tables))

    def model(self) -> Model:
        return Model(self.summary(), self.tables)

    def _count(
        self, table: Counts, found: Features, labels: Indexes, spam: Indexes, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Learn a step. Returns the second class's log-odds before it, and the weights given."""
        scores = np.zeros((len(table.messages), len(labels)))
        scores[1:] = evidence(found, table.log_ratios(found.slots))
        if table.messages.all():
            scores[1:] += prior_ratios(self.recipe, table.messages)[:, None]
        if table is self.tables[0]:
            scores[1] += found.offsets
        held_out = scores[1].copy()
        if self.recipe.adaptive:
            own_class = labels, np.arange(len(labels))
            own_scores = scores[own_class]
            scores[own_class] = -np.inf
            weights = rounded_down(weights * need(own_scores - scores.max(0), spam))
        table.add(found, labels, weights)
        return held_out, weights

    def _tally(self, spam: Indexes, sign: int) -> None:
        facts, count = self.facts, int(spam.sum())
        self.facts = facts._replace(spam=facts.spam + sign * count, ham=facts.ham + sign * (len(spam) - count))


def fit_all(
    recipe: Recipe, lessons: Sequence[Lesson], load: Loader, progress: Callable[[int], object] = lambda _: None
) -> tuple[Fit, list[Taught]]:
    """A full compile."""
    fit, measures = Fit(Facts(recipe)), []
    taught: list[Taught] = []
    ham_passages, ham_searched = [], 0
    for step in reviewed(recipe, lessons, load):
        if recipe.adaptive and len(taught) >= max(len(lessons) - _SEARCHED_LESSONS, len(lessons) // 2):
            ham = [
                lesson
                for lesson, doubted in zip(step.lessons, step.doubted, strict=True)
                if not (lesson.spam or doubted)
            ]
            ham_passages += _passage_log_odds(fit, load(ham)) if ham else []
            ham_searched += len(ham)
        taught += fit.teach(step.lessons, step.features, step.doubted.tolist())
        if recipe.gaussian_weight:
            measures.append(gaussian.measures(load(step.lessons)))
        progress(len(step.lessons))
    is_spam = np.array([lesson.spam for lesson in taught], bool)
    is_doubted = np.array([lesson.doubted for lesson in taught], bool)
    held_out = np.array([lesson.held_out for lesson in taught])
    if measures and len(set(is_spam[~is_doubted])) == 2:
        values = np.vstack(measures)
        moments = gaussian.fit(values[~is_doubted], is_spam[~is_doubted].astype(np.intp), 2)
        held_out += recipe.gaussian_weight * gaussian.spam_evidence(moments, values)
        fit.facts = fit.facts._replace(moments=moments.tolist())
    placing = scale.place(recipe, held_out, is_spam, is_doubted)
    passage_point = scale.passage_point(placing.tag_point, ham_passages, ham_searched)
    fit.facts = fit.facts._replace(tag_point=placing.tag_point, lean=placing.lean, passage_point=passage_point)
    return fit, taught


def _passage_log_odds(fit: Fit, extracts: Sequence[Extract]) -> list[float]:
    found = fit.model().passages(extracts, list(map(Layout, batches(extracts))), np.ones(len(extracts), bool))
    return [passage.log_odds for passage in found.values()]


def reviewed(recipe: Recipe, lessons: Sequence[Lesson], load: Loader) -> Iterator[Reviewed]:
    """The lessons in the order of learning. The textbook method doubts none."""
    if recipe.adaptive:
        yield from doubt.review(lessons, load)
    else:
        for step in steps(in_order(lessons)):
            yield Reviewed(step, featurize(recipe, load(step)), np.zeros(len(step), bool))
