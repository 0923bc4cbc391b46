"""The lessons that weigh most in a score.

Each clue's points are shared among the lessons that have it and that are on its side, by what each counts for.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from milter_nb.config.settings import Settings
from milter_nb.mail import families
from milter_nb.mail.extract import Extract
from milter_nb.mail.features import BATCH, SLOT_BITS, Features
from milter_nb.mail.origin import Source
from milter_nb.model import methods, origin
from milter_nb.model.bayes import Counts, Floats
from milter_nb.model.compiled import Model
from milter_nb.model.lesson import Lesson
from milter_nb.modelfile.encoding import UnusableModelError
from milter_nb.policy.verdict import Evidence
from milter_nb.store.database import Access, Database, StoreError
from milter_nb.store.lessons import Lessons
from milter_nb.store.models import SiteCounts
from milter_nb.store.opening import connect
from milter_nb.store.votes import Votes

#: Of each class, those that count for most. A wrong lesson counts for most of all, since it surprised the model.
SEARCHED = 2000
_NAMED, _LEAST_POINTS = 5, 0.1  # each way


class Teacher(NamedTuple):
    id: str
    label: str
    #: Its share of the score, in points.
    weight: float
    #: Empty for the administrator.
    account: str
    folder: str
    act: str
    date: float
    sender: str
    subject: str


class _Batch(NamedTuple):
    """Lessons of one class."""

    spam: bool
    teachers: list[Teacher]
    counted_for: Floats
    features: Features
    sources: list[Source]


class Teachers:
    """It reads the lessons once, for any number of messages. If they are out of reach, it names none."""

    def __init__(self, settings: Settings) -> None:
        self._batches: list[_Batch] = []
        self._counts: Counts | None = None
        with (
            suppress(StoreError, UnusableModelError),
            connect(settings, Access.READ) as database,
            database.transaction(),
        ):
            fit = SiteCounts().catch_up(database)
            if fit.recipe == settings.recipe:  # or the score is that of a model which was never published
                self._counts = fit.tables[0]
                for spam in (False, True):
                    weights = Lessons(database).heaviest(spam, SEARCHED)
                    lessons = list(weights)
                    for start in range(0, len(lessons), BATCH):
                        self._read(database, settings, {each: weights[each] for each in lessons[start : start + BATCH]})

    def of(self, model: Model, extract: Extract, evidence: Evidence) -> list[Teacher]:
        """Those for spam, and then those for ham, each with the weightiest first."""
        if self._counts is None:
            return []
        found = model.features_of([extract])
        log_odds = model.weights_of(found)
        counts, source, named = self._counts.at(found.slots), extract.source(), []
        for spam, sign in ((True, 1), (False, -1)):
            per_count = np.zeros(1 << SLOT_BITS, np.float32)
            np.add.at(per_count, found.slots, np.maximum(sign * log_odds, 0) / np.maximum(counts[int(spam)], 1e-9))
            shares: list[tuple[float, Teacher]] = []
            for batch in (batch for batch in self._batches if batch.spam == spam):
                own = _by_text(batch, per_count) + _by_origin(batch, source, model, evidence)
                shares += zip((own * evidence.rate).tolist(), batch.teachers, strict=True)
            heaviest = sorted(shares, reverse=True)[:_NAMED]
            named += [each._replace(weight=sign * points) for points, each in heaviest if points >= _LEAST_POINTS]
        return named

    def _read(self, database: Database, settings: Settings, weights: dict[Lesson, float]) -> None:
        lessons = list(weights)
        extracts, votes = Lessons(database).extracts(lessons), Votes(database).on([each.identity for each in lessons])
        acts = {(vote.identity, vote.account): vote.act for own in votes.values() for vote in own}
        teachers = [
            _teacher(lesson, extract, acts.get((lesson.identity, lesson.account), ""))
            for lesson, extract in zip(lessons, extracts, strict=True)
        ]
        found = methods.of(settings.recipe).model.features_of(extracts)
        found = found._replace(slots=found.slots.astype(np.int32))  # half the memory
        sources = [extract.source() for extract in extracts]
        self._batches.append(_Batch(bool(lessons[0].spam), teachers, np.array(list(weights.values())), found, sources))


def _teacher(lesson: Lesson, extract: Extract, act: str) -> Teacher:
    return Teacher(
        id=lesson.identity.hex(),
        label="spam" if lesson.spam else "ham",
        weight=0.0,
        account=lesson.account,
        folder=lesson.folder,
        act=act,
        date=lesson.date,
        sender=extract.sender.decode(),
        subject=extract.subject.decode(),
    )


def _by_text(batch: _Batch, per_count: Floats) -> Floats:
    running = np.concatenate(([0.0], per_count.take(batch.features.slots).cumsum(dtype=float)))
    shares: Floats = np.diff(running[batch.features.lengths.cumsum()], prepend=0.0) * batch.counted_for
    return shares


def _by_origin(batch: _Batch, source: Source, model: Model, evidence: Evidence) -> Floats:
    shares = np.zeros(len(batch.sources))
    for family in families.ORIGIN:
        if log_odds := evidence.origin.get(origin.reputation_clue(family, spam=batch.spam)):
            has_it: Sequence[bool] = [family.read(other) == family.read(source) for other in batch.sources]
            lessons = origin.seen_with(family, source, model.reputation.of)[batch.spam]
            shares += np.array(has_it) * abs(log_odds) / max(1, lessons)
    return shares
