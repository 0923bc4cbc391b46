"""The labelled mail that an evaluation runs on."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from milter_nb.mail.extract import Extract
from milter_nb.model.fit import Loader
from milter_nb.model.lesson import Lesson
from milter_nb.store.database import Database
from milter_nb.store.lessons import Lessons
from milter_nb.store.packing import unpack_extract
from milter_nb.training.local import Found

_TELLING_BYTES = 100  # a shorter body, such as "thanks", does not make two messages copies


class Sample(NamedTuple):
    #: One of each set of copies, the oldest first.
    lessons: list[Lesson]
    load: Loader
    copies: int
    #: Whether most of them say when they were received.
    dated: bool
    #: By account: the messages that it has a vote on, and whether that is spam.
    votes: dict[str, dict[bytes, bool]]


def from_store(database: Database, accounts: Sequence[str]) -> Sample:
    """With the votes of those of `accounts` that have any."""
    store = Lessons(database)
    lessons = store.all()
    votes = {name: {x.identity: x.spam for x in store.of_account(name)[0]} for name in accounts}
    return _sample(lessons, store.extracts, store.undated(), {name: own for name, own in votes.items() if own})


def from_mail(found: Iterable[Found]) -> Sample:
    packed, lessons, undated, now = {}, [], 0, time.time()
    for pile, specimen in found:
        if not isinstance(specimen, str):
            packed[specimen.identity] = specimen.packed
            lessons.append(Lesson(specimen.identity, pile.spam, pile.category, min(now, specimen.received or now)))
            undated += specimen.received is None

    def load(wanted: Sequence[Lesson]) -> list[Extract]:
        return [unpack_extract(packed[lesson.identity]) for lesson in wanted]

    return _sample(lessons, load, undated, {})


def _sample(lessons: list[Lesson], load: Loader, undated: int, votes: dict[str, dict[bytes, bool]]) -> Sample:
    """A campaign's copies differ in their headers alone; a model that learned one knows them all."""
    ordered = sorted(lessons, key=lambda lesson: (lesson.date, lesson.identity))
    firsts: dict[int, Lesson] = {}
    for start in range(0, len(ordered), 500):
        batch = ordered[start : start + 500]
        for lesson, extract in zip(batch, load(batch), strict=True):
            short = len(extract.text) < _TELLING_BYTES
            content = b"\0".join((extract.subject, extract.links, extract.parts)) if short else b""
            firsts.setdefault(xxh3_64_intdigest(extract.text + content), lesson)
    return Sample(list(firsts.values()), load, len(lessons) - len(firsts), 2 * undated < len(lessons), votes)
