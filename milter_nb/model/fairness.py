"""Keep one careless or hostile account from outvoting all the others.

A busy account's lessons all count while they agree with the rest of the site.
Of those that the other accounts' model firmly contradicts, only as many count
as would leave those accounts in the majority.
"""

from collections import Counter
from collections.abc import Sequence

from milter_nb.mail.features import BATCH
from milter_nb.model.fit import Loader, fit_all
from milter_nb.model.lesson import Lesson
from milter_nb.model.recipe import Recipe

_BUSY_SHARE = 1 / 4
_JURY_LESSONS = 1000  # a class; more would cost time and add little
_FIRM_LOG_ODDS = 2.0
_MIN_JURY = 20
# An honest account's hard cases, which teach the most, are about this share of its lessons.
_HONEST_SHARE = 0.1


def admitted(lessons: Sequence[Lesson], load: Loader) -> list[Lesson]:
    sizes = Counter((lesson.account, lesson.spam) for lesson in lessons)
    sides = Counter(lesson.spam for lesson in lessons)
    busy = {name for (name, side), size in sizes.items() if name and size > _BUSY_SHARE * sides[side]}
    refused = {identity for account in busy for identity in _excess(account, lessons, load)}
    return [lesson for lesson in lessons if lesson.identity not in refused]


def _excess(account: str, lessons: Sequence[Lesson], load: Loader) -> list[bytes]:
    ordered = sorted(lessons)  # by identity, which is as good as at random
    others = [[x for x in ordered if x.account != account and x.spam == side] for side in (False, True)]
    if min(map(len, others)) < _MIN_JURY:
        return []
    jury = fit_all(Recipe(), [x for side in others for x in side[:_JURY_LESSONS]], load)[0].model()

    def disputed(own: list[Lesson]) -> list[bytes]:
        found = []
        for start in range(0, len(own), BATCH):
            batch = own[start : start + BATCH]
            for lesson, log_odds in zip(batch, jury.assess(load(batch)).log_odds, strict=True):
                if (-log_odds if lesson.spam else log_odds) > _FIRM_LOG_ODDS:
                    found.append(lesson.identity)
        return found

    excess = []
    for side in (False, True):
        own = [x for x in ordered if x.account == account and x.spam == side]
        quota, sample = len(others[not side]) // 4, own[:_JURY_LESSONS]
        if len(own) > quota and len(disputed(sample)) > _HONEST_SHARE * len(sample):
            excess += disputed(own)[quota:]
    return excess
