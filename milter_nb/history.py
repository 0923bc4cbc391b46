"""What the daemon has done, and what users then made of it."""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.store.database import Access, NoStoreError, StoreError
from milter_nb.store.history import VERDICTS, Entry, History, Search
from milter_nb.store.opening import connect
from milter_nb.store.votes import Votes

_WEEKS = 12
_LISTED = 50


class Day(NamedTuple):
    date: date
    counts: dict[str, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Week(NamedTuple):
    start: date
    missed: int
    rescued: int

    @property
    def total(self) -> int:
        return self.missed + self.rescued


class Outcome(Enum):
    """Only an act proves a filter right. Mail that is left alone may never have been looked at."""

    OURS = "milter-nb was right"
    THEIRS = "the other filter was right"
    OPEN = "nobody has acted on it"


class Trial(NamedTuple):
    #: How many messages both filters judged.
    messages: int
    rows: list[Entry]
    outcomes: list[Outcome]

    @property
    def summary(self) -> str:
        only_ours, shown = sum(not row.other_filter for row in self.rows), Counter(self.outcomes)
        return (
            f"The filters disagreed on {len(self.rows)} of {self.messages} messages: only milter-nb called {only_ours} "
            f"spam, and only the other filter {len(self.rows) - only_ours}. Users proved milter-nb right on "
            f"{shown[Outcome.OURS]} and the other filter on {shown[Outcome.THEIRS]}, "
            f"and left {shown[Outcome.OPEN]} alone."
        )


def within_limit(search: Search, settings: Settings) -> Search:
    """Older verdicts may not have been removed yet."""
    return search._replace(since=max(search.since or 0, time.time() - settings.history.keep))


def days(file: History, search: Search) -> Iterator[Day]:
    first, end = file.first_time(search.since or 0), search.until or time.time()
    start = first
    while start is not None and start < end:
        day = date.fromtimestamp(start)
        midnight = _start_of(day + timedelta(1))
        yield Day(day, file.counts(start, min(midnight, end)))
        start = midnight


def trial(file: History, search: Search, settings: Settings) -> Trial:
    rows = file.disagreements(search)
    acted = _acted_on(settings, [row.identity for row in rows if row.identity]) if rows else {}

    def outcome(row: Entry) -> Outcome:
        spam = acted.get(row.identity or b"")
        return Outcome.OPEN if spam is None else Outcome.THEIRS if spam == row.other_filter else Outcome.OURS

    return Trial(file.count_in_trial(search), rows, list(map(outcome, rows)))


def write_page(path: Path, file: History, search: Search, settings: Settings) -> None:
    from milter_nb import pages

    by_day = list(days(file, search))
    pages.write(
        path,
        "history.html",
        days=by_day,
        verdicts=[name for name in VERDICTS if any(day.counts[name] for day in by_day)],
        weeks=_weeks(settings),
        trial=trial(file, search, settings),
        stopped=file.stopped(search, _LISTED),
        closest=file.closest(search, _LISTED // 2),
        limit=_LISTED,
    )


def _acted_on(settings: Settings, identities: list[bytes]) -> dict[bytes, bool]:
    """Whether each is spam, for those that somebody has put somewhere."""
    from milter_nb.training import labels

    try:
        with connect(settings, Access.READ) as database:
            votes = Votes(database).on(identities)
    except NoStoreError:
        return {}
    return {identity: bool(labels.decide(own).spam) for identity, own in votes.items() if labels.was_acted_on(own)}


def _weeks(settings: Settings) -> list[Week] | None:
    """None if the lessons are out of reach."""
    from milter_nb.training.labels import OVERTURNING

    first = date.today() - timedelta(date.today().weekday() + 7 * (_WEEKS - 1))
    try:
        with connect(settings, Access.READ) as database:
            acts = Votes(database).times_of(OVERTURNING, _start_of(first))
    except NoStoreError:
        acts = []
    except StoreError:
        return None
    counts = Counter(((date.fromtimestamp(when) - first).days // 7, spam) for when, spam in acts)
    weeks = range(min((week for week, _ in counts), default=_WEEKS - 1), _WEEKS)
    return [Week(first + timedelta(7 * week), counts[week, True], counts[week, False]) for week in weeks]


def _start_of(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()
