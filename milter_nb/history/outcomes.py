"""What users made of the daemon's verdicts. Only an act shows that, since mail left alone may never have been seen."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.store.database import Access, NoStoreError
from milter_nb.store.history import SPAM_VERDICTS, WEEK_SECONDS, Entry, History, Search
from milter_nb.store.opening import connect
from milter_nb.store.votes import Selection, Vote, Votes
from milter_nb.training.labels import WITHDRAWING, Act, decide, worth


@dataclass
class Record:
    """Numbers of messages: by our verdict, and then those of each that users put on the other side."""

    passed: int = 0
    tagged: int = 0
    missed: int = 0
    rescued: int = 0

    @property
    def caught(self) -> int:
        return self.tagged - self.rescued

    @property
    def spam(self) -> int:
        return self.caught + self.missed

    @property
    def good(self) -> int:
        return self.passed - self.missed + self.rescued


class Records(NamedTuple):
    whole: Record
    #: By the time at which each week ends, the oldest first. The last ends with the search.
    weeks: dict[float, Record]


class Outcome(Enum):
    OURS = "milter-nb was right"
    THEIRS = "the other filter was right"
    OPEN = "nobody has acted on it"


class Comparison(NamedTuple):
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


class Acts:
    """What has been done with mail since a search's start. Raises StoreError if the lessons are out of reach."""

    def __init__(self, settings: Settings, search: Search) -> None:
        self.search = search
        self._votes: dict[bytes, list[Vote]] = {}
        try:
            with connect(settings, Access.READ) as database:
                votes = Votes(database).select(Selection(since=search.since))
        except NoStoreError:
            votes = []
        for vote in filter(_may_show_a_choice, votes):
            self._votes.setdefault(vote.identity, []).append(vote)

    def records(self, file: History) -> Records:
        end = min(self.search.until or time.time(), time.time())
        whole, weeks = Record(), defaultdict[int, Record](Record)
        for week, is_spam, count in file.scored_by_week(self.search, end):
            for record in (whole, weeks[week]):
                record.tagged += count * is_spam
                record.passed += count * (not is_spam)
        for entry in file.scored_among(self._votes, self.search):
            shown, was_tagged = self._is_spam(entry), entry.verdict in SPAM_VERDICTS
            for record in (whole, weeks[int((end - entry.time) / WEEK_SECONDS)]):
                record.missed += shown is True and not was_tagged
                record.rescued += shown is False and was_tagged
        return Records(whole, {end - week * WEEK_SECONDS: weeks[week] for week in sorted(weeks, reverse=True)})

    def comparison(self, file: History) -> Comparison:
        rows = file.disagreements(self.search)
        return Comparison(file.count_judged_by_both(self.search), rows, list(map(self._outcome, rows)))

    def _outcome(self, entry: Entry) -> Outcome:
        spam = self._is_spam(entry)
        return Outcome.OPEN if spam is None else Outcome.THEIRS if spam == entry.other_filter else Outcome.OURS

    def _is_spam(self, entry: Entry) -> bool | None:
        votes = self._votes.get(entry.identity or b"", [])
        return shown_by_users(votes, was_filed_as_spam=entry.was_filed_as_spam)


def _may_show_a_choice(vote: Vote) -> bool:
    return vote.act not in WITHDRAWING and (worth(vote).active or vote.act in (Act.FOUND, Act.GUESSED))


def shown_by_users(votes: Sequence[Vote], *, was_filed_as_spam: bool) -> bool | None:
    """Whether it is spam, if anybody has put it somewhere. Mail that lies where it was delivered shows nothing."""
    acts = [vote for vote in filter(_may_show_a_choice, votes) if worth(vote).active or vote.spam != was_filed_as_spam]
    return bool(decide(acts).spam) if acts else None
