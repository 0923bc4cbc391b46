"""The history as a whole: by day, and as a page."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.history.holding import HoldQueue, State
from milter_nb.history.outcomes import Acts
from milter_nb.store.database import StoreError
from milter_nb.store.history import VERDICTS, History, Search

_LISTED = 50


class Day(NamedTuple):
    date: date
    counts: dict[str, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def days(file: History, search: Search) -> Iterator[Day]:
    start, end = file.first_time(search.since or 0), min(search.until or time.time(), time.time())
    while start is not None and start < end:
        day = date.fromtimestamp(start)
        midnight = datetime.combine(day + timedelta(1), datetime.min.time()).timestamp()
        yield Day(day, file.counts(start, min(midnight, end)))
        start = midnight


def acts_if_readable(settings: Settings, search: Search) -> Acts | None:
    with suppress(StoreError):
        return Acts(settings, search)
    return None


def write_page(path: Path, file: History, search: Search, settings: Settings) -> None:
    from milter_nb import pages

    by_day, acts, queue = list(days(file, search)), acts_if_readable(settings, search), HoldQueue(settings)
    held = [row for row in file.really("quarantine", search) if queue.state_of(row) in (State.HELD, State.UNKNOWN)]
    pages.write(
        path,
        "history.html",
        days=by_day,
        verdicts=[name for name in VERDICTS if any(day.counts[name] for day in by_day)],
        records=acts and acts.records(file),
        comparison=acts and acts.comparison(file),
        is_trial=settings.milter.is_trial,
        held=held,
        is_queue_unknown=any(queue.state_of(row) is State.UNKNOWN for row in held),
        refused=list(islice(file.really("reject", search), _LISTED)),
        closest=file.closest(search, _LISTED // 2),
        limit=_LISTED,
    )
