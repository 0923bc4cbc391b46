"""Find the large accounts and folders that are mostly wrong.

Such a source could outnumber the honest lessons, and have those doubted in its
place. So each large source is first scored by lessons from elsewhere.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median_low

import numpy as np

from milter_nb.mail import features
from milter_nb.model import misfiling
from milter_nb.model.lesson import Lesson
from milter_nb.model.order import Loader
from milter_nb.model.plain_counts import PlainCounts

_LARGE_SHARE = 0.1  # of a class; a smaller source is outnumbered by the rest
_MIN_LESSONS = 20  # of a class; fewer tell nothing
_SAMPLE = 128  # of a class; enough to tell "mostly wrong" from "mostly right"


def mostly_wrong(lessons: Sequence[Lesson], load: Loader) -> set[bytes]:
    """The identities of the presumed lessons in such sources."""
    trusted = sorted(lessons)  # by identity, so that any first few are a random sample
    suspect: set[bytes] = set()
    for source in _large_sources(trusted):
        if source[0].identity in suspect:
            continue
        witnesses = _witnesses(source, trusted)
        if witnesses and _is_contradicted(source[:_SAMPLE], witnesses, load):
            suspect.update(lesson.identity for lesson in source)
            trusted = [lesson for lesson in trusted if lesson.identity not in suspect]
    return suspect


def _large_sources(lessons: list[Lesson]) -> list[list[Lesson]]:
    """The presumed lessons of one class in a folder, or in all folders of an account. The largest comes first."""
    sources = []
    for spam in (False, True):
        in_class = [lesson for lesson in lessons if lesson.spam == spam]
        by_folder, by_account = defaultdict(list), defaultdict(list)
        for lesson in in_class:
            if not lesson.deliberate:
                by_folder[lesson.account, lesson.folder].append(lesson)
                by_account[lesson.account].append(lesson)
        large = max(_MIN_LESSONS, _LARGE_SHARE * len(in_class))
        folders = [folder for folder in by_folder.values() if len(folder) >= large]
        accounts = [own for name, own in by_account.items() if name and len(own) >= large and own not in folders]
        sources += accounts + folders
    return sorted(sources, key=len, reverse=True)


def _witnesses(source: list[Lesson], lessons: list[Lesson]) -> list[Lesson]:
    """The lessons that have a better claim to be right than the source has, if there are enough of them."""
    account = source[0].account
    elsewhere = [lesson for lesson in lessons if lesson.account != account]
    accounts = {lesson.account for lesson in elsewhere}
    outnumbered = len(accounts) > 1 or 2 * len(elsewhere) > len(lessons)
    if (outnumbered or "" in accounts) and (sample := _even_sample(elsewhere)):
        return sample
    in_source = {lesson.identity for lesson in source}
    rest = [lesson for lesson in lessons if lesson.identity not in in_source]
    began = min(lesson.learned for lesson in source)
    earlier = [lesson for lesson in rest if lesson.learned < began]
    return _even_sample(earlier) or _even_sample([lesson for lesson in rest if lesson.account == account])


def _even_sample(lessons: list[Lesson]) -> list[Lesson]:
    """Of both classes, with no account giving more than a typical one. Empty if a class is too thin."""
    sample = []
    for spam in (False, True):
        by_account = defaultdict(list)
        for lesson in lessons:
            if lesson.spam == spam:
                by_account[lesson.account].append(lesson)
        each = max(_MIN_LESSONS, median_low([len(own) for own in by_account.values()] or [0]))
        chosen = sorted(lesson for own in by_account.values() for lesson in own[: min(each, _SAMPLE)])
        if len(chosen) < _MIN_LESSONS:
            return []
        sample += chosen[:_SAMPLE]
    return sample


def _is_contradicted(source: list[Lesson], witnesses: list[Lesson], load: Loader) -> bool:
    lessons = witnesses + source
    found = features.rich([extract.shortened() for extract in load(lessons)])
    is_spam = np.array([lesson.spam for lesson in lessons], bool)
    is_witness = np.arange(len(lessons)) < len(witnesses)
    counts = PlainCounts()
    counts.add(found, is_spam, is_witness)
    scores = counts.log_odds(found, is_spam, is_witness) * (-1 if source[0].spam else 1)
    same = scores[is_witness & (is_spam == source[0].spam)]
    other = scores[is_witness & (is_spam != source[0].spam)]
    witnesses_agree = misfiling.estimate(same, other) < len(same) / 2
    return witnesses_agree and misfiling.estimate(scores[~is_witness], other) > len(source) / 2
