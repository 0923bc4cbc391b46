"""A full compile: count every lesson, and then place the scale by how each scored before it was learned."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from milter_nb.mail.features import Layout, batches
from milter_nb.mail.origin import Finding, Source
from milter_nb.model import doubt, gaussian, origin, scale
from milter_nb.model.bayes import Floats
from milter_nb.model.correspondents import Correspondents
from milter_nb.model.doubt import Reviewed
from milter_nb.model.fit import Fit, unreviewed
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.order import Loader, in_order, steps
from milter_nb.model.recipe import Facts, Recipe

_SEARCHED_LESSONS = 1000  # the last ones are searched for passages before they are learned, to place that point
_RECENT = 5000  # lessons of each class, which say what origins are usual here now


class _Recent(NamedTuple):
    #: In the order of learning.
    place: int
    source: Source


def fit_all(
    recipe: Recipe,
    lessons: Sequence[Lesson],
    load: Loader,
    known: Correspondents,
    progress: Callable[[int], object] = lambda _: None,
) -> tuple[Fit, list[Taught]]:
    fit, measures = Fit(Facts(recipe)), []
    taught: list[Taught] = []
    ham: deque[_Recent] = deque(maxlen=_RECENT)
    spam: deque[_Recent] = deque(maxlen=_RECENT)
    ham_passages: list[float | None] = []
    for step in _reviewed(recipe, lessons, load):
        if recipe.adaptive and len(taught) >= max(len(lessons) - _SEARCHED_LESSONS, len(lessons) // 2):
            ham_passages += _ham_passages(fit, step, load)
        for index in np.flatnonzero(~step.doubted).tolist():
            (spam if step.lessons[index].spam else ham).append(_Recent(len(taught) + index, step.sources[index]))
        taught += fit.teach(step)
        if recipe.gaussian_weight:
            measures.append(gaussian.measures(load(step.lessons)))
        progress(len(step.lessons))
    held_out = np.array([lesson.held_out for lesson in taught])
    if measures and ham and spam:
        held_out += _fit_measures(fit, np.vstack(measures), taught)
    _place(fit, held_out, taught, list(ham), [each.source for each in spam], known)
    fit.facts = fit.facts._replace(passage_point=scale.passage_point(fit.facts.text_point, ham_passages))
    return fit, taught


def _reviewed(recipe: Recipe, lessons: Sequence[Lesson], load: Loader) -> Iterator[Reviewed]:
    """The lessons in the order of learning. The textbook method doubts none."""
    if recipe.adaptive:
        return doubt.review(lessons, load)
    return (unreviewed(recipe, step, load(step)) for step in steps(in_order(lessons)))


def _ham_passages(fit: Fit, step: Reviewed, load: Loader) -> list[float | None]:
    """For each undoubted ham, the log-odds of its spammiest passage, if it has one."""
    ham = [lesson for lesson, doubted in zip(step.lessons, step.doubted, strict=True) if not (lesson.spam or doubted)]
    extracts = load(ham)
    found = fit.model().passages(extracts, list(map(Layout, batches(extracts))), np.ones(len(ham), bool))
    return [found[index].log_odds if index in found else None for index in range(len(ham))]


def _fit_measures(fit: Fit, values: Floats, taught: Sequence[Taught]) -> Floats:
    """Returns the Gaussian part's share of each lesson's log-odds."""
    is_spam = np.array([lesson.spam for lesson in taught], np.intp)
    is_trusted = np.array([not lesson.doubted for lesson in taught], bool)
    moments = gaussian.fit(values[is_trusted], is_spam[is_trusted], 2)
    fit.facts = fit.facts._replace(moments=moments.tolist())
    return fit.recipe.gaussian_weight * gaussian.spam_evidence(moments, values)


def _place(
    fit: Fit, held_out: Floats, taught: list[Taught], ham: list[_Recent], spam: list[Source], known: Correspondents
) -> None:
    is_spam = np.array([lesson.spam for lesson in taught], bool)
    placing = scale.place(fit.recipe, held_out, is_spam, np.array([lesson.doubted for lesson in taught], bool))
    fit.facts = fit.facts._replace(tag_point=placing.tag_point, lean=placing.lean)
    if not fit.recipe.origin:
        return
    sources, counts = [each.source for each in ham], fit.reputation.of
    fit.facts = fit.facts._replace(
        traits=origin.learn_traits(sources, spam, counts, known), benefit=origin.learn_benefit(sources)
    )
    if fit.facts.traits:
        others = origin.without_one_ham(counts)
        weights = [origin.weigh(each, Finding(each.claim), fit.facts, others, known) for each in sources]
        totals = held_out[[each.place for each in ham]] + [sum(each.values()) for each in weights]
        point = min(placing.tag_point, scale.point_with_origin(totals))
        fit.facts = fit.facts._replace(tag_point=point, unseen_margin=placing.tag_point - point)
