"""Score each lesson with a model that has not learned it: by replay, or by cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from milter_nb import policy, scan
from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.evaluation.sample import Sample
from milter_nb.model import fairness
from milter_nb.model.fit import fit_all, steps
from milter_nb.model.lesson import Lesson
from milter_nb.model.personal import Tailor
from milter_nb.policy import Decision

#: A replay learns as it goes, and recompiles when it has grown by this share. So its cost is linear.
_GROWTH = 0.2
_MIN_STEP = 10
_MIN_SCORED_SHARE = 0.2

Split = tuple[list[Lesson], list[Lesson]]


class Scored(NamedTuple):
    lesson: Lesson
    decision: Decision
    #: How many lessons the model had.
    trained_on: int


class Run(NamedTuple):
    method: str
    scored: list[Scored]


def hold_out(
    settings: Settings,
    sample: Sample,
    folds: int | None,
    recipient: str | None,
    progress: Callable[[int], object],
) -> Run:
    minimum = settings.model.min_lessons
    sides = [[lesson for lesson in sample.lessons if lesson.spam == side] for side in (False, True)]
    needed = max(folds, -(-minimum * folds // (folds - 1))) if folds else minimum + _MIN_STEP
    if min(map(len, sides)) < needed:
        raise MilterNBError(
            f"too few lessons to measure: {len(sides[1])} spam and {len(sides[0])} ham, copies aside; "
            f"learn at least {needed} of each"
        )
    method, splits = (
        (f"{folds}-fold cross-validation", _folds(sides, folds)) if folds else _replay(sample, sides, minimum)
    )
    scored = []
    for learned, unseen in splits:
        scored += _score(settings, sample, learned, unseen, recipient, learning=not folds)
        progress(len(unseen))
    if len({row.lesson.spam for row in scored}) < 2:
        raise MilterNBError(f"too few lessons of {recipient} to measure; it takes both spam and ham")
    return Run(method, scored)


def _folds(sides: list[list[Lesson]], folds: int) -> Iterator[Split]:
    """Stratified by class and category, and within those as good as at random."""
    dealt = [lesson for side in sides for lesson in sorted(side, key=lambda x: (x.category or "", x.identity))]
    for fold in range(folds):
        yield [lesson for place, lesson in enumerate(dealt) if place % folds != fold], dealt[fold::folds]


def _replay(sample: Sample, sides: list[list[Lesson]], minimum: int) -> tuple[str, Iterator[Split]]:
    order, method = sample.lessons, "replay in time order"
    later = order[_warm_up(order, minimum) :]
    spam = sum(lesson.spam for lesson in later)
    if not sample.dated or min(spam / len(sides[1]), (len(later) - spam) / len(sides[0])) < _MIN_SCORED_SHARE:
        # For one, where Junk is emptied every month and the ham goes back years.
        places = {x: (place + 0.5) / len(side) for side in sides for place, x in enumerate(side)}
        order, method = sorted(places, key=places.__getitem__), "replay of each class in its own time order"

    def splits() -> Iterator[Split]:
        done = _warm_up(order, minimum)
        while done < len(order):
            step = max(_MIN_STEP, int(done * _GROWTH))
            yield order[:done], order[done : done + step]
            done += step

    return method, splits()


def _warm_up(order: Sequence[Lesson], minimum: int) -> int:
    """How many lessons it takes for verdicts to start."""
    return 1 + max([place for place, x in enumerate(order) if x.spam == side][minimum - 1] for side in (False, True))


def _score(
    settings: Settings,
    sample: Sample,
    learned: list[Lesson],
    unseen: list[Lesson],
    recipient: str | None,
    *,
    learning: bool,
) -> list[Scored]:
    fit, taught = fit_all(settings.recipe, fairness.admitted(learned, sample.load), sample.load)
    adjustment = None
    names = policy.names_for(recipient, settings.personal) if recipient else []
    if own := next(filter(None, map(sample.votes.get, names)), None):
        mine = [lesson._replace(spam=own[lesson.identity]) for lesson in learned if lesson.identity in own]
        site = dict.fromkeys(own, 0.0) | {lesson.identity: lesson.held_out for lesson in taught}
        adjustment = Tailor(sample.load).adjustment(mine, site) if settings.personal.enabled else None
    scored = []
    for step in steps(unseen, len(learned) // 8):
        extracts, size = sample.load(step), fit.facts.ham + fit.facts.spam
        decisions = scan.judge(settings, fit.model(), extracts, [names[:1]] * len(step), lambda _: adjustment)
        for lesson, decision in zip(step, decisions, strict=True):
            if own is None or lesson.identity in own:
                scored.append(Scored(lesson._replace(spam=own[lesson.identity]) if own else lesson, decision, size))
        if learning:
            fit.teach(step, extracts)
    return scored
