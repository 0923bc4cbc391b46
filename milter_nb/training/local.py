"""Learn from mail on this machine."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.mail.extract import Reader
from milter_nb.store.database import Database
from milter_nb.store.lessons import Vote
from milter_nb.training import mailboxes, voting
from milter_nb.training.specimen import Specimen, prepare
from milter_nb.training.voting import Ballot, Tally

_BATCH = 1000
_CHUNK, _MAX_READERS = 125, 4
_FORKING_BYTES = 32 << 20  # less is read in under a second, and further processes cost a tenth more CPU


class Pile(NamedTuple):
    """Mail that the administrator gave one label."""

    path: str
    spam: bool
    category: str | None = None


Found = tuple[Pile, Specimen | str]


@contextmanager
def specimens(settings: Settings, piles: Sequence[Pile]) -> Iterator[Iterator[Found]]:
    """Each message or why it was skipped. Ham comes first, and wins if a message is given as both."""
    ordered = sorted(piles, key=lambda pile: (pile.spam, pile.category is None))
    files = [(pile, source) for pile in ordered for source in mailboxes.sources([pile.path])]
    reader, cores = Reader(settings.milter.subject_tag), min(_MAX_READERS, len(os.sched_getaffinity(0)))
    if cores == 1 or not _worth_forking([source for _, source in files]):
        yield _once(_read(reader, files))
        return
    from multiprocessing import get_context

    chunks = [files[start : start + _CHUNK] for start in range(0, len(files), _CHUNK)]
    with get_context("fork").Pool(cores, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield _once(chain.from_iterable(pool.imap(partial(_read_all, reader), chunks)))


def _worth_forking(sources: Sequence[mailboxes.Source]) -> bool:
    if len(sources) < 2 * _CHUNK or any(source.path == "-" for source in sources):
        return False
    sample = [source.path for source in sources[::25] if os.path.isfile(source.path)]
    return 25 * sum(map(os.path.getsize, sample)) > _FORKING_BYTES


def _read(reader: Reader, files: Sequence[tuple[Pile, mailboxes.Source]]) -> Iterator[Found]:
    for pile, source in files:
        for message in mailboxes.read(source):
            yield pile, message.problem or prepare(reader, message.raw)


def _read_all(reader: Reader, files: Sequence[tuple[Pile, mailboxes.Source]]) -> list[Found]:
    return list(_read(reader, files))


def _once(found: Iterator[Found]) -> Iterator[Found]:
    labels: dict[bytes, Pile] = {}
    for pile, specimen in found:
        if isinstance(specimen, Specimen) and labels.setdefault(specimen.identity, pile)[1:] != pile[1:]:
            yield pile, "given under two labels"
        else:
            yield pile, specimen


def learn(database: Database, found: Iterator[Found], account: str, progress: Callable[[int], object]) -> Tally:
    tally, now = Tally(), time.time()
    while batch := list(islice(found, _BATCH)):
        folders = {pile: folder_name(pile.path) for pile in {pile for pile, _ in batch}}
        ballots = []
        for pile, specimen in batch:
            if isinstance(specimen, str):
                tally.skipped[specimen] += 1
            else:
                vote = Vote(specimen.identity, account, folders[pile], int(pile.spam), pile.category, 1, now)
                ballots.append(Ballot(vote, specimen, deliberate=True))
        with database.writing():
            tally.add(voting.cast(database, ballots))
        progress(len(batch))
    return tally


def folder_name(path: str) -> str:
    return path if path == "-" else os.fsencode(os.path.abspath(path)).decode("utf-8", "replace")
