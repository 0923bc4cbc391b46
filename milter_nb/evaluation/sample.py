"""The labelled mail that an evaluation runs on."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.mail.extract import Extract
from milter_nb.model import methods
from milter_nb.model.lesson import Lesson
from milter_nb.model.order import Loader
from milter_nb.policy import recipients
from milter_nb.store.database import Access
from milter_nb.store.lessons import Lessons
from milter_nb.store.opening import connect
from milter_nb.store.packing import unpack_extract
from milter_nb.store.votes import Votes
from milter_nb.training import local
from milter_nb.training.compiling import personal_lessons
from milter_nb.training.labels import Act
from milter_nb.training.local import LabelledPath
from milter_nb.training.recording import Tally

_TELLING_BYTES = 100  # a shorter body, such as "thanks", does not make two messages copies
_LOADED_AT_ONCE = 500


class Basis(NamedTuple):
    """What the labels rest on, as numbers of lessons."""

    deliberate: int
    #: Presumed from the folder that the mail was found in.
    presumed: int
    #: Presumed only because nobody overturned our own verdict. A mistake among these cannot show.
    own_verdict: int
    doubted: int


class Sample(NamedTuple):
    #: One of each set of copies, the oldest first.
    lessons: list[Lesson]
    load: Loader
    copies: int
    #: Whether most of them say when they were received.
    dated: bool
    #: The lessons that are probably misfiled. They are never scored.
    doubted: list[Lesson]
    basis: Basis
    #: For one recipient: whether they call each of their own messages spam. None to measure the site.
    own_labels: dict[bytes, bool] | None = None
    #: What was given and is no lesson, in words. Empty if there is nothing.
    skipped: str = ""


@contextmanager
def gather(settings: Settings, given: Sequence[LabelledPath], recipient: str | None = None) -> Iterator[Sample]:
    """The mail that is given, or else the store's lessons."""
    if given:
        yield _from_mail(settings, given)
        return
    with connect(settings, Access.READ) as database, database.transaction():
        store = Lessons(database)
        unchallenged = Votes(database).deciding_by(Act.LEFT_STANDING)
        sample = _sample(settings, store.all(), store.extracts, store.undated(), unchallenged)
        for name in recipients.names_for(recipient, settings.personal) if recipient else ():
            if own := personal_lessons(store, name):
                sample = sample._replace(own_labels={lesson.identity: lesson.spam for lesson, _ in own})
                break
        yield sample


def _from_mail(settings: Settings, given: Sequence[LabelledPath]) -> Sample:
    packed, lessons, undated, now = {}, [], 0, time.time()
    tally = Tally()
    with local.reading(settings, given) as found:
        for label, message, _ in local.lessons_in(found, tally):
            packed[message.identity] = message.packed
            date = min(now, message.received or now)
            lessons.append(Lesson(message.identity, label.spam, label.category, date, folder=label.path))
            undated += message.received is None
    if tally.failures:
        raise MilterNBError(tally.failures[0])

    def load(wanted: Sequence[Lesson]) -> list[Extract]:
        return [unpack_extract(packed[lesson.identity]) for lesson in wanted]

    return _sample(settings, lessons, load, undated, set())._replace(skipped=tally.reasons)


def _sample(settings: Settings, lessons: list[Lesson], load: Loader, undated: int, unchallenged: set[bytes]) -> Sample:
    doubted_among = methods.of(settings.recipe).doubted_among
    doubted = doubted_among(lessons, load) if doubted_among else []
    left_out = set(doubted)
    trusted = [lesson for lesson in lessons if lesson not in left_out]
    deliberate = sum(lesson.deliberate for lesson in trusted)
    own_verdict = sum(lesson.identity in unchallenged for lesson in trusted)
    basis = Basis(deliberate, len(trusted) - deliberate - own_verdict, own_verdict, len(doubted))
    distinct = _without_copies(lessons, load)
    return Sample(distinct, load, len(lessons) - len(distinct), 2 * undated < len(lessons), doubted, basis)


def _without_copies(lessons: list[Lesson], load: Loader) -> list[Lesson]:
    """A campaign's copies differ in their headers alone; a model that learned one knows them all."""
    ordered = sorted(lessons, key=lambda lesson: (lesson.date, lesson.identity))
    firsts: dict[int, Lesson] = {}
    for start in range(0, len(ordered), _LOADED_AT_ONCE):
        batch = ordered[start : start + _LOADED_AT_ONCE]
        for lesson, extract in zip(batch, load(batch), strict=True):
            short = len(extract.text) < _TELLING_BYTES
            content = b"\0".join((extract.subject, extract.links, extract.parts)) if short else b""
            firsts.setdefault(xxh3_64_intdigest(extract.text + content), lesson)
    return list(firsts.values())
