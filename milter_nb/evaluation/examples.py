"""Single messages for a person to look at: the worst mistakes, and the mail that is probably misfiled."""

from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.evaluation.holdout import Run, Scored
from milter_nb.model.order import Loader


class Example(NamedTuple):
    score: float
    label: str
    #: Empty for what the administrator taught.
    account: str
    folder: str
    date: float
    sender: str
    subject: str


def worst(run: Run, load: Loader, count: int, *, spam: bool) -> list[Example]:
    """The lowest-scoring spam, or the highest-scoring ham."""
    rows = [row for row in run.scored if row.lesson.spam == spam]
    return _examples(sorted(rows, key=lambda row: row.verdict.score, reverse=not spam)[:count], load)


def misfiled(run: Run, load: Loader, count: int, tag: float) -> list[Example]:
    """The doubted lessons, with those furthest on the wrong side first."""

    def wrongness(row: Scored) -> float:
        return tag - row.verdict.score if row.lesson.spam else row.verdict.score - tag

    return _examples(sorted(run.doubted, key=wrongness, reverse=True)[:count], load)


def _examples(rows: Sequence[Scored], load: Loader) -> list[Example]:
    lessons = [row.lesson for row in rows]
    return [
        Example(
            score=row.verdict.score,
            label="spam" if lesson.spam else "ham",
            account=lesson.account,
            folder=lesson.folder,
            date=lesson.date,
            sender=extract.sender.decode(),
            subject=extract.subject.decode(),
        )
        for row, lesson, extract in zip(rows, lessons, load(lessons), strict=True)
    ]
