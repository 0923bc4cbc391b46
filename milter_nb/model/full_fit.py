"""An adaptive compile: count the undoubted lessons, and place the scale by how each scored before it was learned."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from milter_nb.mail.extract import Extract
from milter_nb.mail.features import Layout, batches
from milter_nb.mail.origin import Finding, Source
from milter_nb.model import certainty, doubt, gaussian, origin, scale, starter
from milter_nb.model.bayes import Floats
from milter_nb.model.correspondents import Correspondents
from milter_nb.model.doubt import Reviewed
from milter_nb.model.fit import Fit
from milter_nb.model.lesson import Lesson, Taught
from milter_nb.model.order import Loader
from milter_nb.model.recipe import Facts, Recipe
from milter_nb.model.starter import Starter

_SEARCHED_LESSONS = 1000  # the last ones are searched for passages before they are learned, to place that point
_RECENT = 5000  # lessons of each class, which say what is usual here now


class Background(NamedTuple):
    """What a site knows apart from its lessons."""

    starter: Starter | None = None
    known: Correspondents = Correspondents()


class _Recent(NamedTuple):
    #: In the order of learning.
    place: int
    source: Source


def fit_all(
    recipe: Recipe,
    lessons: Sequence[Lesson],
    load: Loader,
    background: Background,
    progress: Callable[[int], object] = lambda _: None,
) -> tuple[Fit, list[Taught]]:
    run = _Compile(recipe, load, background)
    first_searched = max(len(lessons) - _SEARCHED_LESSONS, len(lessons) // 2)
    for step in doubt.review(lessons, load):
        if len(run.taught) >= first_searched:
            run.search(step)
        run.teach(step)
        progress(len(step.lessons))
    run.finish()
    return run.fit, run.taught


class _Compile:
    def __init__(self, recipe: Recipe, load: Loader, background: Background) -> None:
        self.recipe, self.load, self.known = recipe, load, background.known
        self.fit, self.witnesses = Fit(Facts(recipe)), certainty.Witnesses()
        if prior := background.starter:
            self.fit.tables[0].put(prior.slots, prior.counts * np.float32(starter.WEIGHT))
        self.starter_totals = self.fit.tables[0].totals.copy()
        self.taught: list[Taught] = []
        self.lessons: list[Lesson] = []
        #: The undoubted lessons of each class.
        self.ham: deque[_Recent] = deque(maxlen=_RECENT)
        self.spam: deque[_Recent] = deque(maxlen=_RECENT)
        #: For each ham that was searched: its start, and the log-odds of its spammiest passage if it has one.
        self.searched: list[Extract] = []
        self.passages: list[float | None] = []

    def search(self, step: Reviewed) -> None:
        ham = self.load(
            [each for each, doubted in zip(step.lessons, step.doubted, strict=True) if not (each.spam or doubted)]
        )
        found = self.fit.model().passages(ham, list(map(Layout, batches(ham))), np.ones(len(ham), bool))
        self.passages += [found[index].log_odds if index in found else None for index in range(len(ham))]
        self.searched += [extract.shortened() for extract in ham]

    def teach(self, step: Reviewed) -> None:
        slots = np.split(step.features.slots, step.features.lengths.cumsum())
        for index in np.flatnonzero(~step.doubted).tolist():
            lesson, source = step.lessons[index], step.sources[index]
            (self.spam if lesson.spam else self.ham).append(_Recent(len(self.taught) + index, source))
            if lesson.spam and lesson.share == 1:
                self.witnesses.add(lesson, source, slots[index])
        self.taught += self.fit.teach(step)
        self.lessons += step.lessons

    def finish(self) -> None:
        fit = self.fit
        fit.facts, held_out = gaussian.learn(fit.facts, self.lessons, self.taught, self.load)
        self._place(held_out[[each.place for each in self.ham]])
        fit.established = self.witnesses.established()
        fit.facts = fit.facts._replace(
            passage_point=scale.passage_point(fit.facts.text_point, self.passages),
            letters=certainty.familiar_letters(self.searched),
            starter_shares=(self.starter_totals / np.maximum(fit.tables[0].totals, 1)).tolist(),
        )

    def _place(self, by_text: Floats) -> None:
        """By one rule, first for mail whose client cannot be seen, and then for the rest."""
        ham, spam, counts = (
            [each.source for each in self.ham],
            [each.source for each in self.spam],
            self.fit.reputation.of,
        )
        facts, others = self.fit.facts._replace(benefit=origin.learn_benefit(ham)), origin.without_one_ham(counts)

        def point(lowest: float) -> float:
            weights = [origin.weigh(source, Finding(source.claim), facts, others, self.known) for source in ham]
            return scale.tag_point(by_text + [sum(each.values()) for each in weights], lowest)

        unseen = seen = point(scale.LOWEST_IF_UNSEEN)
        if self.recipe.origin:
            facts = facts._replace(traits=origin.learn_traits(ham, spam, counts, self.known))
        if facts.traits:
            seen = min(unseen, point(scale.LOWEST))
        self.fit.facts = facts._replace(tag_point=seen, unseen_margin=unseen - seen)
