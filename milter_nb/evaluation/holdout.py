"""Score each lesson with a model that has not learned it: by replay, or by cross-validation."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.evaluation.sample import Sample
from milter_nb.model import methods
from milter_nb.model.full_fit import Background
from milter_nb.model.lesson import HeldOut, Lesson, Taught
from milter_nb.model.order import steps
from milter_nb.model.personal import CONTRAST, Adjustment, PersonalFitter
from milter_nb.modelfile import starter
from milter_nb.modelfile.live import Models
from milter_nb.policy.verdict import Envelope, Verdict
from milter_nb.scan import Reading, Scanner
from milter_nb.training.compiling import Progress

#: A replay learns as it goes, and recompiles when it has grown by a share of its size. So its cost is linear.
#: Past a few thousand lessons a compile moves the scale much less, so the second share applies.
_GROWTH, _LATER_GROWTH, _SETTLED = 0.2, 1.0, 5000
_MIN_STEP = 10  # lessons between two compiles
#: If less of a class than this would be scored, the classes do not overlap in time.
_MIN_SCORED_SHARE = 0.2

Split = tuple[list[Lesson], list[Lesson]]


class Scored(NamedTuple):
    lesson: Lesson
    verdict: Verdict
    #: How many lessons the model had.
    trained_on: int


class Run(NamedTuple):
    method: str
    scored: list[Scored]
    #: The doubted lessons, which are in no figure. The last and best-trained model scored them.
    doubted: list[Scored]


def hold_out(settings: Settings, sample: Sample, folds: int | None, recipient: str | None, progress: Progress) -> Run:
    minimum = settings.model.min_lessons
    sides = [[lesson for lesson in sample.lessons if lesson.spam == side] for side in (False, True)]
    needed = max(folds, ceil(minimum * folds / (folds - 1))) if folds else minimum + _MIN_STEP
    if min(map(len, sides)) < needed:
        raise MilterNBError(
            f"too few lessons to measure: {len(sides[1])} spam and {len(sides[0])} ham, copies aside; "
            f"learn at least {needed} of each"
        )
    if folds:
        method, splits = f"{folds}-fold cross-validation", _folds(sides, folds)
    else:
        method, splits = _replay(sample, sides, minimum)
    doubted, scored = set(sample.doubted), []
    with progress("scoring", len(sample.lessons)) as advance:
        for learned, unseen in splits:
            trial = _Trained(settings, sample, learned, recipient)
            scored += trial.score([lesson for lesson in unseen if lesson not in doubted], learning=not folds)
            advance(len(unseen))
    if len({row.lesson.spam for row in scored}) < 2:
        raise MilterNBError(f"too few lessons of {recipient or 'this site'} to measure; it takes both spam and ham")
    return Run(method, scored, trial.score(sample.doubted, learning=False))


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
            step = max(_MIN_STEP, int(done * (_GROWTH if done < _SETTLED else _LATER_GROWTH)))
            yield order[:done], order[done : done + step]
            done += step

    return method, splits()


def _warm_up(order: Sequence[Lesson], minimum: int) -> int:
    """How many lessons it takes for verdicts to start."""
    places = ([place for place, lesson in enumerate(order) if lesson.spam == spam] for spam in (False, True))
    return 1 + max(own[minimum - 1] for own in places)


class _Trained:
    """The site's model, and the recipient's if there is one, as they would be after learning some lessons."""

    def __init__(self, settings: Settings, sample: Sample, learned: list[Lesson], recipient: str | None) -> None:
        self.settings, self.sample, self.envelope = settings, sample, Envelope([recipient] if recipient else [])
        recipe = settings.recipe
        background = Background(starter.for_recipe(recipe))
        self.fit, taught = methods.of(recipe).fit_all(recipe, learned, sample.load, background)
        self.adjustment = self._personal(learned, taught) if settings.personal.enabled else None

    def score(self, lessons: list[Lesson], *, learning: bool) -> list[Scored]:
        own_labels, scored = self.sample.own_labels, []
        for step in steps(lessons, self._size // 8):
            extracts = self.sample.load(step)
            scanner = Scanner(self.settings, Models(self.fit.model(), lambda _: self.adjustment))
            verdicts = [
                each.verdict for each in scanner.judge([Reading(extract, self.envelope) for extract in extracts])
            ]
            for lesson, verdict in zip(step, verdicts, strict=True):
                if own_labels is None:
                    scored.append(Scored(lesson, verdict, self._size))
                elif lesson.identity in own_labels:
                    scored.append(Scored(lesson._replace(spam=own_labels[lesson.identity]), verdict, self._size))
            if learning:
                self.fit.teach(self.fit.unreviewed(step, extracts))
        return scored

    @property
    def _size(self) -> int:
        return self.fit.facts.ham + self.fit.facts.spam

    def _personal(self, learned: list[Lesson], taught: list[Taught]) -> Adjustment | None:
        own_labels = self.sample.own_labels
        if own_labels is None:
            return None
        log_odds = {each.identity: each.held_out for each in taught if not each.doubted}
        trusted = [HeldOut(each, log_odds[each.identity]) for each in sorted(learned) if each.identity in log_odds]
        contrast = [each for each in trusted if each.lesson.spam][:CONTRAST]
        contrast += [each for each in trusted if not each.lesson.spam][:CONTRAST]
        own = [
            HeldOut(lesson._replace(spam=own_labels[lesson.identity]), log_odds.get(lesson.identity, 0.0))
            for lesson in learned
            if lesson.identity in own_labels
        ]
        return PersonalFitter(self.sample.load, contrast).adjustment(own)
