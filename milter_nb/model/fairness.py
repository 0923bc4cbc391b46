"""Keep one careless or hostile account from outvoting all the others.

Each busy account is checked against a jury: a model of what the other accounts
had taught by the time that it joined in. An honest account's lessons all
count, however many they are. If the jury firmly contradicts more than an honest
share, the contradicted ones are left out.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_low

from milter_nb.mail.features import BATCH
from milter_nb.model.compiled import Model
from milter_nb.model.fit import Loader, fit_all
from milter_nb.model.lesson import Lesson
from milter_nb.model.recipe import Recipe

_BUSY_SHARE = 0.1
_HONEST_SHARE = 0.25
# In log-odds. Ham of a new kind often looks a little like spam, and is the last thing to leave out.
# So it takes near certainty, unless the account's spam has already been found wrong.
_FIRM, _CERTAIN = 2.0, 6.0
_MIN_LESSONS, _SAMPLE = 20, 500  # a class


def admitted(lessons: Sequence[Lesson], load: Loader) -> list[Lesson]:
    sizes = Counter((lesson.account, lesson.spam) for lesson in lessons)
    sides, accounts = Counter(lesson.spam for lesson in lessons), Counter(lesson.account for lesson in lessons)
    if len(accounts) < 2:
        return list(lessons)
    kept = sorted(lessons)  # by identity, which is as good as at random
    for account in sorted(filter(None, accounts), key=lambda name: (-accounts[name], name)):
        refused: set[bytes] = set()
        for spam in (True, False):
            if sizes[account, spam] >= max(_MIN_LESSONS, _BUSY_SHARE * sides[spam]):
                refused |= _refused(account, spam, _FIRM if spam or refused else _CERTAIN, kept, load)
        if refused:
            kept = [lesson for lesson in kept if lesson.identity not in refused]
    return kept


def _refused(account: str, spam: bool, margin: float, lessons: list[Lesson], load: Loader) -> set[bytes]:
    own = [lesson for lesson in lessons if lesson.account == account and lesson.spam == spam]
    joined = median_low(lesson.learned for lesson in own)
    jurors = _jurors([lesson for lesson in lessons if lesson.account != account and lesson.learned <= joined])
    if not jurors:
        return set()
    # One account's word against another's, with neither the senior: ham stands.
    if not spam and len({lesson.account for lesson in jurors}) == 1 and jurors[0].learned == joined:
        return set()
    jury = fit_all(Recipe(), [lesson._replace(date=0) for lesson in jurors], load)[0].model()
    if len(_disputed(jury, margin, own[:_SAMPLE], load)) <= _HONEST_SHARE * len(own[:_SAMPLE]):
        return set()
    return _disputed(jury, margin, own, load)


def _jurors(lessons: list[Lesson]) -> list[Lesson]:
    """A sample that takes from each account in turn, or nothing if a class is too thin."""
    taken: dict[tuple[str, bool], int] = defaultdict(int)
    turns: list[list[tuple[int, Lesson]]] = [[], []]
    for lesson in lessons:
        taken[lesson.account, lesson.spam] += 1
        turns[lesson.spam].append((taken[lesson.account, lesson.spam], lesson))
    if min(map(len, turns)) < _MIN_LESSONS:
        return []
    return [lesson for side in turns for _, lesson in sorted(side)[:_SAMPLE]]


def _disputed(jury: Model, margin: float, lessons: list[Lesson], load: Loader) -> set[bytes]:
    found = set()
    for start in range(0, len(lessons), BATCH):
        batch = lessons[start : start + BATCH]
        for lesson, log_odds in zip(batch, jury.assess(load(batch)).log_odds, strict=True):
            if (-log_odds if lesson.spam else log_odds) > margin:
                found.add(lesson.identity)
    return found
