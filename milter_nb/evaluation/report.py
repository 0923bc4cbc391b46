"""One self-contained HTML page. It names senders and subjects, so the file is private."""

from collections.abc import Sequence
from importlib.resources import files as resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from milter_nb import files
from milter_nb.config.settings import Limits
from milter_nb.evaluation import charts
from milter_nb.evaluation.holdout import Run, Scored
from milter_nb.evaluation.summary import ranked
from milter_nb.model.fit import Loader

_WORST = 10


class Example(NamedTuple):
    score: float
    sender: str
    subject: str


def examples(scored: Sequence[Scored], load: Loader) -> list[Example]:
    extracts = load([row.lesson for row in scored])
    return [
        Example(row.decision.score, e.sender.decode(), e.subject.decode())
        for row, e in zip(scored, extracts, strict=True)
    ]


def write(path: Path, summary: dict[str, Any], run: Run, replay: Run, limits: Limits, load: Loader) -> None:
    template = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(
        resources("milter_nb.evaluation").joinpath("report.html").read_text("utf-8")
    )
    page = template.render(
        summary=summary,
        tag=limits.tag,
        frame=charts,
        charts=[
            charts.histogram(run.scored, limits),
            charts.trade_off(run.scored, limits),
            charts.learning_curve(replay.scored, limits),
        ],
        worst={spam: examples(ranked(run, spam=spam)[:_WORST], load) for spam in (False, True)},
    )
    with files.replacing(path, 0o600) as stream:
        stream.write(page.encode())
