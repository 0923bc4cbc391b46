"""Learn from mail on this machine."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.errors import MilterNBError
from milter_nb.mail.extract import Reader
from milter_nb.sources import local
from milter_nb.store import runs
from milter_nb.store.database import Access, OutdatedError
from milter_nb.store.opening import connect
from milter_nb.store.votes import Vote
from milter_nb.training import labels, recording
from milter_nb.training.compiling import Compiler, Progress
from milter_nb.training.labels import Act
from milter_nb.training.preparing import Learnable, Prepared, Skipped, prepare, reader_for
from milter_nb.training.recording import Ballot, Tally
from milter_nb.training.sent import learn_sent

_BATCH = 4000  # messages in one transaction
_CHUNK = 125  # files that a reading process is given at a time
_MAX_READERS = 4  # more would wait for the one process that writes
_FORKING_BYTES = 32 << 20  # less is read in under a second, and further processes cost a tenth more CPU


class LabelledPath(NamedTuple):
    """Mail that the administrator gave one label."""

    path: str
    spam: bool
    category: str | None = None


class Found(NamedTuple):
    given: LabelledPath
    message: Learnable | Skipped | local.Unread
    #: It is the only message in a file that was named.
    is_single: bool = False


class GivenLesson(NamedTuple):
    given: LabelledPath
    message: Prepared
    is_single: bool


def learn(
    settings: Settings, given: Sequence[LabelledPath], sent: list[str], account: str, progress: Progress
) -> Tally:
    """Learn the mail, and publish the model. A restore takes back what was learned, so all is read again."""
    while True:
        try:
            return _learn(settings, given, sent, account, progress)
        except OutdatedError:
            if not all(map(_can_be_read_again, [*(each.path for each in given), *sent])):
                raise


def _can_be_read_again(path: str) -> bool:
    """Standard input and pipes cannot."""
    return path != "-" and (os.path.isfile(path) or os.path.isdir(path))


def _learn(
    settings: Settings, given: Sequence[LabelledPath], sent: list[str], account: str, progress: Progress
) -> Tally:
    tally, now = Tally(), time.time()
    folders = {each.path: local.full_name(each.path) for each in given}
    sent_sources = local.sources(sent)
    one_by_one = len(given) <= labels.BULK  # or a shell's wildcard has named a whole folder
    with reading(settings, given) as found, connect(settings, Access.CREATE) as database:
        with database.lock():  # so that a restore that is under way ends first
            database.rely_on(database.generation())
        lessons = lessons_in(found, tally)
        with progress("reading", None) as advance:
            for batch in local.in_batches(lessons, _BATCH, lambda lesson: len(lesson.message.packed)):
                ballots = []
                for label, message, is_single in batch:
                    act = Act.TAUGHT if is_single and one_by_one else Act.TAUGHT_IN_BULK
                    place = message.identity, account, folders[label.path]
                    vote = Vote(*place, int(label.spam), label.category, now, act, acted_at=now, sender=message.sender)
                    if act is Act.TAUGHT:  # the administrator has looked at it
                        message = message._replace(is_proven=True)
                    ballots.append(Ballot(vote, message, now if label.spam else None))
                with database.writing():
                    tally.add(recording.record(database, ballots, settings.training.settle_time))
                advance(len(batch))
        learn_sent(database, sent_sources, account, tally)
        Compiler(settings, progress).publish(database)
        if not settings.imap.accounts:  # or it would hide that `train` has stopped working
            runs.record(database)
    return tally


def learn_ham(settings: Settings, raw: bytes, place: str) -> None:
    """One message, as the administrator's deliberate word."""
    message, now = prepare(reader_for(settings), raw), time.time()
    if isinstance(message, Learnable):
        (lesson,) = message.lessons(spam=False)
        vote = Vote(lesson.identity, "", place, 0, None, now, Act.TAUGHT, acted_at=now, sender=lesson.sender)
        with connect(settings, Access.CREATE) as database, database.lock():
            with database.transaction():
                recording.record(database, [Ballot(vote, lesson)], settings.training.settle_time)
            Compiler(settings).publish(database)


def lessons_in(found: Iterator[Found], tally: Tally) -> Iterator[GivenLesson]:
    """What the messages teach. Those that teach nothing are counted in `tally`."""
    first_labels: dict[bytes, LabelledPath] = {}
    for given, message, is_single in found:
        if isinstance(message, local.Unread):
            tally.add_unread(message)
            continue
        if isinstance(message, Skipped):
            tally.skipped[message.reason] += 1
            continue
        for lesson in message.lessons(spam=given.spam):
            first = first_labels.setdefault(lesson.identity, given)
            if (first.spam, first.category) == (given.spam, given.category):
                yield GivenLesson(given, lesson, is_single)
            else:
                tally.skipped["given under two labels"] += 1


def identities(settings: Settings, paths: Sequence[str]) -> list[bytes]:
    """Of the messages there, and of any that they carry."""
    with reading(settings, [LabelledPath(path, spam=False) for path in paths]) as found:
        wanted = []
        for _, message, _ in found:
            if isinstance(message, Learnable):
                wanted += message.identities
            elif isinstance(message, local.Unread) and message.is_failure:
                raise MilterNBError(str(message))
        return wanted


@contextmanager
def reading(settings: Settings, given: Sequence[LabelledPath]) -> Iterator[Iterator[Found]]:
    """Ham comes first, and so wins if a message is given as both."""
    ordered = sorted(given, key=lambda each: (each.spam, each.category is None))
    files = [(each, source) for each in ordered for source in local.sources([each.path])]
    reader, cores = reader_for(settings), min(_MAX_READERS, len(os.sched_getaffinity(0)))
    if cores == 1 or not _worth_forking([source for _, source in files]):
        yield _read(reader, files)
        return
    from multiprocessing import get_context

    chunks = [files[start : start + _CHUNK] for start in range(0, len(files), _CHUNK)]
    with get_context("fork").Pool(cores, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield chain.from_iterable(pool.imap(partial(_read_all, reader), chunks))


def _worth_forking(sources: Sequence[local.Source]) -> bool:
    if len(sources) < 2 * _CHUNK or any(source.path == "-" for source in sources):
        return False
    sample = [source.path for source in sources[::25] if os.path.isfile(source.path)]
    return 25 * sum(map(os.path.getsize, sample)) > _FORKING_BYTES


def _read(reader: Reader, files: Sequence[tuple[LabelledPath, local.Source]]) -> Iterator[Found]:
    for given, source in files:
        for message in local.read(source):
            if isinstance(message, local.Unread):
                yield Found(given, message)
            else:
                yield Found(given, prepare(reader, message.raw), source.named and message.source == source.path)


def _read_all(reader: Reader, files: Sequence[tuple[LabelledPath, local.Source]]) -> list[Found]:
    return list(_read(reader, files))
